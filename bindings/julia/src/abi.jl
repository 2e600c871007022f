"The structs and constants of sorus.h and dlpack.h, under their C names. A test compares each with C's."
module ABI

const SORUS_ABI_MAJOR = 1
const SORUS_ABI_MINOR = 0
const SORUS_MAX_AXES = 32
const SORUS_MAX_ARGUMENTS = 16
const SORUS_POSITION_AXES = 4

const SORUS_OK = 0
const SORUS_ERROR_VALUE = 1
const SORUS_ERROR_TYPE = 2
const SORUS_ERROR_INDEX = 3
const SORUS_ERROR_MEMORY = 4
const SORUS_ERROR_DEVICE = 5
const SORUS_ERROR_PLUGIN = 6
const SORUS_ERROR_INTERNAL = 7
const SORUS_ERROR_STRUCTURE = 8

const SORUS_OPTIONAL = 1

const SORUS_OPTION_BOOL = 0
const SORUS_OPTION_INT = 1
const SORUS_OPTION_REAL = 2
const SORUS_OPTION_CHOICE = 3
const SORUS_OPTION_INTS = 4

const SORUS_ONE_BASED = 1
const SORUS_REVERSED_AXES = 2
const SORUS_NEEDS_NOTHING = 0x80000000
const SORUS_ALL_STREAMS = -1

const DLPACK_MAJOR_VERSION = 1
const kDLCPU = 1
const kDLCUDA = 2
const kDLInt = 0
const kDLUInt = 1
const kDLFloat = 2
const kDLBfloat = 4
const kDLComplex = 5
const kDLBool = 6

struct DLPackVersion
    major::UInt32
    minor::UInt32
end

struct DLDevice
    device_type::Int32
    device_id::Int32
end

struct DLDataType
    code::UInt8
    bits::UInt8
    lanes::UInt16
end

struct DLTensor
    data::Ptr{Cvoid}
    device::DLDevice
    ndim::Int32
    dtype::DLDataType
    shape::Ptr{Int64}
    strides::Ptr{Int64}
    byte_offset::UInt64
end

struct SorusTensor
    version::DLPackVersion
    manager_ctx::Ptr{Cvoid}
    deleter::Ptr{Cvoid}
    flags::UInt64
    dl_tensor::DLTensor
end

struct SorusError
    code::Int32
    position_axes::Int32
    position::NTuple{SORUS_POSITION_AXES,Int64}
    message::NTuple{984,UInt8}
end

struct SorusArgument
    name::Cstring
    flags::UInt32
    in_place::UInt32
end

struct SorusValue
    integer::Int64
    real::Float64
    list::Ptr{Int64}
end

struct SorusOption
    name::Cstring
    kind::Int32
    choice_count::Int32
    choices::Ptr{Cstring}
    default_value::SorusValue
end

struct SorusOperation
    size::Csize_t
    name::Cstring
    summary::Cstring
    inputs::Ptr{SorusArgument}
    outputs::Ptr{SorusArgument}
    options::Ptr{SorusOption}
    device_types::Ptr{Int32}
    input_count::Int32
    output_count::Int32
    option_count::Int32
    device_count::Int32
    flags::UInt32
    implementation::Ptr{Cvoid}
end

struct SorusPluginInfo
    size::Csize_t
    name::Cstring
    path::Cstring
    failure::Cstring
end

struct SorusAllocator
    size::Csize_t
    context::Ptr{Cvoid}
    output::Ptr{Cvoid}
    scratch::Ptr{Cvoid}
    release::Ptr{Cvoid}
end

struct SorusCall
    size::Csize_t
    inputs::Ptr{Ptr{SorusTensor}}
    outputs::Ptr{Ptr{SorusTensor}}
    options::Ptr{SorusValue}
    input_count::Int32
    output_count::Int32
    options_given::UInt32
    needs::UInt32
    flags::UInt32
    stream::Ptr{Cvoid}
    status::Ptr{Cvoid}
    allocator::Ptr{SorusAllocator}
end

struct SorusShape
    dtype::DLDataType
    ndim::Int32
    dynamic_axis::Int32
    shape::NTuple{SORUS_MAX_AXES,Int64}
end

struct SorusDeviceInfo
    size::Csize_t
    name::NTuple{256,UInt8}
    memory_bytes::Int64
    processors::Int32
    compute_capability::Int32
    shared_memory_bytes::Int32
end

end

# Large structs are read and written through pointers to their parts, never loaded whole.

"`&p->name`"
@inline field(p::Ptr, name::Symbol) = field(p, Val(name))

# Generated, because the compiler leaves `fieldoffset` to run time.
@generated field(p::Ptr{T}, ::Val{name}) where {T,name} =
    :(Ptr{$(fieldtype(T, name))}(p + $(fieldoffset(T, Base.fieldindex(T, name)))))

"`&(*p)[index - 1]`"
element(p::Ptr{T}, index::Integer=1) where {T<:NTuple} = Ptr{eltype(T)}(p) + (index - 1) * sizeof(eltype(T))

load_each(p::Ptr, count::Integer) = [unsafe_load(p, i) for i in 1:count]

"""
    with_stack(body, T)

Call `body` with a pointer to an uninitialised `T`. The `Ref` does not escape, so the compiler keeps it on
the task's stack: nothing is allocated, and nothing is shared between tasks. It may clear the memory
first, so keep `T` small.
"""
@inline function with_stack(body::F, ::Type{T}) where {F,T}
    memory = Ref{T}()
    return GC.@preserve memory body(Ptr{T}(pointer_from_objref(memory)))
end
