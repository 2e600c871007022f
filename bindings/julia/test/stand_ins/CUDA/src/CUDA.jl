"""
The few names of CUDA.jl that the extension uses, for where it is not installed. As there, each task has its
own device and stream, a device pointer is no `Ptr`, and taking one hands the array to the task's stream.
The test supplies the memory and the streams.
"""
module CUDA

"`(; allocate, create_stream, wait)`. `allocate(bytes)` gives an object that owns memory, and its address."
const BACKEND = Ref{NamedTuple}()

struct DeviceMemory end

struct CuDevice
    id::Int
end

deviceid(device::CuDevice) = device.id
device() = CuDevice(get(task_local_storage(), :device, 0))
device!(body::Function, id::Int) = task_local_storage(body, :device, id)

struct CUstream_st end
struct CuStream
    handle::Ptr{CUstream_st}
end

stream()::CuStream = get!(() -> CuStream(BACKEND[].create_stream()), task_local_storage(), :stream)

const RECLAIMS = Ref(0)
reclaim() = RECLAIMS[] += 1

struct CuPtr{T}
    address::UInt
end
Base.UInt(pointer::CuPtr) = pointer.address

mutable struct CuArray{T,N,M} <: DenseArray{T,N}
    const memory::Any
    const address::UInt
    const dims::Dims{N}
    const device::CuDevice
    owner::CuStream
end

CuArray{T,N,M}(::UndefInitializer, dims::Dims{N}) where {T,N,M} =
    CuArray{T,N,M}(BACKEND[].allocate(prod(dims) * sizeof(T))..., dims, device(), stream())

device(array::CuArray) = array.device
is_device(::CuArray) = true

Base.size(array::CuArray) = array.dims
Base.elsize(::Type{<:CuArray{T}}) where {T} = sizeof(T)
Base.similar(::CuArray{<:Any,<:Any,M}, ::Type{T}, dims::Dims{N}) where {T,N,M} = CuArray{T,N,M}(undef, dims)

function Base.pointer(array::CuArray{T}) where {T}
    array.owner == stream() || BACKEND[].wait(array.owner.handle)
    array.owner = stream()
    return CuPtr{T}(array.address)
end

end
