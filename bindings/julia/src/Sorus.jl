"""
Julia's interface to `libsorus`: tensor operations for the CPU and NVIDIA GPUs.

Arrays are passed as they lie in memory, so their axes are the reverse of the C API's, and indices count
from 1. The operations are [`Sorus.sort`](@ref), [`Sorus.sortperm`](@ref) and those in [`Sorus.Tree`](@ref),
[`Sorus.Fern`](@ref), [`Sorus.Sparse`](@ref) and [`Sorus.Points`](@ref); [`Sorus.call`](@ref) reaches those of
any plugin. The library is opened at the first call: it is the file that the environment variable
`SORUS_LIBRARY` names, or else `libsorus.so` on the loader's path.
"""
module Sorus

import Libdl
using LinearAlgebra: Adjoint, Transpose

include("abi.jl")
include("errors.jl")
include("cache.jl")
include("library.jl")
include("devices.jl")
include("streams.jl")
include("operations.jl")
include("arrays.jl")
include("device_memory.jl")
include("device_array.jl")
include("frame.jl")
include("unsized.jl")
include("run.jl")
include("call.jl")
include("sort.jl")
include("sparse.jl")
include("points.jl")

"Random hinge forests: [`forward`](@ref Tree.forward), [`backward`](@ref Tree.backward) and their tools."
module Tree
const KIND = "tree"
const NODES = "2^D - 1"
include("hinge.jl")
end

"Random hinge ferns, which have one node for each level. The functions are those of [`Sorus.Tree`](@ref)."
module Fern
const KIND = "fern"
const NODES = "D"
include("hinge.jl")
end

# Nothing is exported, since names such as `synchronize` and `devices` would clash with CUDA.jl's.
# Julia 1.10 cannot parse `public`.
if VERSION >= v"1.11"
    eval(Expr(:public, :Tree, :Fern, :Error, :DeviceArray, :Device, :CPU, :gpu, :call, :call!, :operation,
              :operations, :plugins, :load_plugin, :device, :devices, :device_info, :memory_usage,
              :trim_memory, :free!, :synchronize, :num_threads, :set_num_threads, :version, :library_path,
              :sort, :sort!, :sortperm, :sortperm!, :Sparse, :Points))
end

end
