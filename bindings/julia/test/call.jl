# `Sorus.call`, on a plugin of the tests that the package knows nothing about.

@testset "the same results as the named functions" begin
    inputs, grad = random_problem(Tree)
    expected = oracle(Tree, inputs, grad)
    @test matches(Sorus.call("tree.forward", inputs...).y, expected.y)
    gradients = Sorus.call("tree.backward", inputs..., grad; needs=["weights"])
    @test gradients.x === nothing && matches(gradients.weights, expected.weights)
    @test_refused Sorus.call("tree.forward", inputs[1:3]...) :type "weights"
    @test_refused Sorus.call("tree.forward", ntuple(_ -> grad, 17)...) :type "inputs" "17"
    @test_refused Sorus.call("tree.forward", 1.0, inputs[2:4]...) :type "x" "Float64"
    @test_refused Sorus.call("tree.forward", inputs...; speed=11) :value "options" ":speed"
end

requires_build() && @testset "a plugin loaded by path" begin
    load_probe()
    x = [1.0, -2.0, 3.0]

    @testset "declarations" begin
        @test repr(Sorus.operation("probe.affine")) ==
              "probe.affine(x, [shift]; scale=1.0, offset=0, negate=false, mode=:plain) -> y, [total]"
        @test Sorus.operation("probe.affine").options[4].choices == [:plain, :abs, :square]
        @test Sorus.operation("probe.fill") in Sorus.operations()
    end

    @testset "options" begin
        @test Sorus.call("probe.affine", x; scale=2, offset=Int8(1), negate=true, mode=:abs).y == [-3, -5, -7]
        @test Sorus.call("probe.affine", x; mode="square").y == [1, 4, 9]
        @test Sorus.call("probe.fill"; shape=(2, 3), value=1 // 4).filled == fill(0.25, 3, 2)
        @test Sorus.call("probe.fill"; shape=2:2).filled == [0.5, 0.5]
        @test Sorus.call("probe.fill").filled == fill(0.5)

        @test_refused Sorus.call("probe.affine", x; mode=:cube) :value "mode" ":square" ":cube"
        for (name, value) in Any[:negate => 1, :offset => 1.5, :offset => big(2)^63, :scale => "2"]
            @test_refused Sorus.call("probe.affine", x; name => value) :type "probe.affine: $name:"
        end
        @test_refused Sorus.call("probe.fill"; shape=3) :type "shape"
        @test_refused Sorus.call("probe.fill"; shape=[1.5]) :type "shape"
        @test_refused Sorus.call("probe.fill"; shape=ones(Int, 33)) :value "shape" "33"
    end

    @testset "optional inputs and outputs" begin
        @test Sorus.call("probe.affine", x, nothing) == (y=x, total=nothing)
        @test Sorus.call("probe.affine", x, x; needs=(:y, :total)) == (y=2x, total=fill(4.0))
        @test Sorus.call("probe.affine", x; needs=:total) == (y=nothing, total=fill(2.0))
    end

    @testset "given outputs" begin
        y = copy(x)
        @test Sorus.call!("probe.affine", (; y), y; scale=3).y === y
        @test y == 3x
        @test_refused Sorus.call!("probe.affine", (; z=y), x) :value "outputs" ":z"
    end

    @testset "a size that depends on the data" begin
        @test Sorus.call("probe.positive", x).values::Vector{Float64} == [1, 3]
        @test Sorus.call("probe.positive", -abs.(x)).values == []
        @test Array(Sorus.call("probe.positive", DeviceArray(x; device=CPU)).values::DeviceArray) == [1, 3]
        buffers = Sorus.call!("probe.positive", (values=zeros(3), count=fill(0)), x)
        @test buffers == (values=[1, 3, 0], count=fill(2))
    end

    @testset "indices count from 1" begin
        @test Sorus.call("probe.gather", x, [3, 1]).values == [3, 1]
        @test error_of(() -> Sorus.call("probe.gather", x, [3, 0])).position == [2]
    end

    @testset "nothing is copied" begin
        whole = rand(6, 8)
        part = view(whole, 5:-2:1, 2:4)'
        (; facts, strides) = Sorus.call("probe.inspect", part, x; needs=(:facts, :strides))
        @test facts[1:3] == Int.([pointer(whole, 11), pointer(x), pointer(facts)])
        @test strides == [-2, 6]
    end

    @testset "a plugin that throws" begin
        @test_refused Sorus.call("probe.throw", x) :internal "probe.throw" "thrown on request"
        @test_refused Sorus.call("probe.throw", x; what=:memory) :memory
    end
end
