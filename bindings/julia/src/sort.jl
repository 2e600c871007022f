# These names hide Base's inside this module.

"The options that give Base's order, `isless`, along `dims`."
function sort_options(x::AbstractArray, dims::Union{Integer,Nothing}, rev::Bool)
    axes = max(ndims(x), 1)
    dimension = dims === nothing && axes == 1 ? 1 : dims
    if dimension === nothing || !(1 <= dimension <= axes)
        refuse(:value, Subject(:sort, :dims), "1 to $axes for x of size $(size(x))", repr(dims))
    end
    return (axis=axes - Int(dimension), descending=rev, signed_zeros=true)
end

"""
    Sorus.sort(x; dims, rev=false)

What `Base.sort` gives, on the device of `x`. A vector needs no `dims`. The sort is stable, `NaN` is largest and
`-0.0` is less than `0.0`. It does not wait for the GPU.

```julia
x = [4 1 3; 2 5 3]
@assert Sorus.sort(x; dims=2, rev=true) == [4 3 1; 5 3 2]
@assert Sorus.sortperm(x; dims=1) == [2 3 5; 1 4 6]
```
"""
function sort(x::AbstractArray; dims::Union{Integer,Nothing}=nothing, rev::Bool=false)
    requests = (New{eltype(x),ndims(x)}(), nothing)
    return first(run_new(operation(:sort), requests, (x,), sort_options(x, dims, rev), false))
end

"""
    Sorus.sort!(x; dims, rev=false) -> x

[`Sorus.sort`](@ref) in place.
"""
function sort!(x::AbstractArray; dims::Union{Integer,Nothing}=nothing, rev::Bool=false)
    run!(operation(:sort), (x, nothing), (x,), sort_options(x, dims, rev), false)
    return x
end

"""
    Sorus.sortperm(x; dims, rev=false)

What `Base.sortperm` gives, on the device of `x`: the linear indices that put `x` in the order of
[`Sorus.sort`](@ref).
"""
function sortperm(x::AbstractArray; dims::Union{Integer,Nothing}=nothing, rev::Bool=false)
    options = (; sort_options(x, dims, rev)..., flat_indices=true)
    return last(run_new(operation(:sort), (nothing, New{Int64,ndims(x)}()), (x,), options, false))
end

"""
    Sorus.sortperm!(indices, x; dims, rev=false) -> indices

[`Sorus.sortperm`](@ref) into a given array of `Int64` or `Int32`.
"""
function sortperm!(indices::AbstractArray, x::AbstractArray; dims::Union{Integer,Nothing}=nothing,
                   rev::Bool=false)
    index_dtype = eltype(indices) === Int32 ? :int32 : :int64
    options = (; sort_options(x, dims, rev)..., flat_indices=true, index_dtype)
    run!(operation(:sort), (nothing, indices), (x,), options, false)
    return indices
end
