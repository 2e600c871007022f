# The collector sees a DeviceArray as a few bytes, and would let dropped ones fill the device. So their
# bytes are counted here, and a collection is started whenever they have grown by a share of the device.

const ALLOWANCE_DIVISOR = 16

"The bytes of one device's DeviceArrays. Finalizers update it, so it takes no lock."
mutable struct Ledger
    const allowance::Int
    @atomic live::Int
    @atomic after_quick::Int # the least that `live` has been since the last collection
    @atomic after_full::Int  # and since the last full one
end

const LEDGERS = Cache{Device,Ledger}()

Ledger(device::Device) = Ledger(device_info(device).memory_bytes ÷ ALLOWANCE_DIVISOR, 0, 0, 0)
ledger_of(device::Device) = cached(Ledger, LEDGERS, device)

function credit!(ledger::Ledger, bytes::Int)::Nothing
    live = @atomic ledger.live -= bytes
    @atomic ledger.after_quick min live
    @atomic ledger.after_full min live
    return nothing
end

function collect_if_due!(ledger::Ledger)::Nothing
    ledger.live - ledger.after_quick > ledger.allowance || return nothing
    GC.gc(false)
    # Arrays that were in use during an earlier collection are old, and only a full one frees those.
    if ledger.live - ledger.after_full > ledger.allowance
        GC.gc(true)
        @atomic ledger.after_full = ledger.live
    end
    @atomic ledger.after_quick = ledger.live
    return nothing
end

function reclaim(device::Device)::Nothing
    GC.gc(true)
    return trim_memory(device)
end

"Call `attempt`. If memory runs out, reclaim that of `holder`, an array or a device, and call it once more."
@inline function retrying(attempt::F, holder::Union{AbstractArray,Device}) where {F}
    try
        return attempt()
    catch failure
        failure isa Error && failure.code === :memory || rethrow()
    end
    reclaim(holder)
    return attempt()
end

"Memory of the library's, freed when this object is finalized."
mutable struct Allocation
    @atomic tensor::Ptr{ABI.SorusTensor}
    const device::Device
    const bytes::Int
end

function Allocation(dtype::ABI.DLDataType, dims::Vector{Int64}, stream::Stream)
    ledger = ledger_of(stream.device)
    collect_if_due!(ledger)
    shape, tensor = reverse(dims), Ref{Ptr{ABI.SorusTensor}}()
    GC.@preserve shape retrying(stream.device) do
        prototype = ABI.DLTensor(C_NULL, stream.device, length(shape), dtype, pointer(shape), C_NULL, 0)
        @checked sorus_tensor_create(prototype::Ref{ABI.DLTensor}, stream.handle::Ptr{Cvoid},
                                     tensor::Ref{Ptr{ABI.SorusTensor}})
    end
    allocation = Allocation(tensor[], stream.device, prod(dims) * (dtype.bits ÷ 8))
    @atomic ledger.live += allocation.bytes
    return finalizer(release!, allocation)
end

# The library's deleters may run on any thread, with work still queued.
function release!(allocation::Allocation)::Nothing
    tensor = @atomicswap allocation.tensor = Ptr{ABI.SorusTensor}(C_NULL)
    tensor == C_NULL && return nothing
    deleter = unsafe_load(field(tensor, :deleter))
    @ccall $deleter(tensor::Ptr{Cvoid})::Cvoid
    return credit!(ledger_of(allocation.device), allocation.bytes)
end

"NULL once the memory is freed, and in a copy that `deserialize` made."
function address(allocation::Allocation)::Ptr{Cvoid}
    tensor = allocation.tensor
    return tensor == C_NULL ? C_NULL : unsafe_load(tensor).dl_tensor.data
end
