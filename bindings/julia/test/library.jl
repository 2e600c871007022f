@testset "listing" begin
    @test Sorus.version() == pkgversion(Sorus)
    listed = [String(operation.name) for operation in Sorus.operations()]
    @test ["tree.forward", "tree.backward", "fern.forward", "fern.backward"] ⊆ listed
    @test startswith(repr(Sorus.operation("tree.forward")), "tree.forward(x, thresholds, ordinals, weights")
    tree = only(plugin for plugin in Sorus.plugins() if plugin.name == "tree")
    @test isfile(tree.path) && tree.failure === nothing
    @test_refused Sorus.operation("tree.sideways") :plugin "tree.sideways"
    @test_refused Sorus.operation("tree\0") :value "NUL"
    @test_refused Sorus.load_plugin(joinpath(@__DIR__, "absent.so")) :plugin "absent.so"
end

@test isempty(Test.detect_ambiguities(Sorus; recursive=true))

each_device("device information") do device
    @test device in Sorus.devices()
    info = Sorus.device_info(device)
    @test !isempty(info.name) && info.memory_bytes > 2^20 && info.processors >= 1
    @test (info.compute_capability == 0) == (device == CPU)
end

@testset "an absent GPU" begin
    @test_refused Sorus.device_info(Sorus.gpu(999)) :device
    @test_refused DeviceArray([1.0]; device=Sorus.gpu(999)) :device
end

@testset "threads" begin
    before = Sorus.num_threads()
    Sorus.set_num_threads(3)
    @test Sorus.num_threads() == 3
    @test_refused Sorus.set_num_threads(0) :value
    Sorus.set_num_threads(before)
end

@testset "a missing library says what to do, and can be put right" begin
    script = """
        using Sorus
        for path in ARGS
            ENV["SORUS_LIBRARY"] = path
            try println("version ", Sorus.version()) catch e; showerror(stdout, e::Sorus.Error) end
        end"""
    not_sorus = first(plugin.path for plugin in Sorus.plugins())
    (; ok, output) = run_julia(`-e $script /absent/libsorus.so $not_sorus $(Sorus.library_path())`)
    @test ok
    @test occursin("SORUS_LIBRARY is \"/absent/libsorus.so\"", output)
    @test occursin("SORUS_LIBRARY is \"$not_sorus\"", output)
    @test occursin("meson install", output) && occursin("pip install", output)
    @test endswith(output, "version $(Sorus.version())\n")
end
