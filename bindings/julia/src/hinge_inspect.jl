# Where the walks of `Sorus.Tree` and `Sorus.Fern` go.

VERSION >= v"1.11" && eval(Expr(:public, :leaves, :leaves!, :margins, :margins!, :paths, :paths!,
                                :leaf_counts, :leaf_counts!))

const LEAVES = Symbol(KIND, ".leaves")
const MARGINS = Symbol(KIND, ".margins")
const PATHS = Symbol(KIND, ".paths")
const LEAF_COUNTS = Symbol(KIND, ".leaf_counts")

"""
    $PREFIX.leaves(x, thresholds, ordinals; deferred=false)

The leaf that each walk reaches, counted from 1, as `Int64`s of size `(spatial..., T, B)`. For the arguments,
see [`forward`](@ref). In a deferred call, a walk that reaches a bad ordinal gives 0.
"""
leaves(x::AbstractArray, thresholds::AbstractArray, ordinals::AbstractArray; deferred::Bool=false) =
    only(run_new(operation(LEAVES), (New{Int64,ndims(x)}(),), (x, thresholds, ordinals), (;), deferred))

"""
    $PREFIX.margins(x, thresholds, ordinals; needs=nothing, deferred=false) -> (; margins, channels)

Each walk's signed margin of least magnitude, in the element type of `x`, and the channel that gave it. Both
have the size of [`leaves`](@ref). `needs` may name just one, and the other is then `nothing`.
"""
Base.@constprop :aggressive function margins(x::AbstractArray, thresholds::AbstractArray,
                                             ordinals::AbstractArray; needs::Any=nothing,
                                             deferred::Bool=false)
    requests = (margins=new_like(x), channels=New{Int64,ndims(x)}())
    return run_named(MARGINS, requests, needs, (x, thresholds, ordinals), (;), deferred)
end

"""
    $PREFIX.margins!(results::NamedTuple, x, thresholds, ordinals; deferred=false) -> results

[`margins`](@ref) into given arrays: `(; margins, channels)`, or just one of them.
"""
function margins!(results::NamedTuple, x::AbstractArray, thresholds::AbstractArray, ordinals::AbstractArray;
                  deferred::Bool=false)
    outputs = in_order(results, Val((:margins, :channels)), MARGINS)
    run!(operation(MARGINS), outputs, (x, thresholds, ordinals), (;), deferred)
    return results
end

"""
    $PREFIX.paths(x, thresholds, ordinals; deferred=false)

The channel that each walk tests at each level, root first, as `Int64`s of size `(D, spatial..., T, B)`.
"""
paths(x::AbstractArray, thresholds::AbstractArray, ordinals::AbstractArray; deferred::Bool=false) =
    only(run_new(operation(PATHS), (New{Int64,ndims(x) + 1}(),), (x, thresholds, ordinals), (;), deferred))

"""
    $PREFIX.leaf_counts(x, thresholds, ordinals; deferred=false)

How many walks reach each leaf, as `Int64`s of size `(2^D, T)`.
"""
leaf_counts(x::AbstractArray, thresholds::AbstractArray, ordinals::AbstractArray; deferred::Bool=false) =
    only(run_new(operation(LEAF_COUNTS), (New{Int64,2}(),), (x, thresholds, ordinals), (;), deferred))

for (name, called) in (:leaves => :LEAVES, :paths => :PATHS, :leaf_counts => :LEAF_COUNTS)
    docstring = """
        $PREFIX.$(name)!(result, x, thresholds, ordinals; deferred=false) -> result

    [`$name`](@ref) into a given array.
    """
    @eval @doc $docstring function $(Symbol(name, :!))(result::AbstractArray, x::AbstractArray,
                                                       thresholds::AbstractArray, ordinals::AbstractArray;
                                                       deferred::Bool=false)
        return only(run!(operation($called), (result,), (x, thresholds, ordinals), (;), deferred))
    end
end
