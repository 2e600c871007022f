"""
    Sorus.call(name, inputs...; needs=nothing, deferred=false, options...) -> NamedTuple

Run any plugin's operation, as [`Sorus.operation`](@ref) declares it, and return all its outputs by name.

An optional input is `nothing` or left off the end. `needs` names the outputs to compute, by default those
that are not optional; the others are `nothing`. A choice is a `Symbol` or a string, and a list a tuple or
a vector. Options reach the plugin unchanged, so an axis counts from 0 at Julia's last axis. For `deferred`,
see [`Sorus.Tree.forward`](@ref).

The result's type is known only at run time; the named functions, such as `Sorus.Tree.forward`, are inferred.

```julia
x, thresholds, ordinals, weights = fill(3.0, 1, 1), fill(1.0, 1, 1), fill(1, 1, 1), [10.0; 20.0;;]
(; y) = Sorus.call("tree.forward", x, thresholds, ordinals, weights)
```
"""
function call(name::Union{AbstractString,Symbol}, inputs::Any...; needs::Any=nothing, deferred::Bool=false,
              options...)::NamedTuple
    found = operation(name)
    known = Tuple(names_of(found.outputs))
    wanted = something(needs, [output.name for output in found.outputs if !output.optional])
    requests = only_needed(NamedTuple{known}(map(Returns(NewAny()), known)), wanted, found.name)
    return NamedTuple{known}(run_new(found, values(requests), inputs, values(options), deferred))
end

"""
    Sorus.call!(name, outputs::NamedTuple, inputs...; deferred=false, options...) -> outputs

Like [`Sorus.call`](@ref), but compute just the given `outputs`, overwriting them. Where the operation allows
it, an output may be one of the inputs. One whose size depends on the data must have room for the most that
it can be, and the operation then gives the count in another output.
"""
function call!(name::Union{AbstractString,Symbol}, outputs::NamedTuple, inputs::Any...; deferred::Bool=false,
               options...)
    found = operation(name)
    ordered = in_order(outputs, Val(Tuple(names_of(found.outputs))), found.name)
    run!(found, ordered, inputs, values(options), deferred)
    return outputs
end
