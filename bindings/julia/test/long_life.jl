each_device("100,000 calls, forks during work, and an exit with tensors alive") do device
    (; ok, output) = run_julia(`--threads=2 $(joinpath(@__DIR__, "lives.jl")) $(device == CPU ? "cpu" : "gpu")`)
    numbers_after(label) = parse.(Int, split(match(Regex("^$label (.*)", "m"), output)[1]))
    @test ok && endswith(output, "done\n") || output
    # Each kind of call is made 10,000 times, and the smallest object has 16 bytes.
    julia_heap, c_heap, used, reserved = numbers_after("growth")
    @test julia_heap < 100_000
    @test c_heap < 200_000
    @test (used, reserved) == (0, 0)
    @test numbers_after("children") == zeros(8)
end
