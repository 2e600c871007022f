# Each of these gives a 5×7 view of an array with the size on its left.
const MATRIX_VIEWS = [
    (9, 16) => a -> view(a, 3:7, 2:2:14),
    (5, 7) => a -> view(a, 5:-1:1, 7:-1:1),
    (7, 5) => adjoint,
    (7, 6) => a -> view(transpose(a), 6:-1:2, :),
    (7, 3, 5) => a -> view(PermutedDimsArray(a, (3, 2, 1)), :, 2, :),
    (80,) => a -> reshape(view(a, 75:-2:7), 5, 7),
    (5, 2) => a -> view(a, :, StepRangeLen(2, 0, 7)),
]

each_home("views are read where they lie") do move
    (_, parameters...), grad = random_problem(Tree)
    moved = map(move, parameters)
    for (dims, wrap) in MATRIX_VIEWS
        whole = randn(Float32, dims)
        expected = oracle(Tree, (collect(wrap(whole)), parameters...), grad)
        @test matches(Tree.forward(wrap(move(whole)), moved...), expected.y)
    end

    pairs = randn(ComplexF32, 5, 7)
    imaginary = view(reinterpret(reshape, Float32, move(pairs)), 2, :, :)
    @test matches(Tree.forward(imaginary, moved...), oracle(Tree, (imag(pairs), parameters...), grad).y)
end

each_home("every argument and output may be a view") do move
    inputs, grad = random_problem(Fern)
    expected = oracle(Fern, inputs, grad)
    flipped(array) = move(permutedims(array))'

    whole = move(fill(7f0, 8, 7))
    Fern.forward!(view(whole, 7:-2:3, :), map(flipped, inputs)...)
    @test matches(Array(whole)[7:-2:3, :], expected.y)
    @test all(==(7), Array(whole)[[1, 2, 4, 6, 8], :])

    gradients = (x=flipped(inputs[1]), thresholds=flipped(inputs[2]), weights=flipped(inputs[4]))
    @test matches(Fern.backward!(gradients, map(flipped, inputs)..., flipped(grad)), expected)
end

"A dense array of another package, whose pointer need not be one that the CPU can follow."
struct ForeignMatrix <: DenseMatrix{Float32} end
Base.size(::ForeignMatrix) = (5, 7)
Base.unsafe_convert(::Type{Ptr{Float32}}, ::ForeignMatrix) = Ptr{Float32}(8)

@testset "arrays with no strides in known memory are refused" begin
    (x, parameters...), _ = random_problem(Tree)
    for unusable in (view(x, [1, 2, 3, 5, 4], :), reshape(1f0:35f0, 5, 7), ForeignMatrix(), x .> 0,
                     reshape(view(rand(Float32, 9, 5), 1:7, :), 5, 7), rand(ComplexF32, 7, 5)')
        @test_refused Tree.forward(unusable, parameters...) :type "tree.forward: x:" "strided view"
    end
    @test_refused Tree.forward(big.(x), parameters...) :type "tree.forward: x:" "BigFloat"
    @test_refused Tree.forward(zeros(Float32, ntuple(_ -> 1, 33)), parameters...) :value "32 axes" "33"

    values = rand(Float32, 35)
    outgrown = reshape(view(values, 1:35), 5, 7)
    resize!(values, 3)
    @test_refused Tree.forward(outgrown, parameters...) :type "tree.forward: x:"
end
