using Sorus: Points
import ChainRulesCore
using ChainRulesCore: NoTangent, ZeroTangent, rrule, unthunk

const CONV = (Points.flex_conv, Points.flex_conv!, Points.flex_conv_backward, Points.flex_conv_backward!)
const DECONV = (Points.flex_deconv, Points.flex_deconv!, Points.flex_deconv_backward,
                Points.flex_deconv_backward!)

"The inputs of a layer on 2 clouds of 40 points, with 25 neighbourhoods and some zeros among them."
random_layer(::Type{T}, ::Type{Index}) where {T,Index} =
    (randn(T, 40, 3, 2), rand(T, 40, 2, 2), rand(Index(0):Index(40), 25, 4, 2), randn(T, 5, 3, 2),
     randn(T, 5, 3))

const Table = Array{Float64,3}

widened(inputs::Tuple) = map(input -> eltype(input) <: Integer ? Int.(input) : Float64.(input), inputs)

"The defining loops."
function flex_oracle(is_conv::Bool, features::Table, positions::Table, neighbors::Array{Int,3}, theta::Table,
                     bias::Matrix{Float64})::Table
    out = zeros(size(is_conv ? neighbors : features, 1), size(bias, 1), size(features, 3))
    for (query, slot, cloud) in Tuple.(CartesianIndices(neighbors))
        centre, point = neighbors[query, 1, cloud], neighbors[query, slot, cloud]
        (centre == 0 || point == 0) && continue
        offset = positions[point, :, cloud] - positions[centre, :, cloud]
        weights = bias + sum(theta[:, :, axis] * offset[axis] for axis in eachindex(offset))
        out[is_conv ? query : point, :, cloud] += weights * features[is_conv ? point : centre, :, cloud]
    end
    return out
end

"The output is linear in each input, so a difference along any direction is exact."
function is_gradient(gradient::Array{T}, is_conv::Bool, inputs::Tuple, index::Int, grad::Array) where {T}
    moved, direction = widened(inputs), randn(length(gradient))
    before = flex_oracle(is_conv, moved...)
    entries::Vector{Float64} = vec(moved[index])
    entries .+= direction
    change = sum(grad .* (flex_oracle(is_conv, moved...) - before))
    terms = vec(gradient) .* direction
    return abs(sum(terms) - change) <= 64 * eps(T) * sum(abs, terms)
end

const INPUT_OF = (features=1, positions=2, theta=4, bias=5)
default_gradients(backward, arguments...) = backward(arguments...)
given_outputs!(f!, outputs, arguments) = f!(outputs, arguments...)

function test_layer(move::F, (layer, layer!, backward, backward!)::Tuple, inputs::Tuple) where {F}
    is_conv, T = layer === Points.flex_conv, eltype(inputs[1])
    expected = flex_oracle(is_conv, widened(inputs)...)
    grad = randn(T, size(expected))
    arguments = map(move, inputs)
    out = @inferred layer(arguments...)
    @test matches(out, expected) && Sorus.device(out) == Sorus.device(arguments[1])
    turned = PermutedDimsArray(move(permutedims(inputs[1], (2, 1, 3))), (2, 1, 3))
    @test matches(layer!(similar(out), turned, arguments[2:end]...), expected)
    @test allocated_by(given_outputs!, layer!, out, arguments) == 0

    with_grad = (arguments..., move(grad))
    usual = @inferred default_gradients(backward, with_grad...)
    @test keys(usual) == (:features, :theta, :bias, :positions) && usual.positions === nothing
    rest = backward(with_grad...; needs=:positions, deterministic=true)
    @test rest.features === rest.theta === rest.bias === nothing
    gradients = (; usual..., rest.positions)
    for name in keys(gradients)
        @test is_gradient(Array(gradients[name]), is_conv, inputs, INPUT_OF[name], grad)
    end
    @test Array(backward!((theta=similar(usual.theta),), with_grad...).theta) == Array(usual.theta)
    @test allocated_by(given_outputs!, backward!, gradients, with_grad) == 0

    primal, pullback = rrule(layer, arguments...)
    tangents = pullback(grad)
    @test matches(primal, expected) && tangents[1] === tangents[4] === NoTangent()
    for name in keys(gradients)
        @test Array(unthunk(tangents[1+INPUT_OF[name]])) == Array(gradients[name])
    end
    @test pullback(ZeroTangent())[2:4] === (ZeroTangent(), ZeroTangent(), NoTangent())
end

each_home("flex_conv") do move
    test_layer(move, CONV, random_layer(Float32, Int32))
end

each_home("flex_deconv") do move
    test_layer(move, DECONV, random_layer(Float64, Int64))
end

each_home("a layer worked by hand") do move
    column(values...) = move(reshape(Float32[values...], :, 1, 1))
    inputs = (column(1, 2, 4), column(0, 1, 3), move([1 2; 2 1; 3 2;;;]), column(2),
              move(ones(Float32, 1, 1)))
    @test vec(Array(Points.flex_conv(inputs...))) == [7, 1, -2]
    @test vec(Array(Points.flex_deconv(inputs...; deterministic=true))) == [-1, -7, 4]
