# The sweep's caller in Julia. Each line of input is a `time_call`, and gets its microseconds in reply.

using Sorus: Sorus, CPU, DeviceArray

include("timing.jl")

const DEVICE = only(ARGS) == "cpu" ? CPU : Sorus.gpu()

"The array in a file, of which a view takes each `step`th row and then permutes the axes."
function load(path::String, T::Type, dims::Vector{Int}, step::Int, permutation::Vector{Int})::AbstractArray
    array = read!(path, Array{T}(undef, dims...))
    DEVICE == CPU || (array = DeviceArray(array; device=DEVICE))
    step == 1 || (array = view(array, 1:step:dims[1], fill(:, length(dims) - 1)...))
    return issorted(permutation) ? array : PermutedDimsArray(array, permutation)
end

function time_call(name::String, in_place::Bool, inputs::AbstractArray...; options...)::Float64
    outputs = in_place ? (; Sorus.operation(name).outputs[1].name => inputs[1]) : nothing
    microseconds, _ = measure(DEVICE) do
        in_place ? Sorus.call!(name, outputs, inputs...; deferred=true, options...) :
                   Sorus.call(name, inputs...; deferred=true, options...)
    end
    return microseconds
end

for line in eachline(stdin)
    println(include_string(Main, line))
    flush(stdout)
    Sorus.reclaim(DEVICE)
end
