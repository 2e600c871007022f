# The sparse gradients of `Sorus.Tree` and `Sorus.Fern`.

using ..Sorus: NewAny, as_name, check_names
using ..Sorus.Sparse: Coo

const SPARSE_BACKWARD = Symbol(KIND, ".sparse_backward")
const MAY_BE_SPARSE = (:x, :thresholds, :weights)

sparse_names(all::Bool) = all ? MAY_BE_SPARSE : ()
sparse_names(name::Union{Symbol,AbstractString}) = sparse_names((name,))
function sparse_names(given::Any)::Tuple
    names = map(as_name, Tuple(given))
    check_names(names, MAY_BE_SPARSE, Subject(BACKWARD, :sparse))
    return names
end

"`backward`, from its requests for dense gradients. The outputs are five gradients and then three of indices."
function sparse_backward(requests::NamedTuple, inputs::Tuple, sparse::Any, deterministic::Bool,
                         deferred::Bool)::NamedTuple
    names = sparse_names(sparse)
    is_sparse = map(name -> name in names && requests[name] !== nothing, MAY_BE_SPARSE)
    indices = map(each -> each ? NewAny() : nothing, is_sparse)
    gradients = map((each, dense) -> each ? NewAny() : dense, is_sparse, values(requests[MAY_BE_SPARSE]))
    layer = map(name -> get(requests, name, nothing), (:linear, :bias))
    options = (; deterministic, dense_x=!is_sparse[1], dense_thresholds=!is_sparse[2],
               dense_weights=!is_sparse[3])
    outputs = (gradients..., layer..., indices...)
    results = run_new(operation(SPARSE_BACKWARD), outputs, inputs, options, deferred)
    x, thresholds, _, weights = inputs
    walked = map(results[1:3], results[6:8], (x, thresholds, weights)) do entries, cells, argument
        cells === nothing ? entries : Coo(cells, entries, size(argument); coalesced=true)
    end
    return NamedTuple{keys(requests)}((walked..., results[4:length(requests)]...))
end
