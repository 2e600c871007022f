"""
Point clouds: exact nearest neighbours, and flex convolution, deconvolution and pooling.

For `B` clouds of `N` points in `P` dimensions, with `Q` neighbourhoods of `K` points each:

| Array | Size |
|:--|:--|
| `features` | `(N, Din, B)`; fastest as a `PermutedDimsArray` of a `(Din, N, B)` array |
| `positions` | `(N, P, B)` |
| `neighbors` | `(Q, K, B)`; the first of each neighbourhood is its centre |
| `theta`, `bias` | `(Dout, Din, P)`, `(Dout, Din)` |

A neighbour `j` of the centre `c` has the weights
`W = bias + sum(theta[:, :, p] * (positions[j, p, b] - positions[c, p, b]) for p in 1:P)`.

A neighbour of 0 is skipped, and so is a whole neighbourhood whose centre is 0. Any other index outside `1:N`
throws a [`Sorus.Error`](@ref). For `deferred`, see [`Sorus.Tree.forward`](@ref). The `!` forms overwrite
given outputs, which must overlap no input, and allocate nothing.

```julia
positions, features = rand(Float32, 500, 3, 2), randn(Float32, 500, 4, 2)
(; neighbors) = Sorus.Points.knn(positions, 9)
out = Sorus.Points.flex_conv(features, positions, neighbors, randn(Float32, 8, 4, 3), randn(Float32, 8, 4))
@assert size(out) == (500, 8, 2)
```
"""
module Points

using ..Sorus: MaybeArray, New, Subject, in_order, operation, refuse, run!, run_named, run_new

if VERSION >= v"1.11"
    eval(Expr(:public, :knn, :knn!, :flex_conv, :flex_conv!, :flex_conv_backward, :flex_conv_backward!,
              :flex_deconv, :flex_deconv!, :flex_deconv_backward, :flex_deconv_backward!, :flex_pool,
              :flex_pool!, :flex_pool_backward, :flex_pool_backward!))
end

const KNN = Symbol("points.knn")
const RAGGED_KNN = Symbol("points.knn_ragged")
const POOL = Symbol("points.flex_pool")
const POOL_BACKWARD = Symbol("points.flex_pool_backward")

new_table(like::AbstractArray) = New{eltype(like),3}()

"The name of the operation, and its inputs."
knn_call(positions::AbstractArray, queries::MaybeArray, ::Nothing) = KNN, (positions, queries)
knn_call(positions::AbstractArray, queries::MaybeArray, lengths::AbstractArray) =
    RAGGED_KNN, (positions, queries, lengths)

"""
    Sorus.Points.knn(positions, k; queries=nothing, lengths=nothing, needs=nothing, deferred=false)
        -> (; neighbors, distances)

The `k` nearest points to each of `queries`, of size `(Q, P, B)`: `Int32` neighbours and squared distances,
both of size `(Q, k, B)`. The distances are `Float64` for `Float64` positions, and otherwise `Float32`.

They are exact, and ordered by distance and then by index, with `NaN` last. Without `queries`, each point is a
query and its own first neighbour. `lengths`, of size `(B,)`, says how many points of each cloud are real.
Missing neighbours, and those of a point past its cloud's length, are 0 at infinite distance.

`needs` may name just one result; the other is then `nothing`. The call waits for the GPU only to check
`lengths`, and then only if it is not `deferred`.
"""
Base.@constprop :aggressive function knn(positions::AbstractArray, k::Integer; queries::MaybeArray=nothing,
                                         lengths::MaybeArray=nothing, needs::Any=nothing,
                                         deferred::Bool=false)
    name, inputs = knn_call(positions, queries, lengths)
    Distance = eltype(positions) === Float64 ? Float64 : Float32
    requests = (neighbors=New{Int32,3}(), distances=New{Distance,3}())
    return run_named(name, requests, needs, inputs, (; k), deferred)
end

"""
    Sorus.Points.knn!(results::NamedTuple, positions, k; queries=nothing, lengths=nothing, deferred=false)
        -> results

[`knn`](@ref) into given arrays, such as `(; neighbors)` or an earlier result.
"""
function knn!(results::NamedTuple, positions::AbstractArray, k::Integer; queries::MaybeArray=nothing,
              lengths::MaybeArray=nothing, deferred::Bool=false)
    name, inputs = knn_call(positions, queries, lengths)
    run!(operation(name), in_order(results, Val((:neighbors, :distances)), name), inputs, (; k), deferred)
    return results
end

"""
    Sorus.Points.flex_conv(features, positions, neighbors, theta, bias; deferred=false) -> out

For each neighbourhood, the sum over its points `j` of `W * features[j, :, b]`. `out` has size `(Q, Dout, B)`.
See [`Sorus.Points`](@ref) for the arguments.
"""
function flex_conv end

"""
    Sorus.Points.flex_deconv(features, positions, neighbors, theta, bias; deterministic=false, deferred=false)
        -> out

Each centre `c` adds `W * features[c, :, b]` to each of its neighbours. `out` has size `(N, Dout, B)`.
`deterministic=true` promises the same bits on every run. See [`Sorus.Points`](@ref) for the arguments.
"""
function flex_deconv end

