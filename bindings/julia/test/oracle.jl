"Hinge trees and ferns from their definition, in Float64: `(; y, x, thresholds, weights)`."
function oracle(Kind::Module, @nospecialize(inputs::Tuple), @nospecialize(grad::AbstractArray))
    x, thresholds, ordinals, weights = inputs
    flat(array, dims...) = reshape(Float64[value for value in array], dims...)
    channels, batch = size(x)[end-1:end]
    leaves, trees = size(weights)[end-1:end]
    positions, outputs = prod(size(x)[1:end-2]), prod(size(weights)[1:end-2])
    results = walk_all(Kind === Fern, flat(x, positions, channels, batch), flat(thresholds, :, trees),
                       Matrix{Int}(ordinals), flat(weights, outputs, leaves, trees),
                       flat(grad, outputs, positions, trees, batch))
    shaped = map((result, like) -> reshape(result, size(like)), results, Any[grad, x, thresholds, weights])
    return NamedTuple{(:y, :x, :thresholds, :weights)}(Tuple(shaped))
end

function walk_all(fern::Bool, x::Array{Float64,3}, thresholds::Matrix{Float64}, ordinals::Matrix{Int},
                  weights::Array{Float64,3}, grad::Array{Float64,4})
    y, dx, dthresholds, dweights = zero(grad), zero(x), zero(thresholds), zero(weights)
    for sample in axes(x, 3), tree in axes(weights, 3), position in axes(x, 1)
        node, leaf, nearest, least = 1, 1, 1, Inf
        for level in 1:trailing_zeros(size(weights, 2))
            margin = x[position, ordinals[node, tree], sample] - thresholds[node, tree]
            if abs(margin) < abs(least)
                nearest, least = node, margin
            end
            leaf += (margin > 0) * 2^(level - 1)
            node = fern ? node + 1 : 2 * node + (margin > 0)
        end
        for output in axes(weights, 1)
            weight, upstream = weights[output, leaf, tree], grad[output, position, tree, sample]
            y[output, position, tree, sample] = abs(least) * weight
            dweights[output, leaf, tree] += abs(least) * upstream
            dx[position, ordinals[nearest, tree], sample] += sign(least) * weight * upstream
            dthresholds[nearest, tree] -= sign(least) * weight * upstream
        end
    end
    return Array[y, dx, dthresholds, dweights]
end

"The same with a linear layer on top: `(; y, x, thresholds, weights, linear, bias)`."
function fused_oracle(Kind::Module, @nospecialize(inputs::Tuple), linear::Matrix, bias::Vector,
                      @nospecialize(grad::Array))
    inner, (trees, outputs), batch = size(grad)[1:end-2], size(linear), size(grad)[end]
    mixed = reshape(Float64.(grad), :, outputs, batch)
    mix(array, matrix) = stack(array[:, :, sample] * matrix for sample in 1:batch)
    plain = oracle(Kind, inputs, reshape(mix(mixed, Float64.(linear')), inner..., trees, batch))
    y = reshape(plain.y, :, trees, batch)
    return (; plain..., y=reshape(mix(y, Float64.(linear)) .+ bias', size(grad)),
            linear=sum(y[:, :, sample]' * mixed[:, :, sample] for sample in 1:batch),
            bias=vec(sum(mixed; dims=(1, 3))))
end
