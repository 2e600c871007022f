# Giving `Sorus.Tree` and `Sorus.Fern` their thresholds. The `!` forms work in place.

VERSION >= v"1.11" && eval(Expr(:public, :check_thresholds, :fix_thresholds, :fix_thresholds!, :init_medians,
                                :init_medians!, :init_greedy, :init_greedy!))

const CHECK = Symbol(KIND, ".check_thresholds")
const FIX = Symbol(KIND, ".fix_thresholds")
const MEDIANS = Symbol(KIND, ".init_medians")
const GREEDY = Symbol(KIND, ".init_greedy")

"""
    $PREFIX.check_thresholds(thresholds, ordinals)

A `Bool` for each $KIND: whether every threshold lies in the range that is left by the nodes above it that
test the same channel. Ferns always pass.
"""
check_thresholds(thresholds::AbstractArray, ordinals::AbstractArray) =
    only(run_new(operation(CHECK), (New{Bool,1}(),), (thresholds, ordinals), (;), false))

"""
    $PREFIX.fix_thresholds(thresholds, ordinals) -> (; thresholds, changed)

New thresholds, in which each that fails [`check_thresholds`](@ref) has moved into its range, and a `Bool` for
each $KIND: whether it changed.
"""
function fix_thresholds(thresholds::AbstractArray, ordinals::AbstractArray)
    requests = (thresholds=new_like(thresholds), changed=New{Bool,1}())
    return run_named(FIX, requests, nothing, (thresholds, ordinals), (;), false)
end

"""
    $PREFIX.fix_thresholds!(thresholds, ordinals) -> changed

[`fix_thresholds`](@ref) in place.
"""
function fix_thresholds!(thresholds::AbstractArray, ordinals::AbstractArray)
    _, changed = new_outputs(operation(FIX), (nothing, New{Bool,1}()), (thresholds, ordinals), (;))
    return last(run!(operation(FIX), (thresholds, changed), (thresholds, ordinals), (;), false))
end

"""
    $PREFIX.init_medians(x, thresholds, ordinals) -> thresholds

New thresholds, each of which halves the samples of `x` that reach it. A threshold lies midway between two
distinct finite values; a node that sees no two keeps its own.
"""
init_medians(x::AbstractArray, thresholds::AbstractArray, ordinals::AbstractArray) =
    only(run_new(operation(MEDIANS), (new_like(thresholds),), (x, thresholds, ordinals), (;), false))

"""
    $PREFIX.init_medians!(thresholds, ordinals, x) -> thresholds

[`init_medians`](@ref) in place.
"""
init_medians!(thresholds::AbstractArray, ordinals::AbstractArray, x::AbstractArray) =
    only(run!(operation(MEDIANS), (thresholds,), (x, thresholds, ordinals), (;), false))

"""
    $PREFIX.init_greedy(x, thresholds, ordinals, labels; seed=0) -> (; thresholds, ordinals)

Grow a random forest that separates the classes in `labels`, which are `Int32`s or `Int64`s of size
`(spatial..., B)`. The given `thresholds` and `ordinals` lend only their sizes and types. The same data and
`seed` give the same forest on any device and with any number of threads.
"""
function init_greedy(x::AbstractArray, thresholds::AbstractArray, ordinals::AbstractArray,
                     labels::AbstractArray; seed::Integer=0)
    requests = map(new_like, (; thresholds, ordinals))
    return run_named(GREEDY, requests, nothing, (x, thresholds, ordinals, labels), (; seed), false)
end

"""
    $PREFIX.init_greedy!(thresholds, ordinals, x, labels; seed=0) -> (; thresholds, ordinals)

[`init_greedy`](@ref) in place.
"""
function init_greedy!(thresholds::AbstractArray, ordinals::AbstractArray, x::AbstractArray,
                      labels::AbstractArray; seed::Integer=0)
    run!(operation(GREEDY), (thresholds, ordinals), (x, thresholds, ordinals, labels), (; seed), false)
    return (; thresholds, ordinals)
end
