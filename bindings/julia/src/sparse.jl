"""
Sparse arrays in coordinate form, [`Coo`](@ref Sparse.Coo), and checks of compressed indices.

Every `Coo` that is returned is coalesced and holds exactly its entries, so the call waits once for a GPU.
With SparseArrays loaded, `Coo(S)`, `SparseMatrixCSC(a)` and `validate(S)` take and give its matrices.
"""
module Sparse

using ..Sorus: New, NewAny, Subject, Unsized, operation, refuse_name, run!, run_new

VERSION >= v"1.11" && eval(Expr(:public, :Coo, :coalesce, :add, :multiply, :add_to!, :to_dense, :to_dense!,
                                :gather, :gather!, :to_csr, :from_csr, :validate))

"""
    Sorus.Sparse.Coo(indices, values, shape; coalesced=false)

A view of a sparse array whose last `M` axes are sparse: nothing is copied, or checked before it is used.

| Field | Size | |
|:--|:--|:--|
| `indices` | `(nnz, M)` | `Int32` or `Int64`; column `j` is along the `j`th sparse axis |
| `values` | `(dense..., nnz)` | real, integer, `Bool` or complex |
| `shape` | `(dense..., sparse...)` | what `size` gives |

Entries that share a cell add up. `coalesced` claims that none do, and that they are in column-major order, as
`findnz` gives them; that saves a sort, and a false claim throws a [`Sorus.Error`](@ref).

```julia
a = Sorus.Sparse.Coo([2 1; 1 3; 2 1], [4.0, 7.0, 1.0], (2, 3))
@assert Sorus.Sparse.to_dense(a) == [0 0 7; 5 0 0]
@assert Sorus.Sparse.coalesce(a).indices == [2 1; 1 3]
```
"""
struct Coo{N,Indices<:AbstractMatrix,Values<:AbstractArray}
    indices::Indices
    values::Values
    shape::Dims{N}
    coalesced::Bool
end

Coo(indices::AbstractMatrix, values::AbstractArray, shape::Tuple{Vararg{Integer}}; coalesced::Bool=false) =
    Coo(indices, values, map(Int, shape), coalesced)

Base.size(a::Coo) = a.shape
Base.ndims(::Coo{N}) where {N} = N
Base.eltype(a::Coo) = eltype(a.values)

options_of(a::Coo) = (shape=reverse(a.shape), coalesced=a.coalesced)
options_of(a::Coo, b::Coo) =
    (a_shape=reverse(a.shape), a_coalesced=a.coalesced, b_shape=reverse(b.shape), b_coalesced=b.coalesced)
options_of(alpha::Number) = (alpha=real(alpha), alpha_imag=imag(alpha))

"The library's name for a layout: it sees each matrix transposed."
function transposed(layout::Symbol, caller::Symbol, known::Tuple{Vararg{Symbol}})::Symbol
    index = findfirst(==(layout), known)
    index === nothing && refuse_name(layout, known, Subject(caller, :layout))
    return known[isodd(index) ? index + 1 : index - 1]
end

function new_coo(name::Symbol, inputs::Tuple, options::NamedTuple, shape::Dims)::Coo
    indices, values = run!(operation(name), (Unsized(nothing), Unsized(nothing)), inputs, options, false)
    return Coo(indices, values, shape, true)
end

"""
    Sorus.Sparse.coalesce(a; drop_zeros=false) -> Coo

Sort the entries and sum those that share a cell, with the same bits on every run. Reals add up in `Float64`,
integers wrap, and `Bool`s are or-ed. `drop_zeros` removes the entries whose values are all zero.
"""
coalesce(a::Coo; drop_zeros::Bool=false) =
    new_coo(Symbol("sparse.coalesce"), (a.indices, a.values), (; options_of(a)..., drop_zeros), a.shape)

"""
    Sorus.Sparse.add(a, b; alpha=1, drop_zeros=false) -> Coo

`a + alpha * b`, on the union of their cells. They must have one size and one element type.
"""
function add(a::Coo, b::Coo; alpha::Number=1, drop_zeros::Bool=false)
    options = (; options_of(a, b)..., options_of(alpha)..., drop_zeros)
    return new_coo(Symbol("sparse.add"), (a.indices, a.values, b.indices, b.values), options, a.shape)
end

"""
    Sorus.Sparse.multiply(a, b) -> Coo

`a .* b`, on the intersection of their cells alone: a `NaN` that meets no entry leaves nothing.
"""
multiply(a::Coo, b::Coo) =
    new_coo(Symbol("sparse.multiply"), (a.indices, a.values, b.indices, b.values), options_of(a, b), a.shape)

"""
    Sorus.Sparse.add_to!(dense, a; alpha=1, deterministic=false, deferred=false) -> dense

`dense .+= alpha .* a`. A bad index throws and leaves `dense` untouched. With `deferred=true` the call does
not wait for that: it skips the entry, and a later call or [`Sorus.synchronize`](@ref) throws. With
`deterministic`, entries that share a cell are summed as [`coalesce`](@ref) sums them; otherwise they may be
added in any order.
"""
function add_to!(dense::AbstractArray, a::Coo; alpha::Number=1, deterministic::Bool=false,
                 deferred::Bool=false)
    options = (; options_of(a)..., options_of(alpha)..., deterministic)
    run!(operation(Symbol("sparse.add_to")), (dense,), (dense, a.indices, a.values), options, deferred)
    return dense
