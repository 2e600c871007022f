# Describes Julia's arrays to the library where they lie.
#
# An array is a storage (Array, DeviceArray, CuArray) inside any number of wrappers. Only known storages
# are accepted: `pointer` and `strides` alone do not say which device can read the memory.

const ELEMENT_TYPES = [
    Bool => ABI.kDLBool,
    (T => ABI.kDLInt for T in (Int8, Int16, Int32, Int64))...,
    (T => ABI.kDLUInt for T in (UInt8, UInt16, UInt32, UInt64))...,
    (T => ABI.kDLFloat for T in (Float16, Float32, Float64))...,
    (T => ABI.kDLComplex for T in (ComplexF16, ComplexF32, ComplexF64))...,
    (isdefined(Core, :BFloat16) ? [Core.BFloat16 => ABI.kDLBfloat] : [])...,
]

"DLPack's name for an element type, or `nothing` if it has none."
dtype_of(::Type) = nothing
for (T, code) in ELEMENT_TYPES
    @eval dtype_of(::Type{$T}) = $(ABI.DLDataType(code, 8 * sizeof(T), 1))
end

function element_type(dtype::ABI.DLDataType, subject::Subject)::DataType
    for (T, _) in ELEMENT_TYPES
        dtype_of(T) === dtype && return T
    end
    refuse(:type, subject, "an element type that this Julia has", string(dtype))
end

function checked_dtype(::Type{T}, subject::Subject)::ABI.DLDataType where {T}
    dtype = dtype_of(T)
    dtype === nothing && refuse(:type, subject, "Bool, integer, float or complex elements", "$T")
    return dtype
end

# ---- What a storage defines, besides `similar` ----

const HostStorage = isdefined(Base, :Memory) ? Union{Array,Memory} : Array

is_storage(::Any) = false
is_storage(::HostStorage) = true

"The address of the first element, taken afresh for each call."
address(array::HostStorage) = Ptr{Cvoid}(pointer(array))

"The stream on which this task's work on the storage is ordered."
stream_of(::HostStorage) = default_stream(CPU)

"Free what can be freed on the storage's device, after a call ran out of memory there."
reclaim(array::AbstractArray) = reclaim(stream_of(array).device)

# ---- Wrappers ----

# The adjoint of a complex array is left out: it conjugates as it is read.
const Wrapper = Union{SubArray,Base.ReshapedArray,Base.ReinterpretArray,PermutedDimsArray,Adjoint{<:Real},
                      Transpose{<:Number}}

storage(array::Wrapper) = storage(parent(array))
storage(other::Any) = other

"The bytes from the storage's first element to the array's."
byte_offset(::AbstractArray) = 0
byte_offset(array::Wrapper) = byte_offset(parent(array))
function byte_offset(array::SubArray)
    whole, indices = parent(array), parentindices(array)
    checkbounds(whole, indices...) # a Vector may have shrunk since the view was made
    skipped = map((index, step) -> (Int(first(index)) - 1) * step, indices, strides(whole))
    return byte_offset(whole) + sum(skipped; init=0) * Base.elsize(whole)
end

"`(offset in bytes, strides)`, or `nothing` if `array` is not a strided view of a known storage."
layout(array::Any) = is_storage(array) ? (0, strides(array)) : nothing
function layout(array::Wrapper)
    is_storage(storage(array)) || return nothing
    try
        steps = strides(array)
        return byte_offset(array), steps
    catch failure
        # Whether a reshaped view has strides depends on its sizes, and Base says so only by throwing.
        failure isa Union{ArgumentError,BoundsError} || rethrow()
        return nothing
    end
end

"""
    Sorus.device(array) -> Device

The device on which a call on `array` runs.
"""
function device(array::AbstractArray)::Device
    is_storage(storage(array)) || refuse_array(array, Subject(:device, :array))
    return stream_of(storage(array)).device
end

@noinline function refuse_array(@nospecialize(array), subject::Subject)
    advice = array isa AbstractArray ? "; copy it with Array(...) first" : ""
    expected = "an Array, DeviceArray or CuArray, or a strided view of one"
    refuse(:type, subject, expected, summary(array) * advice)
end

# ---- Lending ----

const DLPACK_VERSION = ABI.DLPackVersion(ABI.DLPACK_MAJOR_VERSION, 0)

"A DLPack tensor with room for its shape and strides."
struct Loan
    tensor::ABI.SorusTensor
    shape::NTuple{ABI.SORUS_MAX_AXES,Int64}
    strides::NTuple{ABI.SORUS_MAX_AXES,Int64}
end

"Describe `array` in `loan`, last axis first. The caller keeps both alive while the library uses them."
@noinline function lend!(loan::Ptr{Loan}, array::Any, subject::Subject)::Ptr{ABI.SorusTensor}
    found = layout(array)
    found === nothing && refuse_array(array, subject)
    offset, steps = found
    axes = ndims(array)
    axes <= ABI.SORUS_MAX_AXES || refuse(:value, subject, "at most $(ABI.SORUS_MAX_AXES) axes", "$axes")
    dtype = checked_dtype(eltype(array), subject)
    memory = storage(array)
    device = stream_of(memory).device
    start = address(memory)
    start == C_NULL && !isempty(array) && refuse(:value, subject, "a live array", "one that was freed")

    shape, strides = element(field(loan, :shape)), element(field(loan, :strides))
    for axis in 1:axes
        unsafe_store!(shape, size(array, axis), axes + 1 - axis)
        unsafe_store!(strides, steps[axis], axes + 1 - axis)
    end
    view = ABI.DLTensor(start + offset, device, axes, dtype, shape, strides, 0)
    tensor = field(loan, :tensor)
    unsafe_store!(tensor, ABI.SorusTensor(DLPACK_VERSION, C_NULL, C_NULL, 0, view))
    return tensor
end

"Julia's size for a shape of the library's."
load_size(shape::Ptr{Int64}, axes::Union{Int,Val}) = reverse(ntuple(i -> unsafe_load(shape, i), axes))

"Copy between arrays of one size and element type, on any devices, ordered on `stream`."
function transfer!(destination::AbstractArray, source::AbstractArray, stream::Stream)::Nothing
    GC.@preserve destination source with_stack(NTuple{2,Loan}) do loans
        to = lend!(element(loans, 1), destination, Subject(:copyto!, :destination))
        from = lend!(element(loans, 2), source, Subject(:copyto!, :source))
        @checked sorus_copy(to::Ptr{Cvoid}, from::Ptr{Cvoid}, stream.handle::Ptr{Cvoid})
    end
end
