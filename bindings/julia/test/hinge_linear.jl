for Kind in (Tree, Fern), case in ((;), (; T=Float64, spatial=(3, 2), leaf=(2,)))
    each_home("fused $Kind $case") do move
        inputs, linear, bias, grad = random_fused_problem(Kind; case...)
        expected = fused_oracle(Kind, inputs, linear, bias, grad)
        inputs, linear, bias, grad = map(move, inputs), move(linear), move(bias), move(grad)

        @test matches(@inferred(Kind.forward(inputs...; linear, bias)), expected.y)
        @test matches(@inferred(Kind.forward(inputs..., linear, bias)), expected.y)
        no_bias = move(zero(Array(bias)))
        @test Array(Kind.forward(inputs..., linear)) == Array(Kind.forward(inputs..., linear, no_bias))
        gradients = @inferred Kind.backward(inputs..., grad; linear)
        @test keys(gradients) == (:x, :thresholds, :weights, :linear, :bias)
        @test matches(gradients, expected)
        @test matches(Kind.backward(inputs..., grad; linear, deterministic=true), expected)

        y, given = similar(grad), (bias=similar(bias), x=similar(inputs[1]))
        @test matches(Kind.forward!(y, inputs...; linear, bias), expected.y)
        @test matches(Kind.backward!(given, inputs..., grad; linear), expected)
    end
end

fused_forward!(y, inputs, linear, bias) = Tree.forward!(y, inputs...; linear, bias)
fused_backward!(gradients, inputs, grad, linear) =
    Tree.backward!(gradients, inputs..., grad; linear, deterministic=true)

each_home("a fused ! call allocates nothing") do move
    inputs, rest... = random_fused_problem(Tree)
    inputs, (linear, bias, grad) = map(move, inputs), map(move, rest)
    @test allocated_by(fused_forward!, similar(grad), inputs, linear, bias) == 0
    @test allocated_by(fused_backward!, Tree.backward(inputs..., grad; linear), inputs, grad, linear) == 0
end

@testset "what belongs to a linear layer needs one" begin
    inputs, grad = random_problem(Tree)
    @test_refused Tree.forward(inputs...; bias=[1f0]) :type "bias" "linear"
    @test_refused Tree.backward(inputs..., grad; needs=:bias) :value "needs" ":bias"
end

each_home("deterministic gradients have the same bits on every run") do move
    inputs, grad = random_problem(Tree; batch=3000, leaf=(3,))
    arguments = map(move, (inputs..., grad))
    runs = [map(Array, Tree.backward(arguments...; deterministic=true)) for _ in 1:5]
    @test all(isequal(runs[1]), runs)
end
