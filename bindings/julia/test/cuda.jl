import CUDA
using CUDA: CuArray

const IS_STAND_IN = isdefined(CUDA, :BACKEND)

@test Base.get_extension(Sorus, :SorusCUDAExt) isa Module

"Give the stand-in the library's memory and streams on `device`. The CPU's streams are just numbers."
function back_stand_in(device::Sorus.Device)
    function allocate(bytes::Int)
        memory = DeviceArray{UInt8,1}(undef, (bytes,), Sorus.Stream(device, CUDA.stream().handle))
        return memory, UInt(Sorus.address(memory))
    end
    numbers = Threads.Atomic{Int}(16)
    function create_stream()
        handle = Ref{Ptr{Cvoid}}()
        code = ccall(Sorus.Libdl.dlsym(Sorus.library(), :sorus_stream_create), Cint,
                     (Sorus.Device, Ref{Ptr{Cvoid}}, Ptr{Cvoid}), device, handle, C_NULL)
        code == 0 || error("sorus_stream_create returned $code")
        return device == CPU ? Ptr{Cvoid}(Threads.atomic_add!(numbers, 16)) : handle[]
    end
    delete!(task_local_storage(), :stream)
    CUDA.BACKEND[] = (; allocate, create_stream, wait=handle -> Sorus.wait_for(Sorus.Stream(device, handle)))
end

"A memory type for the stand-in whose calls run on the CPU, so that most of the extension is tested anywhere."
struct Emulated end
Sorus.stream_of(array::CuArray{<:Any,<:Any,Emulated}) =
    Sorus.Stream(CPU, invoke(Sorus.stream_of, Tuple{CuArray}, array).handle)

cu_array(array::Array{T,N}, Memory::Type) where {T,N} =
    Sorus.copy_array!(CuArray{T,N,Memory}(undef, size(array)), array)
on_host(array::AbstractArray) = Sorus.copy_array!(Array{eltype(array)}(undef, size(array)), array)

function test_cu_arrays(device::Sorus.Device, Memory::Type)
    move(array) = cu_array(array, Memory)
    inputs, grad = random_problem(Fern)
    expected = oracle(Fern, inputs, grad)
    x, parameters... = map(move, inputs)

    y = Fern.forward(x, parameters...)
    @test y isa CuArray{Float32,2} && Sorus.device(y) == device
    @test matches(on_host(y), expected.y)
    @test matches(map(on_host, Fern.backward(x, parameters..., move(grad))), expected)
    @test matches(on_host(Fern.forward(view(x, :, 7:-2:1), parameters...)), expected.y[:, 7:-2:1])
    @test Array(DeviceArray(x; device)) == inputs[1]
    @test_refused Fern.forward(DeviceArray(x; device), parameters...) :value "only CuArrays"

    # Another task has another stream, and so its own record of deferred faults.
    mine = Sorus.stream_of(x)
    @test mine.handle == Ptr{Cvoid}(CUDA.stream().handle) != C_NULL
    bad = move(zero(inputs[3]))
    theirs, result = fetch(Threads.@spawn begin
        good = Fern.forward(x, parameters...; deferred=true)
        Fern.forward(x, parameters[1], bad, parameters[3]; deferred=true)
        Sorus.wait_for(Sorus.stream_of(x))
        Sorus.stream_of(x), good
    end)
    @test theirs.handle != mine.handle
    @test matches(on_host(result), expected.y)
    @test matches(on_host(Fern.forward(x, parameters...)), expected.y)
    @test_refused Sorus.synchronize() :index "ordinals"
end

@testset "CuArrays on the GPU" begin
    if requires_gpu() && (IS_STAND_IN || requires(CUDA.functional(), "CUDA.jl cannot use the GPU"))
        IS_STAND_IN && back_stand_in(Sorus.gpu())
        test_cu_arrays(Sorus.gpu(), CUDA.DeviceMemory)
    end
end

IS_STAND_IN && @testset "CuArrays emulated on the CPU" begin
    back_stand_in(CPU)
    test_cu_arrays(CPU, Emulated)

    plain = CuArray{Float32,1,CUDA.DeviceMemory}(undef, (3,))
    @test Sorus.device(plain) == Sorus.gpu(0)
    @test_refused CUDA.device!(() -> Sorus.device(plain), 1) :device "CUDA.device!(0)"

    if requires_build()
        load_probe()
        x = cu_array([1.0, -2.0, 3.0], Emulated)
        (; values) = Sorus.call("probe.positive", x)
        @test values isa CuArray && on_host(values) == [1, 3]

        before = CUDA.RECLAIMS[]
        @test_refused Sorus.call("probe.throw", x; what=:memory) :memory
        @test CUDA.RECLAIMS[] == before + 1
    end
end