end

each_home("pooling") do move
    features, neighbors = move(Float32[-3; -3; -8; NaN;;;]), move(Int32[1 2 3; 3 0 2; 0 1 1; 1 4 3; 2 1 0;;;])
    pooled = @inferred Points.flex_pool(features, neighbors)
    @test isequal(vec(Array(pooled.values)), [-3, -3, 0, NaN, -3])
    @test vec(Array(pooled.winners)) == [1, 2, 0, 4, 2] && eltype(pooled.winners) === Int32
    @test Points.flex_pool(features, neighbors; needs=:values).winners === nothing
    given = Points.flex_pool!((winners=similar(pooled.winners),), features, neighbors)
    @test Array(given.winners) == Array(pooled.winners)

    grad, expected = move(Float32[1; 2; 4; 8; 16;;;]), [1, 18, 0, 8]
    @test vec(Array(@inferred Points.flex_pool_backward(pooled.winners, grad, 4))) == expected
    @test vec(Array(Points.flex_pool_backward(pooled.winners, grad; deterministic=true))) == [expected; 0]
    @test vec(Array(Points.flex_pool_backward!(similar(features), pooled.winners, grad))) == expected
    @test_refused Points.flex_pool_backward(pooled.winners, grad, -1) :value "n" "found -1"

    primal, pullback = rrule(Points.flex_pool, features, neighbors; needs=:values)
    @test primal.winners === nothing && isequal(Array(primal.values), Array(pooled.values))
    @test vec(Array(pullback((values=grad, winners=NoTangent()))[2])) == expected
    @test pullback((values=ZeroTangent(), winners=NoTangent()))[2] === ZeroTangent()
end

"Whether `neighbors` and `distances` are the first of all pairs."
function are_nearest(neighbors::Array{Int,3}, distances::Table, positions::Table, queries::Table,
                     lengths::Vector{Int})::Bool
    return all(Iterators.product(axes(queries, 1), eachindex(lengths))) do (query, cloud)
        pairs = [(sum(abs2, positions[point, :, cloud] - queries[query, :, cloud]), point)
                 for point in 1:lengths[cloud]]
        found = collect(zip(distances[query, :, cloud], neighbors[query, :, cloud]))
        found == first([sort(pairs); fill((Inf, 0), length(found))], length(found))
    end
end

for T in (Float16, Float64)
    each_home("kNN of $T against all pairs") do move
        # Whole numbers, whose distances are exact and often tie.
        positions, queries, lengths = rand(0.0:15, 700, 3, 2), rand(0.0:15, 9, 3, 2), [700, 4]
        stored(table) = move(Array{T}(table))
        found = @inferred Points.knn(stored(positions), 6; queries=stored(queries), lengths=move(lengths))
        @test map(eltype, found) == (neighbors=Int32, distances=T === Float64 ? Float64 : Float32)
        @test size(found.neighbors) == (9, 6, 2)
        @test are_nearest(widened(map(Array, values(found)))..., positions, queries, lengths)
    end
end

each_home("kNN of the points themselves") do move
    positions = move(Float32[0; 1; 3; 1;;;])
    found = @inferred Points.knn(positions, 2)
    @test map(Array, found) == (neighbors=[1 2; 2 4; 3 2; 4 2;;;], distances=[0 1; 0 0; 0 4; 0 0;;;])
    @test Points.knn(positions, 2; needs=:neighbors).distances === nothing
    given = Points.knn!((neighbors=similar(found.neighbors),), positions, 2)
    @test Array(given.neighbors) == Array(found.neighbors)
    @test allocated_by(given_outputs!, Points.knn!, found, (positions, 2)) == 0

    _, pullback = rrule(Points.knn, positions, 2)
    @test pullback((neighbors=NoTangent(), distances=ZeroTangent()))[2] === ZeroTangent()
    @test_refused pullback((; neighbors=NoTangent(), found.distances)) :value "distances" "no gradient"
end

each_home("bad point clouds") do move
    inputs = random_layer(Float32, Int32)
    inputs[3][7, 1:2, 2] = [1, 41]
    arguments = map(move, inputs)
    @test error_of(() -> Points.flex_conv(arguments...)).position == [7, 2, 2]
    @test_refused Points.flex_pool(arguments[1], arguments[3]) :index "neighbors" "found 41"
    out = Points.flex_deconv(arguments...; deferred=true)
    @test_refused Sorus.synchronize() :index "points.flex_deconv" "found 41"
    @test any(isnan, Array(out))
    @test_refused Points.flex_conv(arguments[1:4]..., move(zeros(Float32, 3, 5))) :value "bias" "[5, 3]"
    @test_refused Points.flex_conv_backward(arguments..., out; needs=:neighbors) :value "needs" ":positions"
    @test_refused Points.knn(arguments[2], -1) :value "k" "found -1"
    @test_refused Points.knn(arguments[2], 2; lengths=move([3, 41])) :index "lengths" "found 41"
end
