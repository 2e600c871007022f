"A sparse gradient as an Array, from its definition, after testing that its cells are in order and distinct."
function densified(coo::Sorus.Sparse.Coo)::Array
    indices, values = Array(coo.indices), Array(coo.values)
    cells = [CartesianIndex(row...) for row in eachrow(indices)]
    @test coo.coalesced && issorted(cells) && allunique(cells)
    dense = zeros(eltype(values), size(coo))
    dense[ntuple(Returns(:), ndims(values) - 1)..., cells] = values
    return dense
end

for Kind in (Tree, Fern), case in ((;), (; T=Float64, spatial=(3, 2), leaf=(2, 4)))
    each_home("sparse $Kind $case") do move
        inputs, grad = random_problem(Kind; case...)
        gradients = Kind.backward(map(move, (inputs..., grad))...; sparse=true)
        @test matches(map(densified, gradients), oracle(Kind, inputs, grad))
        @test allequal(map(Sorus.device, (gradients.x.indices, gradients.x.values, move(grad))))

        inputs, linear, bias, grad = random_fused_problem(Kind; case...)
        arguments = map(move, (inputs..., grad))
        gradients = Kind.backward(arguments...; linear=move(linear), sparse=[:weights, "x"])
        @test keys(gradients) == (:x, :thresholds, :weights, :linear, :bias)
        @test matches((; gradients..., x=densified(gradients.x), weights=densified(gradients.weights)),
                      fused_oracle(Kind, inputs, linear, bias, grad))
    end
end

each_home("a sparse step") do move
    inputs, grad = random_problem(Tree; leaf=(2,))
    arguments = map(move, (inputs..., grad))
    gradients = Tree.backward(arguments...; sparse=true, needs=:weights, deterministic=true)
    @test gradients.x === gradients.thresholds === nothing
    Sorus.Sparse.add_to!(arguments[4], gradients.weights; alpha=-0.5)
    @test matches(arguments[4], inputs[4] - 0.5 * oracle(Tree, inputs, grad).weights)
    @test Tree.backward(arguments...; sparse=false).x isa AbstractArray
    @test_refused Tree.backward(arguments...; sparse=:linear) :value "sparse" ":weights" ":linear"
end
