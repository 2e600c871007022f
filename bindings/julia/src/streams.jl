"Where a call's work is queued."
struct Stream
    device::Device
    handle::Ptr{Cvoid}
end

default_stream(device::Device) = Stream(device, C_NULL)

# Each device that was used, with a status for each of its streams that had a deferred call. A status is
# never destroyed: a kernel or a captured graph may write to it at any later time.
const Statuses = Cache{UInt,Ptr{Cvoid}}
const STATUSES = Cache{Device,Statuses}()

statuses(device::Device) = cached(_ -> Statuses(), STATUSES, device)

"Where deferred calls on `stream` leave their faults."
function status_of(stream::Stream)::Ptr{Cvoid}
    return cached(statuses(stream.device), UInt(stream.handle)) do _
        status = Ref{Ptr{Cvoid}}()
        @checked sorus_status_create(stream.device::Device, status::Ref{Ptr{Cvoid}})
        status[]
    end
end

raise_fault(status::Ptr{Cvoid})::Nothing = @checked sorus_status_poll(status::Ptr{Cvoid})

"Throw the fault of an earlier deferred call on `stream`, if one has arrived."
function raise_fault(stream::Stream)::Nothing
    status = get(snapshot(statuses(stream.device)), UInt(stream.handle), C_NULL)
    return status == C_NULL ? nothing : raise_fault(status)
end

wait_for(stream::Stream)::Nothing =
    @checked sorus_synchronize(stream.device::Device, stream.handle::Ptr{Cvoid})

"""
    Sorus.synchronize()
    Sorus.synchronize(device)

Wait for all work on `device`, or on every device that Sorus has used. If a call with `deferred=true` met a
bad index, throw its [`Sorus.Error`](@ref).
"""
function synchronize(device::Device)::Nothing
    wait_for(Stream(device, Ptr{Cvoid}(ABI.SORUS_ALL_STREAMS)))
    return foreach(raise_fault, values(snapshot(statuses(device))))
end

function synchronize()::Nothing
    for device in keys(snapshot(STATUSES))
        # A call may have been refused because the library cannot use its GPU.
        (device == CPU || device in devices()) && synchronize(device)
    end
end
