# The body of both `Sorus.Tree` and `Sorus.Fern`, which define KIND and NODES.

using ..Sorus: MaybeArray, New, Subject, in_order, new_outputs, only_needed, operation, refuse, run!,
               run_named, run_new

VERSION >= v"1.11" && eval(Expr(:public, :forward, :forward!, :backward, :backward!))

const FORWARD = Symbol(KIND, ".forward")
const LINEAR_FORWARD = Symbol(KIND, ".linear_forward")
const BACKWARD = Symbol(KIND, ".backward")
const LINEAR_BACKWARD = Symbol(KIND, ".linear_backward")
const PREFIX = "Sorus.$(titlecase(KIND))"

new_like(array::AbstractArray) = New{eltype(array),ndims(array)}()

"The name of the forward operation, and its inputs."
forward_call(model::Tuple, ::Nothing, ::Nothing) = FORWARD, model
forward_call(model::Tuple, linear::AbstractArray, bias::MaybeArray) = LINEAR_FORWARD, (model..., linear, bias)
forward_call(::Tuple, ::Nothing, ::AbstractArray) =
    refuse(:type, Subject(FORWARD, :bias), "it with linear", "it alone")

"""
    $PREFIX.forward(x, thresholds, ordinals, weights; linear=nothing, bias=nothing, deferred=false) -> y
    $PREFIX.forward(x, thresholds, ordinals, weights, linear, bias=nothing; deferred=false) -> y

Evaluate `T` hinge $(KIND)s of depth `D` on `B` samples of `C` channels, at each of any spatial positions.

| Array | Size |
|:--|:--|
| `x` | `(spatial..., C, B)` |
| `thresholds`, `ordinals` | `($NODES, T)` |
| `weights` | `(leaf..., 2^D, T)` |
| `linear`, `bias` | `(T, O)`, `(O,)` |
| `y` | `(leaf..., spatial..., T, B)`, or `(leaf..., spatial..., O, B)` with `linear` |

A node's ordinal is the channel that it tests, an `Int32` or `Int64` in `1:C`, and its margin is that
channel's value less its threshold. The walk takes the right branch where the margin is positive, which at
level `d` adds `2^(d-1)` to a leaf number that starts at 1. The result is that leaf's weights times the least
magnitude of a margin on the way, or `NaN` if one is `NaN`.

With `linear`, output `o` is `bias[o]` plus the sum of `linear[t, o]` times the result of $KIND `t`, and those
results never reach memory. Automatic differentiation does not see keywords, so it needs the second form.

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
                 linear::MaybeArray=nothing, bias::MaybeArray=nothing, deferred::Bool=false)
    name, inputs = forward_call((x, thresholds, ordinals, weights), linear, bias)
    y = New{eltype(x),max(ndims(x) + ndims(weights) - 2, 0)}()
    return only(run_new(operation(name), (y,), inputs, (;), deferred))
end

function forward(x::AbstractArray, thresholds::AbstractArray, ordinals::AbstractArray, weights::AbstractArray,
                 linear::AbstractArray, bias::MaybeArray=nothing; deferred::Bool=false)
    return forward(x, thresholds, ordinals, weights; linear, bias, deferred)
end

"""
    $PREFIX.forward!(y, x, thresholds, ordinals, weights; linear=nothing, bias=nothing, deferred=false) -> y

[`forward`](@ref) into a given `y`, which must overlap no input. It allocates nothing.
"""
function forward!(y::AbstractArray, x::AbstractArray, thresholds::AbstractArray, ordinals::AbstractArray,
                  weights::AbstractArray; linear::MaybeArray=nothing, bias::MaybeArray=nothing,
                  deferred::Bool=false)
    name, inputs = forward_call((x, thresholds, ordinals, weights), linear, bias)
    run!(operation(name), (y,), inputs, (;), deferred)
    return y
end

"The name of the dense backward operation, its inputs, and a request for each of its gradients."
function backward_call(inputs::Tuple, ::Nothing)
    x, thresholds, _, weights = inputs
    return BACKWARD, inputs, map(new_like, (; x, thresholds, weights))
end

function backward_call(inputs::Tuple, linear::AbstractArray)
    layer = (linear=new_like(linear), bias=New{eltype(linear),1}())
    return LINEAR_BACKWARD, (inputs..., linear), merge(last(backward_call(inputs, nothing)), layer)
end

"""
    $PREFIX.backward(x, thresholds, ordinals, weights, grad; linear=nothing, sparse=(), deterministic=false,
                        needs=nothing, deferred=false) -> (; x, thresholds, weights)

The gradients of `sum(grad .* forward(x, thresholds, ordinals, weights))`, each with the size and element
type of its argument. With `linear`, those of `linear` and `bias` follow. `needs`, such as
`(:thresholds, :weights)`, names those to compute; the others are `nothing`. `deterministic=true` gives the
same bits on every run. For the arguments and `deferred`, see [`forward`](@ref).

`sparse` is `true`, or names some of the first three gradients. Each of those is then a coalesced
[`Sorus.Sparse.Coo`](@ref) of the cells that walks touched, at a cost that does not grow with the parameters.
Such a call waits for the GPU once, to learn their sizes.
"""
Base.@constprop :aggressive function backward(x::AbstractArray, thresholds::AbstractArray,
                                              ordinals::AbstractArray, weights::AbstractArray,
                                              grad::AbstractArray; linear::MaybeArray=nothing, sparse::Any=(),
                                              deterministic::Bool=false, needs::Any=nothing,
                                              deferred::Bool=false)
    name, inputs, gradients = backward_call((x, thresholds, ordinals, weights, grad), linear)
    requests = only_needed(gradients, needs, name)
    if sparse !== () && sparse !== false
        return sparse_backward(requests, inputs, sparse, deterministic, deferred)
    end
    results = run_new(operation(name), values(requests), inputs, (; deterministic), deferred)
    return NamedTuple{keys(requests)}(results)
end

"""
    $PREFIX.backward!(gradients::NamedTuple, x, thresholds, ordinals, weights, grad; linear=nothing,
                         deterministic=false, deferred=false) -> gradients

[`backward`](@ref) into given dense arrays, such as `(; thresholds=dt, weights=dw)` or an earlier result.
It computes just those, overwrites rather than adds, and allocates nothing.
"""
function backward!(gradients::NamedTuple, x::AbstractArray, thresholds::AbstractArray,
                   ordinals::AbstractArray, weights::AbstractArray, grad::AbstractArray;
                   linear::MaybeArray=nothing, deterministic::Bool=false, deferred::Bool=false)
    name, inputs, known = backward_call((x, thresholds, ordinals, weights, grad), linear)
    run!(operation(name), in_order(gradients, Val(keys(known)), name), inputs, (; deterministic), deferred)
    return gradients
end

include("hinge_sparse.jl")
include("hinge_inspect.jl")
include("hinge_setup.jl")
