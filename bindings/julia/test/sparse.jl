using Sorus: Sparse
using Sorus.Sparse: Coo
using SparseArrays

moved(a::Coo, move) = Coo(move(a.indices), move(a.values), a.shape; a.coalesced)

"Whether `a` has just the stored entries of `expected`, in their order."
function has_entries(a::Coo, expected::SparseMatrixCSC)::Bool
    rows, columns, values = findnz(expected)
    return a.coalesced && Array(a.indices) == [rows columns] && Array(a.values) == values
end

each_home("agreement with SparseArrays") do move
    for (T, Index) in ((Float64, Int64), (Int32, Int32), (ComplexF32, Int64)), count in (0, 9, 6000)
        draw() = (rand(Index(1):Index(70), count), rand(Index(1):Index(90), count), T.(rand(1:9, count)))
        (A, a), (B, b) = map((draw(), draw())) do (rows, columns, values)
            sparse(rows, columns, values, 70, 90), moved(Coo([rows columns], values, (70, 90)), move)
        end
        @test has_entries(Sparse.coalesce(a), A)
        @test has_entries(Sparse.add(a, b; alpha=2), A + 2B)
        @test has_entries(Sparse.add(a, b; alpha=-1, drop_zeros=true), A - B)
        @test has_entries(Sparse.multiply(Sparse.coalesce(a), b), A .* B)
        @test Array(Sparse.to_dense(a)) == A
        @test Array(Sparse.add_to!(move(Matrix(A)), b; alpha=3)) == A + 3B
        at_b = [A[row, column] for (row, column) in eachrow(Array(b.indices))]
        @test Array(Sparse.gather(a, b.indices)) == Array(Sparse.gather(move(Matrix(A)), b.indices)) == at_b
        @test SparseMatrixCSC(a) == A && SparseMatrixCSC(a) isa SparseMatrixCSC{T,Index}
        @test has_entries(Coo(A), A)
        by_rows = Sparse.to_csr(a)
        @test Array(by_rows.compressed) == sparse(transpose(A)).colptr
        @test has_entries(Sparse.from_csr(by_rows..., size(A)), A)
    end
end

each_home("dense axes come first") do move
    a = moved(Coo([3 1; 1 2; 3 1], Float32[1 2 3; 4 5 6], (2, 3, 2)), move)
    expected = zeros(Float32, 2, 3, 2)
    expected[:, 3, 1], expected[:, 1, 2] = [4, 10], [2, 5]
    dense = move(ones(Float32, 2, 3, 2))
    @test Array(Sparse.to_dense!(dense, a)) == expected
    @test Array(Sparse.gather!(move(ones(Float32, 2, 3)), dense, a.indices)) == [4 2 4; 10 5 10]
    @test Array(Sparse.gather(a, a.indices)) == [4 2 4; 10 5 10]
    Sparse.add_to!(view(dense, 2, :, :), moved(Coo([1 2], Float32[1], (3, 2)), move); deterministic=true)
    @test Array(dense)[:, 1, 2] == [2, 6]
end

each_home("errors are in Julia's terms") do move
    dense = move(zeros(2, 3))
    bad = moved(Coo([1 1; 3 2], [1.0, 2.0], (2, 3)), move)
    @test_refused Sparse.add_to!(dense, bad) :index "indices[2, 1]: expected an index from 1 to 2, found 3"
    @test iszero(Array(dense))
    by_rows = moved(Coo([1 2; 2 1], [1.0, 2.0], (2, 3); coalesced=true), move)
    @test_refused Sparse.coalesce(by_rows) :index "indices[2, 2]" "coalesced"
    @test_refused Sparse.add_to!(move(zeros(3, 2)), bad) :value "expected shape [2, 3], found shape [3, 2]"
    @test_refused Sparse.to_csr(bad; layout=:bsr) :value "layout: expected :csr or :csc"

    compressed, plain = move([1 1; 3 3; 3 3; 4 4]), move([2 2; 4 5; 1 1])
    failure = error_of(() -> Sparse.validate(compressed, plain, (3, 4, 2)))
    @test failure.code === :structure
    @test (failure.rule, failure.batch, failure.row, failure.position) == (:range, 2, 1, [2])
    @test occursin("plain[2] of batch 2: expected an index from 1 to 4 in row 1, found 5", failure.message)
    @test Sparse.validate(compressed, plain, (10, 9, 2); layout=:bsc, blocksize=(2, 3)) === nothing
end

@testset "a SparseMatrixCSC is validated in place" begin
    matrix = sprand(300, 200, 0.5)
    @test Sparse.validate(matrix) === nothing
    @test @allocated(Sparse.validate(matrix)) < 1000
    first_of_third = matrix.colptr[3]
    reverse!(view(rowvals(matrix), first_of_third:first_of_third+1))
    @test_refused Sparse.validate(matrix) :structure "plain[$(first_of_third + 1)]" "in column 3"
    @test Sparse.validate(matrix; sorted_distinct=false) === nothing
    rowvals(matrix)[end] = 301
    @test_refused Coo(matrix) :structure "expected an index from 1 to 300 in column 200, found 301"
end
