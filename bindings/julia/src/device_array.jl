"""
    Sorus.DeviceArray(array; device=Sorus.gpu())
    Sorus.DeviceArray{T}(undef, dims...; device=Sorus.gpu())

An array in the library's own memory, for using a GPU without CUDA.jl. Calls on DeviceArrays run on their
device and return DeviceArrays. With `device=Sorus.CPU`, the same program runs where there is no GPU.

`Array(d)` brings one back. `copyto!`, `copy`, `similar`, `view`, `reshape` and `'` work; indexing and
arithmetic do not. Every task's work on them goes on the device's default stream, in the order of the calls.

Memory is freed by the garbage collector, which Sorus starts as the device fills, or at once by
[`Sorus.free!`](@ref).

```julia
d = Sorus.DeviceArray(rand(Float32, 3, 4); device=last(Sorus.devices()))
Array(view(d, :, 2:3))
```
"""
struct DeviceArray{T,N} <: DenseArray{T,N}
    allocation::Allocation
    dims::Dims{N}

    function DeviceArray{T,N}(::UndefInitializer, dims::Dims{N}, stream::Stream) where {T,N}
        dtype = checked_dtype(T, Subject(:DeviceArray, :eltype))
        return new{T,N}(Allocation(dtype, collect(Int64, dims), stream), dims)
    end
end

DeviceArray{T}(::UndefInitializer, dims::NTuple{N,Integer}; device::Device=gpu()) where {T,N} =
    DeviceArray{T,N}(undef, Dims{N}(dims), default_stream(device))
DeviceArray{T}(::UndefInitializer, dims::Integer...; device::Device=gpu()) where {T} =
    DeviceArray{T}(undef, dims; device)
DeviceArray(array::AbstractArray{T}; device::Device=gpu()) where {T} =
    copy_array!(DeviceArray{T}(undef, size(array); device), array)

is_storage(::DeviceArray) = true
address(array::DeviceArray) = address(array.allocation)
stream_of(array::DeviceArray) = default_stream(array.allocation.device)

"""
    Sorus.free!(array::DeviceArray)

Free the array's memory now, without waiting for the collector. Work that is already queued is not
disturbed. A later use of the array, or of a view of it, is an error. No other task may be using it.
"""
free!(array::DeviceArray)::Nothing = release!(array.allocation)

Base.size(array::DeviceArray) = array.dims
Base.elsize(::Type{<:DeviceArray{T}}) where {T} = sizeof(T)
Base.IndexStyle(::Type{<:DeviceArray}) = IndexLinear()
Base.similar(array::DeviceArray, ::Type{T}, dims::Dims) where {T} =
    DeviceArray{T}(undef, dims; device=device(array))

# The default would copy the pointer, and leave the copy with memory that the original frees.
Base.deepcopy_internal(array::DeviceArray, seen::IdDict) = get!(() -> copy(array), seen, array)::typeof(array)

no_indexing() = throw(Error(:type, "a DeviceArray has no indexing or arithmetic; use Array(...) first"))
Base.getindex(::DeviceArray, ::Int) = no_indexing()
Base.setindex!(::DeviceArray, ::Any, ::Int) = no_indexing()

# ---- Copies ----

const DeviceSlice = Union{DeviceArray,SubArray{<:Any,<:Any,<:DeviceArray}}
const OnDevice = Union{DeviceSlice,Base.ReshapedArray{<:Any,<:Any,<:DeviceArray},Adjoint{<:Any,<:DeviceArray},
                       Transpose{<:Any,<:DeviceArray}}

function copy_array!(destination::AbstractArray{T}, source::AbstractArray) where {T}
    if size(destination) != size(source)
        refuse(:value, Subject(:copyto!, :source), "size $(size(destination))", "$(size(source))")
    end
    readable = if eltype(source) !== T || layout(source) === nothing
        convert(Array{T}, source isa OnDevice ? Array(source) : source)
    elseif storage(source) === storage(destination)
        copy_array!(similar(storage(source), T, size(source)), source) # the two may overlap
    else
        source
    end
    to, from = stream_of(storage(destination)), stream_of(storage(readable))
    stream = from.device == CPU ? to : from
    # The copy is ordered on one stream only, so the destination's must be idle before and may go on after.
    crosses_streams = to.device != CPU && to != stream
    crosses_streams && wait_for(to)
    transfer!(destination, readable, stream)
    crosses_streams && wait_for(stream)
    raise_fault(stream)
    return destination
end

Base.copyto!(destination::DeviceSlice, source::Union{Array,Wrapper,OnDevice}) =
    copy_array!(destination, source)
Base.copyto!(destination::Array, source::OnDevice) = copy_array!(destination, source)

Base.Array(array::OnDevice) = copy_array!(Array{eltype(array)}(undef, size(array)), array)
Base.collect(array::OnDevice) = Array(array)

Base.show(io::IO, ::MIME"text/plain", array::OnDevice) = print(io, summary(array), " on ", device(array))
Base.show(io::IO, array::DeviceSlice) = show(io, MIME("text/plain"), array)
