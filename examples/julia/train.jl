# Trains a hinge forest to classify the rows of a CSV file, each a label and then numeric features.
#
#   SORUS_LIBRARY=path/to/libsorus.so julia --project=bindings/julia examples/julia/train.jl data.csv
#
# Sorus runs the forest and its gradients, on the GPU if there is one. The loss and the update are plain
# Julia on the host, so that no other package is needed; on a GPU, those and the copies take most of the time.

using Random: Xoshiro, shuffle
using Sorus: Sorus, DeviceArray, Tree

const USAGE = "usage: train.jl FILE.csv [--device=cpu|gpu] [--epochs=N]"
const TREES = 100
const DEPTH = 8
const BATCH = 128
const LEARNING_RATE = 0.1f0

"The labels, and the features with a column for each row. A first line with no number in it is a header."
function read_csv(path::String)::Tuple{Vector{String},Matrix{Float32}}
    labels, features, width = String[], Float32[], 0
    for (number, line) in enumerate(eachline(path))
        cells = [strip(cell, [' ', '\t', '"', '\ufeff']) for cell in split(rstrip(line, ','), ',')]
        all(isempty, cells) && continue
        wrong(expected, found) = error("$path, line $number: expected $expected, found $found")
        values = tryparse.(Float32, cells[2:end])
        if width == 0
            width = length(cells)
            width > 1 || wrong("a label and features, separated by commas", repr(first(line, 40)))
            all(isnothing, values) && continue
        end
        length(cells) == width || wrong("$width columns", length(cells))
        isempty(cells[1]) && wrong("a label in column 1", "none")
        bad = findfirst(value -> value === nothing || !isfinite(value), values)
        bad === nothing || wrong("a finite number in column $(bad + 1)", repr(cells[bad+1]))
        push!(labels, cells[1])
        append!(features, values)
    end
    length(labels) >= 5 || error("$path: expected at least 5 rows, found $(length(labels))")
    columns = reshape(features, width - 1, :)
    if count(==(labels[end]), labels) == 1 && columns[:, end] ≈ vec(sum(columns[:, 1:end-1]; dims=2))
        error("$path: the last row, $(repr(labels[end])), holds the totals of the others; remove it")
    end
    return labels, columns
end

"`features` with mean 0 and variance 1 over the given `rows`."
function standardise(features::Matrix{Float32}, rows::Vector{Int})::Matrix{Float32}
    centred = features .- sum(Float64, features[:, rows]; dims=2) ./ length(rows)
    spread = sqrt.(sum(abs2, centred[:, rows]; dims=2) ./ length(rows))
    return centred ./ ifelse.(spread .> 0, spread, 1)
end

"A trained array on the device, with what AdaGrad needs on the host."
struct Parameter{N}
    value::DeviceArray{Float32,N}
    host::Array{Float32,N}
    gradient::Array{Float32,N}
    squares::Array{Float32,N}
end

Parameter(start::Array{Float32}, device::Sorus.Device) =
    Parameter(DeviceArray(start; device), start, zero(start), zero(start))

function update!(parameter::Parameter, gradient::DeviceArray)
    (; host, squares) = parameter
    g = copyto!(parameter.gradient, gradient)
    @. squares += g^2
    @fastmath @. host -= LEARNING_RATE * g / (sqrt(squares) + 1f-8)
    copyto!(parameter.value, host)
end

function new_forest(rng::Xoshiro, features::Int, classes::Int, device::Sorus.Device)
    nodes = 2^DEPTH - 1
    return (thresholds=Parameter(randn(rng, Float32, nodes, TREES), device),
            ordinals=DeviceArray(rand(rng, 1:features, nodes, TREES); device),
            weights=Parameter(0.01f0 * randn(rng, Float32, classes, 2^DEPTH, TREES), device))
end

"The forest's arguments for the samples `x`."
arguments(forest::NamedTuple, x::Matrix{Float32}) =
    DeviceArray(x; device=Sorus.device(forest.ordinals)), forest.thresholds.value, forest.ordinals,
    forest.weights.value

"Each class's score, summed over the trees: `(classes, samples)`."
scores(inputs::Tuple) = dropdims(sum(Array(Tree.forward(inputs...)); dims=2); dims=2)

"One step on the cross-entropy of a batch. Returns its sum."
function train_step!(forest::NamedTuple, x::Matrix{Float32}, classes::Vector{Int})::Float64
    inputs = arguments(forest, x)
    logits = scores(inputs)
    logits .-= maximum(logits; dims=1)
    logits .-= log.(sum(exp, logits; dims=1))
    targets = CartesianIndex.(classes, eachindex(classes))
    slopes = exp.(logits)
    slopes[targets] .-= 1

    # Every tree gets the same gradient, so a view with a step of 0 repeats it.
    once = DeviceArray(reshape(slopes, :, 1, length(classes)); device=Sorus.device(forest.ordinals))
    grad = view(once, :, StepRangeLen(1, 0, TREES), :)
    gradients = Tree.backward(inputs..., grad; needs=(:thresholds, :weights))
    update!(forest.thresholds, gradients.thresholds)
    update!(forest.weights, gradients.weights)
    return -sum(logits[targets])
end

function count_correct(forest::NamedTuple, x::Matrix{Float32}, classes::Vector{Int})::Int
    return count(map(argmax, eachcol(scores(arguments(forest, x)))) .== classes)
end

function parse_arguments(words::Vector{String})
    paths, device, epochs = String[], nothing, 5
    for word in words
        if word in ("--device=cpu", "--device=gpu")
            device = word == "--device=cpu" ? Sorus.CPU : Sorus.gpu()
        elseif occursin(r"^--epochs=[1-9]\d{0,5}$", word)
            epochs = parse(Int, chopprefix(word, "--epochs="))
        else
            startswith(word, '-') ? error(USAGE) : push!(paths, word)
        end
    end
    length(paths) == 1 || error(USAGE)
    return only(paths), @something(device, get(Sorus.devices(), 2, Sorus.CPU)), epochs
end

function main(io::IO, words::Vector{String})
    path, device, epochs = parse_arguments(words)
    labels, features = read_csv(path)
    names = unique(labels)
    classes = Vector{Int}(indexin(labels, names))
    held_out = collect(5:5:length(labels))
    training = setdiff(eachindex(labels), held_out)
    x = standardise(features, training)
    println(io, "$(length(training)) rows to train on and $(length(held_out)) to test on, ",
            "$(size(x, 1)) features, $(length(names)) classes")
    println(io, "$TREES trees of depth $DEPTH on: ", Sorus.device_info(device).name)

    rng = Xoshiro(1)
    forest = new_forest(rng, size(x, 1), length(names), device)
    over_batches(f, rows) =
        sum(batch -> f(forest, x[:, batch], classes[batch]), Iterators.partition(rows, BATCH)) / length(rows)
    for epoch in 1:epochs
        seconds = @elapsed loss = over_batches(train_step!, shuffle(rng, training))
        accuracy = 100 * over_batches(count_correct, held_out)
        println(io, "epoch $epoch: loss $(round(loss; digits=4)), ",
                "test accuracy $(round(accuracy; digits=2))%, $(round(seconds; digits=2)) s")
    end
end

if abspath(PROGRAM_FILE) == @__FILE__
    try
        main(stdout, ARGS)
    catch failure
        failure isa Union{ErrorException,SystemError,Sorus.Error} || rethrow()
        println(stderr, sprint(showerror, failure))
        exit(1)
    end
end
