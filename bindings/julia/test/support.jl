using Sorus: CPU, DeviceArray, Fern, Tree

const PACKAGE = pkgdir(Sorus)
const CHECKOUT = dirname(dirname(PACKAGE))
const BUILD = dirname(Sorus.library_path())
const HAS_GPU = length(Sorus.devices()) > 1

const SKIP_REASONS = String[]

"`condition`, after recording a skipped test if it is false."
function requires(condition::Bool, reason::String)::Bool
    condition && return true
    push!(SKIP_REASONS, reason)
    @test_skip condition
    return false
end

requires_gpu() = requires(HAS_GPU, "there is no GPU")
requires_checkout() = requires(isfile(joinpath(CHECKOUT, "meson.build")), "the package is not in a checkout")

"A build folder must hold the tests' own programs. An installed library comes without them."
requires_build() = requires(isdir(joinpath(BUILD, "test")), "the library is not in a build folder with tests")

load_probe() = Sorus.load_plugin(joinpath(BUILD, "test", "plugins", "libsorus_probe.so"))

"Call `body(device)` for the CPU and the GPU."
function each_device(body::Function, title::String)
    @testset "$title, on $device" for device in (CPU, Sorus.gpu())
        (device == CPU || requires_gpu()) && body(device)
    end
end

"Call `body(move)` for the CPU with Arrays, and the GPU with DeviceArrays. `move` copies an array there."
each_home(body::Function, title::String) = each_device(title) do device
    # Behind this barrier the body is compiled for one concrete `move`, which is many times quicker.
    invokelatest(body, device == CPU ? array -> Array(array) : onto(device))
end

onto(device::Sorus.Device) = array -> DeviceArray(array; device)

"The `Sorus.Error` that `body` throws, or `nothing`."
function error_of(@nospecialize(body::Function))
    try
        body()
        return nothing
    catch failure
        failure isa Sorus.Error ? (return failure) : rethrow()
    end
end

"Test that `call` throws a `Sorus.Error` of this `code`, whose message holds each of the `parts`."
macro test_refused(call, code, parts...)
    located(test) = Expr(:macrocall, Symbol("@test"), __source__, test)
    return esc(quote
        let refusal = something(error_of(() -> $call), Sorus.Error(:none, "nothing was thrown"))
            $(located(:(refusal.code === $code)))
            $((located(:(occursin($part, refusal.message))) for part in parts)...)
        end
    end)
end

"Run Julia on `arguments`, with this package in reach. Returns `(; ok, output)`."
function run_julia(arguments::Cmd; environment=())
    # These runs are short, so compiling less saves more time than it costs.
    command = `$(Base.julia_cmd()) -O1 --startup-file=no --project=$(Base.active_project()) $arguments`
    output = IOBuffer()
    process = run(pipeline(ignorestatus(addenv(command, environment...)); stdout=output, stderr=output))
    return (ok=success(process), output=String(take!(output)))
end

"Random inputs `(x, thresholds, ordinals, weights)`, and a `grad` that fits them."
function random_problem(Kind::Module; T=Float32, Parameter=T, Index=Int64, spatial=(), leaf=(), batch=7,
                        channels=5, trees=3, depth=3, rng=Random.default_rng())
    nodes = Kind === Tree ? 2^depth - 1 : depth
    inputs = (randn(rng, T, spatial..., channels, batch), randn(rng, Parameter, nodes, trees),
              rand(rng, Index(1):Index(channels), nodes, trees),
              randn(rng, Parameter, leaf..., 2^depth, trees))
    return inputs, randn(rng, T, leaf..., spatial..., trees, batch)
end

"`inputs, linear, bias, grad`, for a layer of two outputs."
function random_fused_problem(Kind::Module; keywords...)
    inputs, grad = random_problem(Kind; keywords...)
    T, (trees, batch) = eltype(grad), size(grad)[end-1:end]
    return inputs, randn(T, trees, 2), randn(T, 2), randn(T, size(grad)[1:end-2]..., 2, batch)
end

"The bytes that the second of two calls allocates."
function allocated_by(f::F, arguments::Vararg{Any,N}) where {F,N}
    f(arguments...)
    return @allocated f(arguments...)
end

"Whether `found`, on any device, has the size of `expected` and its values, up to rounding."
function matches(@nospecialize(found::AbstractArray), expected::Array{Float64})::Bool
    rtol = (eltype(found) === Float16 ? 2 : 16) * eps(eltype(found))
    values = Float64[value for value in Array(found)]
    return size(found) == size(expected) && isapprox(vec(values), vec(expected); rtol=Float64(rtol))
end

matches(@nospecialize(found::NamedTuple), @nospecialize(expected::NamedTuple))::Bool =
    all(matches(found[name], expected[name]) for name in keys(found))
