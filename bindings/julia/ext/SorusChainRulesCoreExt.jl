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

"The rule of `Kind.forward`. `layer` is empty, or holds `linear` and perhaps `bias`."
function hinge_rule(forward::Function, backward::Function, model::Tuple, layer::Tuple, deferred::Bool)
    y = forward(model..., layer...; deferred)
    x, thresholds, _, weights = model
    primals = (x, thresholds, nothing, weights, layer...)
    # One walk gives all the gradients, so a thunk for each would save nothing.
    function forward_pullback(tangent::Any)
        grad = unthunk(tangent)
        grad isa AbstractZero && return NoTangent(), map(zero_tangent, primals)...
        linear = isempty(layer) ? nothing : first(layer)
        dx, dthresholds, rest... = values(backward(model..., like_primal(grad, y); linear, deferred))
        gradients = (dx, dthresholds, nothing, rest...)
        return NoTangent(), ntuple(i -> projected(primals[i], gradients[i]), Val(length(primals)))...
    end
    return y, forward_pullback
end

zero_tangent(::Nothing) = NoTangent()
zero_tangent(::AbstractArray) = ZeroTangent()
projected(::Nothing, ::Any) = NoTangent()
projected(primal::AbstractArray, gradient::AbstractArray) = ProjectTo(primal)(gradient)

for Kind in (Sorus.Tree, Sorus.Fern)
    @eval function ChainRulesCore.rrule(::typeof($Kind.forward), x::AbstractArray, thresholds::AbstractArray,
                                        ordinals::AbstractArray, weights::AbstractArray,
                                        layer::Union{AbstractArray,Nothing}...; linear::Any=nothing,
                                        bias::Any=nothing, deferred::Bool=false)
        # A rule cannot give a keyword a gradient, so the layer would silently go untrained.
        if linear !== nothing || bias !== nothing
            Sorus.refuse(:type, Sorus.Subject($Kind.FORWARD, :linear),
                         "linear and bias after weights, to differentiate them", "keywords")
        end
        return hinge_rule($Kind.forward, $Kind.backward, (x, thresholds, ordinals, weights), layer, deferred)
    end
end

include("point_rules.jl")

end
