"Reverse rules, through which Zygote and other users of ChainRules differentiate Sorus's operations."
module SorusChainRulesCoreExt

import ChainRulesCore
import Sorus
using ChainRulesCore: AbstractZero, NoTangent, ProjectTo, ZeroTangent, unthunk

"`tangent` as an array that can stand for `primal` in a call. That of a sum, for one, is often a lazy fill."
function like_primal(tangent::AbstractArray, primal::AbstractArray)::AbstractArray
    usable = eltype(tangent) === eltype(primal) && Sorus.layout(tangent) !== nothing &&
             Sorus.stream_of(Sorus.storage(tangent)) == Sorus.stream_of(primal)
    usable && return tangent
    copy = similar(primal)
    return copy isa Sorus.DeviceArray ? Sorus.copy_array!(copy, tangent) : copy .= tangent
end

for Kind in (Sorus.Tree, Sorus.Fern)
    @eval function ChainRulesCore.rrule(::typeof($Kind.forward), x::AbstractArray, thresholds::AbstractArray,
                                        ordinals::AbstractArray, weights::AbstractArray; deferred::Bool=false)
        y = $Kind.forward(x, thresholds, ordinals, weights; deferred)
        # One walk gives all three gradients, so a thunk for each would save nothing.
        function forward_pullback(tangent::Any)
            grad = unthunk(tangent)
            if grad isa AbstractZero
                return NoTangent(), ZeroTangent(), ZeroTangent(), NoTangent(), ZeroTangent()
            end
            gradients = $Kind.backward(x, thresholds, ordinals, weights, like_primal(grad, y); deferred)
            return NoTangent(), ProjectTo(x)(gradients.x), ProjectTo(thresholds)(gradients.thresholds),
                   NoTangent(), ProjectTo(weights)(gradients.weights)
        end
        return y, forward_pullback
    end
end

end