end

"""
    Sorus.Sparse.to_dense(a; deferred=false)

The values of `coalesce(a)` in their cells, and zeros in the rest.
"""
function to_dense(a::Coo; deferred::Bool=false)
    requests, inputs = (New{eltype(a),ndims(a)}(),), (a.indices, a.values)
    return only(run_new(operation(Symbol("sparse.to_dense")), requests, inputs, options_of(a), deferred))
end

"""
    Sorus.Sparse.to_dense!(dense, a; deferred=false) -> dense

[`to_dense`](@ref) into a given array.
"""
function to_dense!(dense::AbstractArray, a::Coo; deferred::Bool=false)
    run!(operation(Symbol("sparse.to_dense")), (dense,), (a.indices, a.values), options_of(a), deferred)
    return dense
end

gathering(source::AbstractArray, indices::AbstractMatrix) = (Symbol("sparse.gather"), (source, indices), (;))
gathering(source::Coo, indices::AbstractMatrix) =
    (Symbol("sparse.gather_coo"), (source.indices, source.values, indices), options_of(source))

"""
    Sorus.Sparse.gather(source, indices; deferred=false) -> values

The values `(dense..., Q)` of an array or a `Coo` at `indices` `(Q, M)` into its last `M` axes, and zero
where it has none. In a deferred call, a bad index gives `NaN` or -1.
"""
function gather(source::Union{AbstractArray,Coo}, indices::AbstractMatrix; deferred::Bool=false)
    name, inputs, options = gathering(source, indices)
    values = New{eltype(source),max(ndims(source) - size(indices, 2), 0) + 1}()
    return only(run_new(operation(name), (values,), inputs, options, deferred))
end

"""
    Sorus.Sparse.gather!(values, source, indices; deferred=false) -> values

[`gather`](@ref) into a given array.
"""
function gather!(values::AbstractArray, source::Union{AbstractArray,Coo}, indices::AbstractMatrix;
                 deferred::Bool=false)
    name, inputs, options = gathering(source, indices)
    run!(operation(name), (values,), inputs, options, deferred)
    return values
end

"""
    Sorus.Sparse.to_csr(a; layout=:csr) -> (; compressed, plain, values)

A matrix in `:csr` or `:csc` form, coalesced. The second gives the fields of a `SparseMatrixCSC`.
"""
function to_csr(a::Coo; layout::Symbol=:csr)
    name = Symbol("sparse.to_csr")
    options = (; options_of(a)..., layout=transposed(layout, name, (:csr, :csc)))
    requests = (New{eltype(a.indices),1}(), NewAny(), NewAny())
    compressed, plain, values = run_new(operation(name), requests, (a.indices, a.values), options, false)
    return (; compressed, plain, values)
end

"""
    Sorus.Sparse.from_csr(compressed, plain, values, shape; layout=:csr) -> Coo

The coalesced form of a `:csr` or `:csc` matrix, whose rows or columns may be unsorted and hold duplicates.
Indices that break another rule throw as in [`validate`](@ref).
"""
function from_csr(compressed::AbstractVector, plain::AbstractVector, values::AbstractArray,
                  shape::NTuple{N,Integer}; layout::Symbol=:csr) where {N}
    name = Symbol("sparse.from_csr")
    options = (shape=reverse(shape), layout=transposed(layout, name, (:csr, :csc)))
    return new_coo(name, (compressed, plain, values), options, Dims{N}(shape))
end

"""
    Sorus.Sparse.validate(compressed, plain, shape; layout=:csr, blocksize=(), nnz=nothing,
                          sorted_distinct=true, deferred=false)
    Sorus.Sparse.validate(S::SparseMatrixCSC; sorted_distinct=true)

Check `:csr`, `:csc`, `:bsr` or `:bsc` indices in place, and throw the first fault. `compressed` is
`(rows + 1, batch...)`, `plain` is `(nnz, batch...)` and `shape` is `(rows, columns, batch...)`, in elements.

Sizes and types that do not fit throw a [`Sorus.Error`](@ref) of code `:value` or `:type`. Otherwise its
code is `:structure`, and its `rule` is the first of these that the lowest faulty `batch` breaks:

- `:start`: `compressed` starts at 1.
- `:end`: it ends at `nnz + 1`.
- `:step`: it never falls, and no row has more entries than there are columns.
- `:range`: each plain index names a column.
- `:order`: they strictly increase within a row.

Its `row` is the row, or the column in `:csc` and `:bsc`, and its `position` the place in the batch's
`compressed` or `plain`. Without `sorted_distinct`, rows may be in any order and of any length.
"""
function validate(compressed::AbstractArray, plain::AbstractArray, shape::Tuple{Vararg{Integer}};
                  layout::Symbol=:csr, blocksize::Tuple{Vararg{Integer}}=(),
                  nnz::Union{Integer,Nothing}=nothing, sorted_distinct::Bool=true,
                  deferred::Bool=false)::Nothing
    name = Symbol("sparse.validate")
    options = (; shape=reverse(shape), layout=transposed(layout, name, (:csr, :csc, :bsr, :bsc)),
               blocksize=reverse(blocksize), nnz=something(nnz, -1), sorted_distinct)
    run!(operation(name), (), (compressed, plain), options, deferred)
    return nothing
end

end
