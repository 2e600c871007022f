# The body of both `Sorus.Tree` and `Sorus.Fern`, which define KIND and NODES.

using ..Sorus: New, in_order, only_needed, operation, run!, run_new

VERSION >= v"1.11" && eval(Expr(:public, :forward, :forward!, :backward, :backward!))

const FORWARD = Symbol(KIND, ".forward")
const BACKWARD = Symbol(KIND, ".backward")
const GRADIENTS = (:x, :thresholds, :weights)
const PREFIX = "Sorus.$(titlecase(KIND))"

"""
    $PREFIX.forward(x, thresholds, ordinals, weights; deferred=false) -> y

Evaluate `T` hinge $(KIND)s of depth `D` on `B` samples of `C` channels, at each of any spatial positions.

| Array | Size |
|:--|:--|
| `x` | `(spatial..., C, B)` |
| `thresholds`, `ordinals` | `($NODES, T)` |
| `weights` | `(leaf..., 2^D, T)` |
| `y` | `(leaf..., spatial..., T, B)` |

A node's ordinal is the channel that it tests, an `Int32` or `Int64` in `1:C`, and its margin is that
channel's value less its threshold. The walk takes the right branch where the margin is positive, which at
level `d` adds `2^(d-1)` to a leaf number that starts at 1. The result is that leaf's weights times the least
magnitude of a margin on the way, or `NaN` if one is `NaN`.

The real arrays share one type, except that a 16-bit `x` may have `Float32` parameters. `y` has the element
type, the device and the kind of `x`.

An ordinal outside `1:C` throws a [`Sorus.Error`](@ref) when a walk reaches it, so the call waits for the GPU.
With `deferred=true` it does not wait: the results that a bad ordinal affects are `NaN`, and the error is
thrown by a later call on that stream, or by [`Sorus.synchronize`](@ref).

```julia
x = randn(Float32, 16, 100)
D, T = 4, 8
thresholds, ordinals = randn(Float32, $NODES, T), rand(1:16, $NODES, T)
y = $PREFIX.forward(x, thresholds, ordinals, randn(Float32, 3, 2^D, T)) # 3×8×100
```
"""
function forward(x::AbstractArray, thresholds::AbstractArray, ordinals::AbstractArray, weights::AbstractArray;
                 deferred::Bool=false)
    y = New{eltype(x),max(ndims(x) + ndims(weights) - 2, 0)}()
    return only(run_new(operation(FORWARD), (y,), (x, thresholds, ordinals, weights), (;), deferred))
end

"""
    $PREFIX.forward!(y, x, thresholds, ordinals, weights; deferred=false) -> y

[`forward`](@ref) into a given `y`, which must overlap no input. It allocates nothing.
"""
function forward!(y::AbstractArray, x::AbstractArray, thresholds::AbstractArray, ordinals::AbstractArray,
                  weights::AbstractArray; deferred::Bool=false)
    run!(operation(FORWARD), (y,), (x, thresholds, ordinals, weights), (;), deferred)
    return y
end

"""
    $PREFIX.backward(x, thresholds, ordinals, weights, grad; needs=nothing, deferred=false)
        -> (; x, thresholds, weights)

The gradients of `sum(grad .* forward(x, thresholds, ordinals, weights))`, each with the size and element
type of its argument. `needs`, such as `(:thresholds, :weights)`, names those to compute; the others are
`nothing`. For the arguments and `deferred`, see [`forward`](@ref).
"""
Base.@constprop :aggressive function backward(x::AbstractArray, thresholds::AbstractArray,
                                              ordinals::AbstractArray, weights::AbstractArray,
                                              grad::AbstractArray; needs::Any=nothing, deferred::Bool=false)
    gradients = map(a -> New{eltype(a),ndims(a)}(), NamedTuple{GRADIENTS}((x, thresholds, weights)))
    requests = values(only_needed(gradients, needs, BACKWARD))
    inputs = (x, thresholds, ordinals, weights, grad)
    return NamedTuple{GRADIENTS}(run_new(operation(BACKWARD), requests, inputs, (;), deferred))
end

"""
    $PREFIX.backward!(gradients::NamedTuple, x, thresholds, ordinals, weights, grad; deferred=false)
        -> gradients

[`backward`](@ref) into given arrays, such as `(; thresholds=dt, weights=dw)` or an earlier result.
It computes just those, overwrites rather than adds, and allocates nothing.
"""
function backward!(gradients::NamedTuple, x::AbstractArray, thresholds::AbstractArray,
                   ordinals::AbstractArray, weights::AbstractArray, grad::AbstractArray; deferred::Bool=false)
    outputs = in_order(gradients, Val(GRADIENTS), BACKWARD)
    run!(operation(BACKWARD), outputs, (x, thresholds, ordinals, weights, grad), (;), deferred)
    return gradients
end
