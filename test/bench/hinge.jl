# Times the hinge operations from Julia, with outputs given. The rows and the method are those of hinge.cpp.
#
#   julia --project=bindings/julia test/bench/hinge.jl [--device=cpu|cuda] [overhead] [KIND:NAME]...

using Random: Xoshiro
using Sorus: Sorus, CPU, DeviceArray, Fern, Tree

include("timing.jl")

const KINDS = Dict("tree" => Tree, "fern" => Fern)

# x is (spatial..., channels, batch).
const SIZES = [
    "letter-step" => (x=(100, 53), trees=100, depth=10, leaf=(26,)),
    "table-scalar" => (x=(100, 65536), trees=256, depth=7, leaf=()),
    "table-26" => (x=(100, 16384), trees=100, depth=10, leaf=(26,)),
    "segment-8x8" => (x=(32, 32, 100, 8), trees=100, depth=7, leaf=(8, 8)),
    "pixel-scalar" => (x=(256, 256, 64, 8), trees=64, depth=6, leaf=()),
    "deep-16" => (x=(1024, 1024), trees=128, depth=16, leaf=(16,)),
]
const STANDARD_ROWS = ["overhead"; "tree:" .* first.(SIZES); "fern:table-scalar"; "fern:segment-8x8"]

"`sizes` with the longest axis of `x`, or the last of the longest, divided by 16."
function for_cpu(sizes::NamedTuple)::NamedTuple
    axis = findlast(==(maximum(sizes.x)), sizes.x)
    return merge(sizes, (; x=Base.setindex(sizes.x, sizes.x[axis] ÷ 16, axis)))
end

function report(call::Function, row::String, pass::String, device::Sorus.Device)
    microseconds, bytes = measure(call, device)
    println(rpad(row, 41), rpad(pass, 9), lpad(round(microseconds; digits=2), 12), " us",
            lpad(bytes, 8), " bytes")
    flush(stdout)
end

"`(x, thresholds, ordinals, weights), grad`"
function random_arguments(Kind::Module, sizes::NamedTuple, device::Sorus.Device)
    rng = Xoshiro(1)
    (; trees, depth, leaf) = sizes
    spatial..., channels, batch = sizes.x
    nodes = Kind === Tree ? 2^depth - 1 : depth
    move(array) = device == CPU ? array : DeviceArray(array; device)
    inputs = (randn(rng, Float32, sizes.x), 2 .* rand(rng, Float32, nodes, trees) .- 1,
              rand(rng, 1:channels, nodes, trees), randn(rng, Float32, leaf..., 2^depth, trees))
    return map(move, inputs), move(randn(rng, Float32, leaf..., spatial..., trees, batch))
end

function time_given(row::String, forward!::F, backward!::B, inputs::Tuple, grad::AbstractArray) where {F,B}
    device = Sorus.device(grad)
    deferred = device != CPU
    y, gradients = similar(grad), map(similar, (x=inputs[1], thresholds=inputs[2], weights=inputs[4]))
    report(() -> forward!(y, inputs...; deferred), row, "forward", device)
    report(() -> backward!(gradients, inputs..., grad; deferred), row, "backward", device)
end

function time_new(row::String, inputs::Tuple, grad::AbstractArray)
    device = Sorus.device(grad)
    deferred = device != CPU
    report(() -> Tree.forward(inputs...; deferred), row, "forward", device)
    report(() -> Tree.backward(inputs..., grad; deferred), row, "backward", device)
end

function run_row(row::String, device::Sorus.Device)
    if row == "overhead"
        tiny(batch) = random_arguments(Tree, (x=(2, batch), trees=1, depth=1, leaf=()), device)
        time_given("overhead: no walk", Tree.forward!, Tree.backward!, tiny(0)...)
        time_given("overhead: one walk", Tree.forward!, Tree.backward!, tiny(1)...)
        time_new("overhead: one walk, new outputs", tiny(1)...)
    else
        kind, name = split(row, ':')
        Kind, sizes = KINDS[kind], Dict(SIZES)[name]
        arguments = random_arguments(Kind, device == CPU ? for_cpu(sizes) : sizes, device)
        time_given(row, Kind.forward!, Kind.backward!, arguments...)
    end
    GC.gc()
end

function main(words::Vector{String})
    device = "--device=cpu" in words ? CPU :
             "--device=cuda" in words ? Sorus.gpu() : get(Sorus.devices(), 2, CPU)
    rows = setdiff(words, ["--device=cpu", "--device=cuda"])
    known = ["overhead"; ["$kind:$name" for kind in keys(KINDS) for (name, _) in SIZES]]
    rows ⊆ known || error("expected --device=cpu, --device=cuda or rows among $(join(known, ", "))")
    println(Sorus.device_info(device).name, "; $(Sorus.num_threads()) CPU threads; Julia $VERSION; ",
            "float32, int64 ordinals")
    foreach(row -> run_row(row, device), isempty(rows) ? STANDARD_ROWS : rows)
end

main(ARGS)
