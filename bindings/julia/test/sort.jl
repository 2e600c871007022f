"Random elements with many ties, the extremes, and for floats both zeros and NaNs of both signs."
function awkward(::Type{T}, dims::Dims) where {T}
    special = T[typemin(T), typemax(T), zero(T), one(T)]
    T <: AbstractFloat && append!(special, T[NaN, -NaN, -0.0, -1, nextfloat(zero(T))])
    return T[rand(Bool) ? rand(special) : rand(T) for _ in CartesianIndices(dims)]
end

"Whether all four functions give what Base gives. `wrap` makes the argument from the moved array."
function agrees_with_base(@nospecialize(move), @nospecialize(whole::Array), wrap=identity; keywords...)::Bool
    x = collect(wrap(whole))
    permutation = sortperm(x; keywords...)
    moved = wrap(move(whole))
    narrow = move(zeros(Int32, size(x)))
    return Array(Sorus.sortperm(moved; keywords...)) == permutation &&
           Array(Sorus.sortperm!(narrow, moved; keywords...)) == permutation &&
           isequal(Array(Sorus.sort(moved; keywords...)), sort(x; keywords...)) &&
           Sorus.sort!(moved; keywords...) === moved &&
           isequal(collect(wrap(Array(Sorus.storage(moved)))), x[permutation])
end

each_home("vectors of each kind of element") do move
    for T in (Bool, Int64, Float16, Float32), rev in (false, true)
        @test agrees_with_base(move, awkward(T, (300,)); rev)
    end
end

each_home("each side of a change of method") do move
    for length in (0, 1, 32, 33, 160, 161, 1024, 1025, 8192, 8193, 16384, 16385, 65535, 65536), rev in (false, true)
        @test agrees_with_base(move, awkward(Float32, (length,)); rev)
    end
end

each_home("arrays along each dimension") do move
    for size in ((5, 7, 3), (3, 20000, 2), (1100, 70, 1)), dims in 1:3
        @test agrees_with_base(move, awkward(Float32, size); dims, rev=isodd(dims))
    end
    @test agrees_with_base(move, awkward(Float32, (9, 16)), a -> view(a, 8:-2:1, 2:15)'; dims=2)
end

@testset "results are inferred" begin
    x = rand(Float32, 4, 5)
    @test @inferred(Sorus.sort(x; dims=1)) isa Matrix{Float32}
    @test @inferred(Sorus.sortperm(x; dims=2, rev=true)) isa Matrix{Int64}
end

@testset "bad arguments are refused" begin
    x = rand(4, 5)
    @test_refused Sorus.sort(x) :value "sort: dims: expected 1 to 2 for x of size (4, 5), found nothing"
    @test_refused Sorus.sortperm(x; dims=3) :value "dims" "found 3"
    @test_refused Sorus.sort!(x; dims=0) :value "dims" "found 0"
    @test_refused Sorus.sort(rand(ComplexF32, 3)) :type "sort: x:" "complex64"
    @test_refused Sorus.sortperm!(zeros(Int, 5, 4), x; dims=1) :value "indices" "[4, 5]"
    @test_refused Sorus.sortperm!(zeros(4, 5), x; dims=1) :type "indices" "float64"
end
