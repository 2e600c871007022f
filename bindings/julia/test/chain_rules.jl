import ChainRulesCore
using ChainRulesCore: NoTangent, Thunk, ZeroTangent, rrule

@test Base.get_extension(Sorus, :SorusChainRulesCoreExt) isa Module

"The gradients among a pullback's results, after testing that the function and the ordinals have none."
function gradients_in(tangents::Tuple)
    @test length(tangents) == 5 && tangents[1] === tangents[4] === NoTangent()
    return (x=tangents[2], thresholds=tangents[3], weights=tangents[5])
end

"The lazy array that the gradient of a sum is."
struct Ones <: AbstractMatrix{Bool}
    dims::Dims{2}
end
Base.size(array::Ones) = array.dims
Base.getindex(::Ones, ::Int, ::Int) = true

for Kind in (Tree, Fern)
    each_device("rule for $Kind") do device
        inputs, grad = random_problem(Kind)
        expected, summed = oracle(Kind, inputs, grad), oracle(Kind, inputs, ones(size(grad)))
        for move in (device == CPU ? (Array, onto(CPU)) : (onto(device),))
            y, pullback = rrule(Kind.forward, map(move, inputs)...)
            @test matches(y, expected.y)
            for tangent in (move(grad), grad, Thunk(() -> move(grad)), move(Float64.(grad)))
                @test matches(gradients_in(pullback(tangent)), expected)
            end
            @test matches(gradients_in(pullback(Ones(size(y)))), summed)
            @test all(tangent -> tangent === ZeroTangent(), gradients_in(pullback(ZeroTangent())))
        end
    end

    @testset "rule for $Kind against finite differences" begin
        inputs, grad = random_problem(Kind; T=Float64, spatial=(3, 2), leaf=(2, 5), Index=Int32, batch=2)
        gradients = gradients_in(rrule(Kind.forward, inputs...)[2](grad))
        for (input, gradient) in zip(inputs[[1, 2, 4]], gradients)
            slopes = map(eachindex(input)) do index
                losses = map(input[index] .+ [1e-7, -1e-7, 0]) do value
                    input[index] = value
                    sum(vec(grad) .* vec(Kind.forward(inputs...)))
                end
                (losses[1] - losses[2]) / 2e-7
            end
            @test slopes ≈ vec(gradient) rtol = 1e-6
        end
    end
end

for Kind in (Tree, Fern)
    each_home("fused rule for $Kind") do move
        inputs, linear, bias, grad = random_fused_problem(Kind; leaf=(3,))
        expected = fused_oracle(Kind, inputs, linear, bias, grad)
        inputs, linear, bias = map(move, inputs), move(linear), move(bias)
        y, pullback = rrule(Kind.forward, inputs..., linear, bias)
        tangents = pullback(grad)
        @test matches(y, expected.y) && length(tangents) == 7
        @test matches((; gradients_in(tangents[1:5])..., linear=tangents[6], bias=tangents[7]), expected)
        @test pullback(ZeroTangent())[6:end] === (ZeroTangent(), ZeroTangent())
        @test matches(last(rrule(Kind.forward, inputs..., linear)[2](grad)), expected.linear)
        @test last(rrule(Kind.forward, inputs..., linear, nothing)[2](grad)) === NoTangent()
        @test_refused rrule(Kind.forward, inputs...; linear) :type "after weights" "keywords"
    end
end

@testset "a rule passes `deferred` on" begin
    inputs, grad = random_problem(Fern)
    inputs[3][1, 1] = 0
    _, pullback = rrule(Fern.forward, inputs...; deferred=true)
    @test_refused Sorus.synchronize() :index "fern.forward"
    pullback(grad)
    @test_refused Sorus.synchronize() :index "fern.backward"
end
