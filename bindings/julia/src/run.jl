# The two steps that every function of the package is made of: `new_outputs` and `run!`.

const MaybeArray = Union{AbstractArray,Nothing}

"Asks for a new output whose type is known from the types of the inputs, so that the result is inferred."
struct New{T,N} end

"Asks for a new output of whatever type the operation gives it."
struct NewAny end

"""
Allocate an array for each request, which is a `New`, a `NewAny` or `nothing`. The sizes are the library's,
which checks the inputs first.
"""
@inline function new_outputs(operation::Operation, requests::Tuple, inputs::Tuple, options::NamedTuple)
    like = leader(inputs)
    absent = map(Returns(nothing), requests)
    return with_frame(operation, absent, inputs, options, needs_of(requests), stream_of(like)) do frame
        call = field(frame, :call)
        with_stack(NTuple{length(requests),ABI.SorusShape}) do shapes
            @checked sorus_infer(operation.handle::Ptr{Cvoid}, call::Ptr{Cvoid}, shapes::Ptr{Cvoid})
            map_indexed(requests) do index, request
                allocate(request, like, element(shapes, index), output_subject(operation, index))
            end
        end
    end
end

allocate(::Nothing, ::AbstractArray, ::Ptr{ABI.SorusShape}, ::Subject) = nothing

function allocate(::New{T,N}, like::AbstractArray, shape::Ptr{ABI.SorusShape}, subject::Subject) where {T,N}
    axes = unsafe_load(field(shape, :ndim))
    axes == N || refuse(:internal, subject, "$N axes from the library", "$axes")
    return with_huge_pages(similar(like, T, load_size(element(field(shape, :shape)), Val(N))))
end

const HUGE_PAGE = 2 << 20
const MADV_HUGEPAGE = 14

"Julia maps each large array afresh, and faulting it in by small pages can take longer than the kernel."
with_huge_pages(array::AbstractArray) = array
function with_huge_pages(array::HostStorage)
    sizeof(array) < 2 * HUGE_PAGE && return array
    lead = -UInt(pointer(array)) % HUGE_PAGE
    bytes = (sizeof(array) - lead) ÷ HUGE_PAGE * HUGE_PAGE
    start = pointer(array) + lead
    GC.@preserve array @ccall madvise(start::Ptr{Cvoid}, bytes::Csize_t, MADV_HUGEPAGE::Cint)::Cint
    return array
end

function allocate(::NewAny, like::AbstractArray, shape::Ptr{ABI.SorusShape}, subject::Subject)
    axes = Int(unsafe_load(field(shape, :ndim)))
    axes < 0 && return nothing
    unsafe_load(field(shape, :dynamic_axis)) >= 0 && return Unsized(nothing)
    T = element_type(unsafe_load(field(shape, :dtype)), subject)
    return allocate(New{T,axes}(), like, shape, subject)
end

"Compute the `outputs` that are not `nothing`, and return them. Both tuples are in declared order."
function run!(operation::Operation, outputs::Tuple, inputs::Tuple, options::NamedTuple, deferred::Bool)
    like = leader((inputs..., outputs...))
    stream = stream_of(like)
    raise_fault(stream)
    with_frame(operation, outputs, inputs, options, needs_of(outputs), stream) do frame
        call = field(frame, :call)
        deferred && unsafe_store!(field(call, :status), status_of(stream))
        if any(map(output -> output isa Unsized, outputs))
            nursery = Nursery(operation, outputs, like, stream, field(frame, :output_loans), nothing)
            with_allocator(() -> submit(operation, call, like), call, nursery)
        else
            submit(operation, call, like)
        end
    end
    return map(output -> output isa Unsized ? output.array : output, outputs)
end

function submit(operation::Operation, call::Ptr{ABI.SorusCall}, like::AbstractArray)::Nothing
    attempt() = @checked sorus_call(operation.handle::Ptr{Cvoid}, call::Ptr{Cvoid})
    # Dropped arrays may hold the device memory that the call needs for scratch. But a failed call that
    # works in place may have changed its input, and cannot be made again.
    repeatable = !(like isa HostStorage) && !any(output -> output.in_place, operation.outputs)
    return repeatable ? retrying(attempt, like) : attempt()
end

"`new_outputs`, then `run!`."
@inline run_new(operation::Operation, requests::Tuple, inputs::Tuple, options::NamedTuple, deferred::Bool) =
    run!(operation, new_outputs(operation, requests, inputs, options), inputs, options, deferred)

# ---- Outputs by name ----

"`requests` with `nothing` for those that `needs` does not name. It folds when `needs` is a constant tuple."
@inline only_needed(requests::NamedTuple, ::Nothing, ::Symbol) = requests
@inline only_needed(requests::NamedTuple, need::Union{Symbol,AbstractString}, caller::Symbol) =
    only_needed(requests, (need,), caller)
Base.@constprop :aggressive @inline function only_needed(requests::NamedTuple{known}, needs::Any,
                                                         caller::Symbol) where {known}
    names = map(as_name, Tuple(needs))
    check_names(names, known, Subject(caller, :needs))
    return NamedTuple{known}(keep_named(known, values(requests), names))
end

@inline keep_named(::Tuple{}, ::Tuple{}, ::Tuple) = ()
@inline keep_named(known::Tuple, requests::Tuple, names::Tuple) =
    (is_among(first(known), names) ? first(requests) : nothing,
     keep_named(Base.tail(known), Base.tail(requests), names)...)

Base.@assume_effects :foldable is_among(name::Any, names::Tuple) = any(other -> other === name, names)

@inline function check_names(names::Tuple, known::Tuple, subject::Subject)::Nothing
    return foreach(name -> is_among(name, known) || refuse_name(name, known, subject), names)
end

"Compute those of `requests` that `needs` names, and return all by name."
Base.@constprop :aggressive @inline function run_named(name::Symbol, requests::NamedTuple, needs::Any,
                                                       inputs::Tuple, options::NamedTuple, deferred::Bool)
    needed = values(only_needed(requests, needs, name))
    return NamedTuple{keys(requests)}(run_new(operation(name), needed, inputs, options, deferred))
end

"The `given` outputs in the order of `known`, with `nothing` for those left out."
@inline function in_order(given::NamedTuple, ::Val{known}, caller::Symbol) where {known}
    check_names(keys(given), known, Subject(caller, :outputs))
    return values(merge(NamedTuple{known}(map(Returns(nothing), known)), given))
end
