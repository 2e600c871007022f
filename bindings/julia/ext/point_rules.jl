using ChainRulesCore: @thunk
using Sorus: Points

for (layer, backward) in ((Points.flex_conv, Points.flex_conv_backward),
                          (Points.flex_deconv, Points.flex_deconv_backward))
    @eval function ChainRulesCore.rrule(::typeof($layer), features::AbstractArray, positions::AbstractArray,
                                        neighbors::AbstractArray, theta::AbstractArray, bias::AbstractArray;
                                        keywords...)
        inputs = (features, positions, neighbors, theta, bias)
        out = $layer(inputs...; keywords...)
        function flex_pullback(tangent::Any)
            given = unthunk(tangent)
            if given isa AbstractZero
                return NoTangent(), map(zero_tangent, (features, positions, nothing, theta, bias))...
            end
            grad = like_primal(given, out)
            found = $backward(inputs..., grad; keywords...)
            # This one takes passes of its own, and is seldom used.
            dpositions = @thunk projected(positions,
                                          $backward(inputs..., grad; needs=:positions, keywords...).positions)
            return NoTangent(), projected(features, found.features), dpositions, NoTangent(),
                   projected(theta, found.theta), projected(bias, found.bias)
        end
        return out, flex_pullback
    end
end

function ChainRulesCore.rrule(::typeof(Points.flex_pool), features::AbstractArray, neighbors::AbstractArray;
                              needs::Any=nothing, deferred::Bool=false)
    both = Points.flex_pool(features, neighbors; deferred)
    function pool_pullback(tangent::Any)
        whole = unthunk(tangent)
        given = whole isa AbstractZero ? whole : unthunk(whole.values)
        given isa AbstractZero && return NoTangent(), ZeroTangent(), NoTangent()
        gradient = Points.flex_pool_backward(both.winners, like_primal(given, both.values), size(features, 1);
                                             deferred)
        return NoTangent(), projected(features, gradient), NoTangent()
    end
    return Sorus.only_needed(both, needs, Points.POOL), pool_pullback
end

function ChainRulesCore.rrule(::typeof(Points.knn), positions::AbstractArray, k::Integer; keywords...)
    function knn_pullback(tangent::Any)
        whole = unthunk(tangent)
        if !(whole isa AbstractZero || unthunk(whole.distances) isa AbstractZero)
            Sorus.refuse(:value, Sorus.Subject(Points.KNN, :distances),
                         "no gradient (compute them from the positions of the neighbours)", "one")
        end
        return NoTangent(), ZeroTangent(), NoTangent()
    end
    return Points.knn(positions, k; keywords...), knn_pullback
end