for (layer, options) in (:flex_conv => (), :flex_deconv => (:deterministic,))
    layer!, backward, backward! = Symbol(layer, :!), Symbol(layer, :_backward), Symbol(layer, :_backward!)
    forward_name, backward_name = QuoteNode(Symbol("points.", layer)), QuoteNode(Symbol("points.", backward))
    inputs = (:features, :positions, :neighbors, :theta, :bias)
    arrays = [:($input::AbstractArray) for input in inputs]
    flags = [Expr(:kw, :($flag::Bool), false) for flag in (options..., :deferred)]
    listed = join(inputs, ", ")
    @eval begin
        function $layer($(arrays...); $(flags...))
            requests, inputs = (new_table(features),), ($(inputs...),)
            return only(run_new(operation($forward_name), requests, inputs, (; $(options...)), deferred))
        end

        """
            Sorus.Points.$($(string(layer!)))(out, $($listed); ...) -> out

        [`$($(string(layer)))`](@ref) into a given `out`, with the same keywords.
        """
        function $layer!(out::AbstractArray, $(arrays...); $(flags...))
            run!(operation($forward_name), (out,), ($(inputs...),), (; $(options...)), deferred)
            return out
        end

        """
            Sorus.Points.$($(string(backward)))($($listed), grad;
                needs=(:features, :theta, :bias), deterministic=false, deferred=false)
                -> (; features, theta, bias, positions)

        The gradients of `sum(grad .* $($(string(layer)))(...))`, each with the size and element type of its
        argument. Those that `needs` does not name are `nothing`. `deterministic=true` promises the same bits
        on every run.
        """
        Base.@constprop :aggressive function $backward($(arrays...), grad::AbstractArray;
                                                       needs::Any=nothing, deterministic::Bool=false,
                                                       deferred::Bool=false)
            requests = (features=new_table(features), theta=new_table(theta), bias=New{eltype(bias),2}(),
                        positions=new_table(positions))
            wanted, inputs = something(needs, (:features, :theta, :bias)), ($(inputs...), grad)
            return run_named($backward_name, requests, wanted, inputs, (; deterministic), deferred)
        end

        """
            Sorus.Points.$($(string(backward!)))(gradients::NamedTuple, $($listed), grad;
                deterministic=false, deferred=false) -> gradients

        [`$($(string(backward)))`](@ref) into given arrays, such as `(; theta=dtheta)` or an earlier
        result. It computes just those.
        """
        function $backward!(gradients::NamedTuple, $(arrays...), grad::AbstractArray;
                            deterministic::Bool=false, deferred::Bool=false)
            outputs = in_order(gradients, Val((:features, :theta, :bias, :positions)), $backward_name)
            run!(operation($backward_name), outputs, ($(inputs...), grad), (; deterministic), deferred)
            return gradients
        end
    end
end

"""
    Sorus.Points.flex_pool(features, neighbors; needs=nothing, deferred=false) -> (; values, winners)

The largest value of each channel in each neighbourhood, and the point that has it, both of size `(Q, D, B)`.
The first wins a tie, and `NaN` propagates. A neighbourhood without points gives 0 and the winner 0. Winners
have the element type of `neighbors`. `needs` may name just one result; the other is then `nothing`.
"""
Base.@constprop :aggressive function flex_pool(features::AbstractArray, neighbors::AbstractArray;
                                               needs::Any=nothing, deferred::Bool=false)
    requests = (values=new_table(features), winners=new_table(neighbors))
    return run_named(POOL, requests, needs, (features, neighbors), (;), deferred)
end

"""
    Sorus.Points.flex_pool!(results::NamedTuple, features, neighbors; deferred=false) -> results

[`flex_pool`](@ref) into given arrays, such as `(; values)` or an earlier result.
"""
function flex_pool!(results::NamedTuple, features::AbstractArray, neighbors::AbstractArray;
                    deferred::Bool=false)
    outputs = in_order(results, Val((:values, :winners)), POOL)
    run!(operation(POOL), outputs, (features, neighbors), (;), deferred)
    return results
end

"""
    Sorus.Points.flex_pool_backward(winners, grad, n=size(grad, 1); deterministic=false, deferred=false)
        -> gradient

The gradient of [`flex_pool`](@ref)'s features, of size `(n, D, B)` for clouds of `n` points: each element of
`grad` goes to its winner. On a GPU the last bits of the sums vary from run to run, unless `deterministic`.
"""
function flex_pool_backward(winners::AbstractArray, grad::AbstractArray, n::Integer=size(grad, 1);
                            deterministic::Bool=false, deferred::Bool=false)
    # The library would take -1 for the default.
    n < 0 && refuse(:value, Subject(POOL_BACKWARD, :n), "the points of a cloud", "$n")
    options = (; n, deterministic)
    return only(run_new(operation(POOL_BACKWARD), (new_table(grad),), (winners, grad), options, deferred))
end

"""
    Sorus.Points.flex_pool_backward!(gradient, winners, grad; deterministic=false, deferred=false) -> gradient

[`flex_pool_backward`](@ref) into a given `gradient`, whose size says how many points a cloud has.
"""
function flex_pool_backward!(gradient::AbstractArray, winners::AbstractArray, grad::AbstractArray;
                             deterministic::Bool=false, deferred::Bool=false)
    options = (; n=size(gradient, 1), deterministic)
    run!(operation(POOL_BACKWARD), (gradient,), (winners, grad), options, deferred)
    return gradient
end

end
