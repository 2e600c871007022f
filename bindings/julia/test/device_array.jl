each_device("round trips") do device
    for array in (rand(Float16, 3, 4), rand(Bool, 5), rand(ComplexF64, 2, 1, 3), fill(UInt8(7)),
                  zeros(Int32, 0, 3))
        moved = @inferred DeviceArray(array; device)
        @test moved isa DeviceArray{eltype(array),ndims(array)} && Sorus.device(moved) == device
        @test Array(moved)::typeof(array) == array
    end
    @test Array(DeviceArray(1:5; device)) == 1:5
    @test Array(DeviceArray([true, false] .& true; device)) == [true, false]
    @test Array(DeviceArray(DeviceArray([1, 2]; device); device=CPU)) == [1, 2]
end

each_device("copies and views") do device
    array = rand(Float32, 4, 6)
    moved = DeviceArray(array; device)
    @test Array(view(moved, 4:-2:1, 2:5)) == array[4:-2:1, 2:5]
    @test collect(moved') == array'
    @test Array(reshape(moved, 3, 8)) == reshape(array, 3, 8)
    @test Array(DeviceArray(array'; device)) == array'
    @test copyto!(similar(array), moved) == array

    copies = copy(moved), deepcopy(moved), copyto!(similar(moved), moved),
             copyto!(similar(moved), Float64.(array)), copyto!(similar(moved), permutedims(array)')
    copyto!(view(moved, 2, :), zeros(Float32, 6))
    @test Array(moved) == [1, 0, 1, 1] .* array
    @test all(other -> Array(other) == array, copies)

    shifted = DeviceArray([1, 2, 3, 4]; device)
    copyto!(view(shifted, 2:4), view(shifted, 1:3))
    @test Array(shifted) == [1, 1, 2, 3]
    @test repr(MIME("text/plain"), moved) == "4×6 $(typeof(moved)) on $device"
end

each_device("misuse") do device
    moved = DeviceArray(rand(Float32, 4, 6); device)
    @test_refused moved[1, 1] :type "Array(...)"
    @test_refused copyto!(moved, rand(Float32, 6, 4)) :value "(4, 6)" "(6, 4)"
    @test_refused DeviceArray(["text"]; device) :type "String"
    @test_refused DeviceArray{Float32}(undef, 2, -1; device) :value
    @test_refused DeviceArray{UInt8}(undef, 2^50; device) :memory

    part = view(moved, 2:3, :)
    Sorus.free!(moved)
    Sorus.free!(moved)
    @test_refused Array(moved) :value "freed"
    @test_refused Array(part) :value "freed"
end

each_device("calls return DeviceArrays") do device
    inputs, grad = random_problem(Tree)
    y = @inferred Tree.forward(map(onto(device), inputs)...)
    @test y isa DeviceArray{Float32,2} && Sorus.device(y) == device
    @test matches(y, oracle(Tree, inputs, grad).y)
end

"Allocate `count` arrays, each held until `held` more exist. Returns the most memory that was in use."
@noinline function peak_while_dropping(device::Sorus.Device, bytes::Int, count::Int, held::Int)::Int
    recent = Vector{DeviceArray}(undef, held)
    return maximum(1:count) do index
        recent[mod1(index, held)] = DeviceArray{UInt8}(undef, bytes; device)
        Sorus.memory_usage(device).used
    end
end

each_device("dropped arrays do not fill the device") do device
    memory = Sorus.device_info(device).memory_bytes
    # More than the device has. Holding each array for a while lets some grow old in the collector's eyes.
    @test peak_while_dropping(device, memory ÷ 128, 160, 2) < memory ÷ 4
    Sorus.reclaim(device)
    @test Sorus.memory_usage(device).reserved < memory ÷ 128
end

@testset "a full GPU is collected before an allocation fails" begin
    if requires_gpu()
        bytes = Sorus.device_info(Sorus.gpu()).memory_bytes ÷ 100 * 55
        # Each is in use at a full collection, so nothing but the failure of the next can prompt its release.
        holder = Ref{Any}()
        @noinline hold() = (holder[] = DeviceArray{UInt8}(undef, bytes); DeviceArray([1]); length(holder[]))
        for _ in 1:2
            @test hold() == bytes
            holder[] = nothing
        end
        Sorus.reclaim(Sorus.gpu())
    end
end
