each_home("worked examples") do move
    column(values...) = move(reshape(collect(values), :, 1))
    tree = column(1.0, 0.0, 2.0), column(1, 2, 2), column(10.0, 20.0, 30.0, 40.0)
    # Right and then left is the second leaf, since the root is the lowest bit.
    @test Array(Tree.forward(column(3.0, 0.5), tree...)) == [30;;]
    gradients = map(vec ∘ Array, Tree.backward(column(3.0, 0.5), tree..., column(1.0)))
    @test gradients == (x=[0, -20], thresholds=[0, 0, 20], weights=[0, 1.5, 0, 0])
    @test Array(Fern.forward(column(3.0, 0.5), column(1.0, 2.0), column(1, 2), tree[3])) == [30;;]
    @test isnan(only(Array(Tree.forward(column(3.0, NaN), tree...))))
end

const HINGE_CASES = [
    (;),
    (; leaf=(4,), batch=300, trees=9, depth=5),
    (; T=Float64, Index=Int32, spatial=(3, 2), leaf=(2, 5)),
    (; T=Float16, Parameter=Float32),
    (; batch=0),
]

for Kind in (Tree, Fern), case in HINGE_CASES
    each_home("$Kind $case") do move
        inputs, grad = random_problem(Kind; case...)
        expected = oracle(Kind, inputs, grad)
        inputs, grad = map(move, inputs), move(grad)

        y = @inferred Kind.forward(inputs...)
        @test typeof(y) === typeof(grad)
        @test matches(y, expected.y)
        gradients = @inferred Kind.backward(inputs..., grad)
        @test map(typeof, values(gradients)) === map(typeof, inputs[[1, 2, 4]])
        @test matches(gradients, expected)

        stale(array) = move(fill(eltype(array)(7), size(array)))
        y, gradients = stale(y), map(stale, gradients)
        @test Kind.forward!(y, inputs...) === y
        @test matches(y, expected.y)
        @test Kind.backward!(gradients, inputs..., grad) === gradients
        @test matches(gradients, expected)
    end
end

parameter_gradients(arguments...) = Tree.backward(arguments...; needs=(:thresholds, :weights))

each_home("needs") do move
    inputs, grad = random_problem(Tree)
    expected = oracle(Tree, inputs, grad)
    arguments = map(move, (inputs..., grad))

    gradients = @inferred parameter_gradients(arguments...)
    @test gradients.x === nothing && matches(gradients[(:thresholds, :weights)], expected)
    for needs in (:x, ["x"], Set([:x]))
        gradients = Tree.backward(arguments...; needs)
        @test matches(gradients.x, expected.x) && gradients.thresholds === gradients.weights === nothing
    end
    @test all(isnothing, Tree.backward(arguments...; needs=()))
    given = (weights=similar(arguments[4]), x=similar(arguments[1]))
    @test matches(Tree.backward!(given, arguments...), expected)
    @test_refused Tree.backward(arguments...; needs=(:ordinals,)) :value "needs" ":weights" ":ordinals"
    @test_refused Tree.backward!((; y=arguments[1]), arguments...) :value "outputs" ":y"
end

if requires(isdefined(Core, :BFloat16), "this Julia has no BFloat16")
    each_home("BFloat16") do move
        # The upper half of a Float32 is a BFloat16, so these values are exact.
        bits(values...) = UInt16[reinterpret(UInt32, value) >> 16 for value in values, _ in 1:1]
        bfloat16(values...) = reinterpret(Core.BFloat16, move(bits(values...)))
        y = Tree.forward(bfloat16(3f0), bfloat16(1f0), move([1;;]), bfloat16(10f0, 20f0))
        @test eltype(y) === Core.BFloat16
        @test reinterpret(UInt16, Array(y)) == bits(40f0)
    end
end

deferred_forward!(y, x, thresholds, ordinals, weights) =
    Tree.forward!(y, x, thresholds, ordinals, weights; deferred=true)

each_home("a ! call allocates nothing") do move
    inputs, grad = random_problem(Tree)
    inputs, grad = map(move, inputs), move(grad)
    y, gradients = similar(grad), Tree.backward(inputs..., grad)
    @test allocated_by(Tree.forward!, y, inputs...) == 0
    @test allocated_by(Tree.forward!, y, view(inputs[1], :, 7:-1:1), inputs[2:end]...) == 0
    @test allocated_by(deferred_forward!, y, inputs...) == 0
    @test allocated_by(Tree.backward!, gradients, inputs..., grad) == 0
end
