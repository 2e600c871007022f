"""
    Sorus.Device

[`Sorus.CPU`](@ref), or a GPU from [`Sorus.gpu`](@ref) or [`Sorus.devices`](@ref).
"""
const Device = ABI.DLDevice

"The host, as a [`Sorus.Device`](@ref)."
const CPU = Device(ABI.kDLCPU, 0)

"""
    Sorus.gpu(id=0) -> Device

The GPU that CUDA numbers `id`, from 0.
"""
gpu(id::Integer=0)::Device = Device(ABI.kDLCUDA, clamp(id, Int32))

Base.show(io::IO, device::Device) = print(io, device == CPU ? "Sorus.CPU" : "Sorus.gpu($(device.device_id))")

# The default hash of a struct calls into the runtime, and this one is on the path of every call.
Base.hash(device::Device, seed::UInt) = hash(Int64(device.device_type) << 32 + device.device_id, seed)

"""
    Sorus.devices() -> Vector{Device}

The CPU, and then each usable GPU. If a GPU is missing, `Sorus.device_info(Sorus.gpu())` throws the reason.
"""
function devices()::Vector{Device}
    count = Ref{Int32}(0)
    @libsorus sorus_device_count(ABI.kDLCUDA::Int32, count::Ref{Int32}, C_NULL::Ptr{Cvoid})::Cint
    return pushfirst!(map(gpu, 0:count[]-1), CPU)
end

"""
    Sorus.device_info(device) -> (; name, memory_bytes, processors, compute_capability)

`processors` counts multiprocessors or usable cores. `compute_capability` is 90 for 9.0, and 0 for the CPU.
"""
function device_info(device::Device)
    found = Ref{Ptr{ABI.SorusDeviceInfo}}()
    @checked sorus_device_info(device::Device, found::Ref{Ptr{ABI.SorusDeviceInfo}})
    info = found[]
    return (name=unsafe_string(element(field(info, :name))),
            memory_bytes=unsafe_load(field(info, :memory_bytes)),
            processors=Int(unsafe_load(field(info, :processors))),
            compute_capability=Int(unsafe_load(field(info, :compute_capability))))
end

"""
    Sorus.memory_usage(device) -> (; used, reserved)

The bytes of the library's own memory that are in use, and those plus what it keeps for reuse.
"""
function memory_usage(device::Device)
    used, reserved = Ref{Int64}(), Ref{Int64}()
    @checked sorus_memory_usage(device::Device, used::Ref{Int64}, reserved::Ref{Int64})
    return (used=used[], reserved=reserved[])
end

"""
    Sorus.trim_memory(device)

Wait for `device`, and give back the memory that the library keeps there for reuse.
"""
trim_memory(device::Device)::Nothing = @checked sorus_memory_trim(device::Device)
