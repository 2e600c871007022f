"The few names of ChainRulesCore that the extension and its tests use, for where it is not installed."
module ChainRulesCore

function rrule end

abstract type AbstractZero end
struct NoTangent <: AbstractZero end
struct ZeroTangent <: AbstractZero end

struct Thunk
    compute::Function
end

macro thunk(body)
    return :(Thunk(() -> $(esc(body))))
end

unthunk(thunk::Thunk) = thunk.compute()
unthunk(other::Any) = other

ProjectTo(primal::AbstractArray) =
    tangent -> size(tangent) == size(primal) ? tangent : throw(DimensionMismatch())

end
