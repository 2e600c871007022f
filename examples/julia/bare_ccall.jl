# Evaluates one hinge tree through the C API, with no package.
#
#   julia examples/julia/bare_ccall.jl path/to/libsorus.so

using Libdl: dlopen, dlsym

"DLPack's DLManagedTensorVersioned, with its inner structs written out."
Base.@kwdef struct Tensor
    version::NTuple{2,UInt32} = (1, 0)
    manager_ctx::Ptr{Cvoid} = C_NULL
    deleter::Ptr{Cvoid} = C_NULL
    flags::UInt64 = 0
    data::Ptr{Cvoid}
    device::NTuple{2,Int32} = (1, 0) # the CPU
    ndim::Int32
    type_code::UInt8 # 0 for integers, 2 for floats
    bits::UInt8
    lanes::UInt16 = 1
    shape::Ptr{Int64}
    strides::Ptr{Int64} = C_NULL # compact
    byte_offset::UInt64 = 0
end

"SorusCall"
Base.@kwdef struct Call
    size::Csize_t = sizeof(Call)
    inputs::Ptr{Ptr{Tensor}}
    outputs::Ptr{Ptr{Tensor}}
    options::Ptr{Cvoid} = C_NULL
    input_count::Int32
    output_count::Int32
    options_given::UInt32 = 0
    needs::UInt32 = 0
    flags::UInt32 = 3 # SORUS_ONE_BASED | SORUS_REVERSED_AXES
    stream::Ptr{Cvoid} = C_NULL
    status::Ptr{Cvoid} = C_NULL
    allocator::Ptr{Cvoid} = C_NULL
end

function forward(path::String)::Matrix{Float32}
    library = dlopen(abspath(path))
    record = zeros(UInt8, 1024) # a SorusError, whose message starts after 40 bytes
    check(code) = code == 0 || error(GC.@preserve record unsafe_string(pointer(record, 41)))

    check(@ccall $(dlsym(library, :sorus_check_abi))(1::Int32, 0::Int32, record::Ptr{UInt8})::Cint)
    operation = Ref{Ptr{Cvoid}}()
    check(@ccall $(dlsym(library, :sorus_find))("tree.forward"::Cstring, operation::Ref{Ptr{Cvoid}},
                                                record::Ptr{UInt8})::Cint)

    x = Float32[3 2; 0.5 3] # a column for each sample
    thresholds, ordinals, weights = Float32[1; 0; 2;;], [1; 2; 2;;], Float32[10; 20; 30; 40;;]
    y = zeros(Float32, 1, 2)

    # Column-major data is row-major data with its axes reversed.
    arrays = Matrix[x, thresholds, ordinals, weights, y]
    shapes = [reverse(collect(size(array))) for array in arrays]
    tensors = [Tensor(data=pointer(array), ndim=2, type_code=eltype(array) <: Integer ? 0 : 2,
                      bits=8 * sizeof(eltype(array)), shape=pointer(shape))
               for (array, shape) in zip(arrays, shapes)]
    pointers = [pointer(tensors, index) for index in eachindex(tensors)]
    GC.@preserve arrays shapes tensors pointers begin
        call = Call(inputs=pointer(pointers), input_count=4, outputs=pointer(pointers, 5), output_count=1)
        check(@ccall $(dlsym(library, :sorus_call))(operation[]::Ptr{Cvoid}, call::Ref{Call},
                                                    record::Ptr{UInt8})::Cint)
    end
    return y
end

if abspath(PROGRAM_FILE) == @__FILE__
    length(ARGS) == 1 || (println(stderr, "usage: julia bare_ccall.jl path/to/libsorus.so"); exit(2))
    println(forward(ARGS[1]))
end
