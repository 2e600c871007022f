"Makes `CuArray` a storage of Sorus: calls run on the task's stream, and their new outputs are `CuArray`s."
module SorusCUDAExt

import CUDA
import Sorus
using CUDA: CuArray

Sorus.is_storage(::CuArray) = true

# `pointer` waits for any other stream that last used the memory, and makes the task's stream its owner.
Sorus.address(array::CuArray) = Ptr{Cvoid}(UInt(pointer(array)))

function Sorus.stream_of(array::CuArray)::Sorus.Stream
    current = CUDA.deviceid(CUDA.device())
    # Unified and pinned memory can be used from any device.
    home = CUDA.is_device(array) ? CUDA.deviceid(CUDA.device(array)) : current
    if home != current
        throw(Sorus.Error(:device, "a CuArray is on GPU $home, but this task uses GPU $current; " *
                                   "call CUDA.device!($home) first"))
    end
    return Sorus.Stream(Sorus.gpu(current), Ptr{Cvoid}(CUDA.stream().handle))
end

# Scratch comes from the library's pool, which cannot draw on what CUDA.jl's pool keeps.
function Sorus.reclaim(array::CuArray)::Nothing
    Sorus.reclaim(Sorus.device(array))
    CUDA.reclaim()
    return nothing
end

end
