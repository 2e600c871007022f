"All that a call with `I` inputs, `O` outputs and `K` given options hands to the library."
struct Frame{I,O,K}
    input_loans::NTuple{I,Loan}
    output_loans::NTuple{O,Loan}
    inputs::NTuple{I,Ptr{ABI.SorusTensor}}
    outputs::NTuple{O,Ptr{ABI.SorusTensor}}
    options::NTuple{ABI.SORUS_MAX_ARGUMENTS,ABI.SorusValue}
    option_lists::NTuple{K,NTuple{ABI.SORUS_MAX_AXES,Int64}}
    call::ABI.SorusCall
end

"`map(f, 1:length(items), items)`, unrolled so that it is type-stable."
@inline map_indexed(f::F, items::Tuple) where {F} = map(f, ntuple(identity, Val(length(items))), items)

bit(index::Int) = UInt32(1) << (index - 1)
all_bits(bits::Tuple{Vararg{UInt32}}) = reduce(|, bits; init=UInt32(0))

"The value of `SorusCall.needs` that asks for the outputs that are not `nothing`."
@inline function needs_of(outputs::Tuple)::UInt32
    needs = all_bits(map_indexed((index, output) -> output === nothing ? UInt32(0) : bit(index), outputs))
    return needs == 0 ? ABI.SORUS_NEEDS_NOTHING : needs
end

"The storage of the first array among `arguments`: it decides the stream, and the kind of the new outputs."
leader(arguments::Tuple) =
    is_storage(storage(first(arguments))) ? storage(first(arguments)) : leader(Base.tail(arguments))
leader(::Tuple{}) = NO_ARRAY
const NO_ARRAY = UInt8[]

# ---- Arrays ----

@inline function lend_all!(tensors::Ptr, loans::Ptr, arrays::Tuple, operation::Operation, side::Symbol,
                           stream::Stream)::Nothing
    declared = getfield(operation, side)::Vector{Argument}
    if length(arrays) > length(declared)
        refuse(:type, Subject(operation.name, side), "at most $(length(declared))", "$(length(arrays))")
    end
    map_indexed(arrays) do index, array
        subject = Subject(operation.name, declared[index].name)
        unsafe_store!(element(tensors, index), lend_on!(element(loans, index), array, subject, stream))
    end
    return nothing
end

lend_on!(::Ptr{Loan}, ::Nothing, ::Subject, ::Stream) = Ptr{ABI.SorusTensor}(C_NULL)
function lend_on!(loan::Ptr{Loan}, array::Any, subject::Subject, stream::Stream)::Ptr{ABI.SorusTensor}
    tensor = lend!(loan, array, subject)
    own = stream_of(storage(array))
    # The library refuses mixed devices, but cannot see that two arrays are ordered on different streams.
    if own.device == stream.device && own.handle != stream.handle
        refuse(:value, subject, "only DeviceArrays or only CuArrays in one call", "both")
    end
    return tensor
end

# ---- Options ----

"Store the options, and return the value of `SorusCall.options_given`."
@inline function set_options!(frame::Ptr{<:Frame}, operation::Operation, options::NamedTuple)::UInt32
    given = map_indexed(values(options)) do position, value
        list = element(element(field(frame, :option_lists), position))
        set_option!(element(field(frame, :options)), list, operation, keys(options)[position], value)
    end
    return all_bits(given)
end

function set_option!(stored::Ptr{ABI.SorusValue}, list::Ptr{Int64}, operation::Operation, name::Symbol,
                     value::Any)::UInt32
    index = findfirst(option -> option.name === name, operation.options)
    index === nothing && refuse_name(name, names_of(operation.options), Subject(operation.name, :options))
    unsafe_store!(stored, encode(operation.options[index], value, list, Subject(operation.name, name)), index)
    return bit(index)
end

as_name(text::AbstractString) = '\0' in text ? text : Symbol(text)
as_name(other::Any) = other

@noinline function refuse_name(@nospecialize(name), known::Union{Vector{Symbol},Tuple}, subject::Subject)
    refuse(:value, subject, isempty(known) ? "none" : join(map(repr, known), ", ", " or "), repr(name))
end

is_int64(value::Any) = value isa Integer && !(value isa Bool) && typemin(Int64) <= value <= typemax(Int64)

function encode(option::Option, value::Any, list::Ptr{Int64}, subject::Subject)::ABI.SorusValue
    wrong(expected) = refuse(:type, subject, expected, repr(value; context=:limit => true))
    if option.kind == ABI.SORUS_OPTION_BOOL
        return value isa Bool ? ABI.SorusValue(value, 0, C_NULL) : wrong("true or false")
    elseif option.kind == ABI.SORUS_OPTION_INT
        return is_int64(value) ? ABI.SorusValue(value, 0, C_NULL) : wrong("an integer that fits Int64")
    elseif option.kind == ABI.SORUS_OPTION_REAL
        return value isa Real ? ABI.SorusValue(0, value, C_NULL) : wrong("a real number")
    elseif option.kind == ABI.SORUS_OPTION_CHOICE
        index = findfirst(choice -> choice === as_name(value), option.choices)
        index === nothing && refuse_name(value, option.choices, subject)
        return ABI.SorusValue(index - 1, 0, C_NULL)
    end
    value isa Union{Tuple,AbstractVector} || wrong("a tuple or vector of integers")
    count = length(value)
    count <= ABI.SORUS_MAX_AXES || refuse(:value, subject, "at most $(ABI.SORUS_MAX_AXES) entries", "$count")
    for (index, entry) in enumerate(value)
        is_int64(entry) ? unsafe_store!(list, entry, index) : wrong("integers that fit Int64")
    end
    return ABI.SorusValue(count, 0, list)
end

# ---- The whole ----

"""
Call `body` with a frame that holds these arguments, and keep them alive meanwhile. The call in it waits
and has no allocator, until `body` says otherwise.
"""
@inline function with_frame(body::F, operation::Operation, outputs::Tuple, inputs::Tuple, options::NamedTuple,
                            needs::UInt32, stream::Stream) where {F}
    GC.@preserve outputs inputs with_stack(Frame{length(inputs),length(outputs),length(options)}) do frame
        lend_all!(field(frame, :inputs), field(frame, :input_loans), inputs, operation, :inputs, stream)
        lend_all!(field(frame, :outputs), field(frame, :output_loans), outputs, operation, :outputs, stream)
        call = ABI.SorusCall(sizeof(ABI.SorusCall), field(frame, :inputs), field(frame, :outputs),
                             field(frame, :options), length(inputs), length(outputs),
                             set_options!(frame, operation, options), needs,
                             ABI.SORUS_ONE_BASED | ABI.SORUS_REVERSED_AXES, stream.handle, C_NULL, C_NULL)
        unsafe_store!(field(frame, :call), call)
        body(frame)
    end
end
