each_home("bad arguments") do move
    inputs, grad = random_problem(Tree)
    x, thresholds, ordinals, weights = map(move, inputs)
    @test_refused Tree.forward(x, thresholds, ordinals, move(rand(8, 3))) :type "weights" "float64"
    @test_refused Tree.forward(x, thresholds, thresholds, weights) :type "ordinals"
    @test_refused Tree.forward(x, thresholds, ordinals, move(rand(Float32, 5, 3))) :value "weights"
    @test_refused Tree.forward!(view(x, 1:3, :), x, thresholds, ordinals, weights) :value "y" "overlap"

    # Sizes are given in Julia's order.
    y = move(zeros(Float32, 4, 7))
    @test_refused Tree.forward!(y, x, thresholds, ordinals, weights) :value "y" "3, 7" "4, 7"
    @test iszero(Array(y))
end

@testset "mixed devices" begin
    if requires_gpu()
        (x, parameters...), _ = random_problem(Tree)
        @test_refused Tree.forward(DeviceArray(x), parameters...) :value "thresholds"
    end
end

"Inputs for ferns, the second of which has `ordinal` at its third level."
function with_bad_ordinal(ordinal::Int, move)
    inputs, grad = random_problem(Fern)
    good, expected = map(move, inputs), oracle(Fern, inputs, grad)
    inputs[3][3, 2] = ordinal
    return (; bad=map(move, inputs), good, grad=move(grad), expected)
end

each_home("ordinals count from 1") do move
    for ordinal in (0, 6)
        (; bad, good, grad, expected) = with_bad_ordinal(ordinal, move)
        @test_refused Fern.forward(bad...) :index "fern.forward" "ordinals" "3, 2" "found $ordinal"
        @test error_of(() -> Fern.backward(bad..., grad)).position == [3, 2]
        @test matches(Fern.forward(good...), expected.y)
    end
end

each_home("deferred calls") do move
    (; bad, good, grad, expected) = with_bad_ordinal(6, move)
    @test matches(Fern.forward(good...; deferred=true), expected.y)
    @test Sorus.synchronize() === nothing

    y = Fern.forward(bad...; deferred=true)
    @test_refused Sorus.synchronize() :index "fern.forward" "ordinals" "3, 2"
    @test all(isnan, Array(y)[2, :]) && matches(Array(y)[[1, 3], :], expected.y[[1, 3], :])
    @test Sorus.synchronize() === nothing

    Fern.backward(bad..., grad; deferred=true)
    Sorus.wait_for(Sorus.stream_of(grad))
    @test_refused Fern.forward(good...) :index "fern.backward"
    @test matches(Fern.forward(good...), expected.y)
end

each_device("a fault is raised before its results reach the host") do device
    y = Fern.forward(with_bad_ordinal(0, onto(device)).bad...; deferred=true)
    @test_refused Array(y) :index "fern.forward"
    @test any(isnan, Array(y))
end

@test sprint(showerror, Sorus.Error(:value, "what went wrong")) == "Sorus.Error: what went wrong"
