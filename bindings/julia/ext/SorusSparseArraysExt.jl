"Between `Sorus.Sparse` and the matrices of SparseArrays."
module SorusSparseArraysExt

using Sorus: Sparse, Subject, refuse
using SparseArrays: SparseArrays, SparseMatrixCSC, getcolptr, nonzeros, rowvals

Sparse.validate(matrix::SparseMatrixCSC; sorted_distinct::Bool=true) =
    Sparse.validate(getcolptr(matrix), rowvals(matrix), size(matrix); layout=:csc,
                    nnz=length(nonzeros(matrix)), sorted_distinct)

Sparse.Coo(matrix::SparseMatrixCSC) =
    Sparse.from_csr(getcolptr(matrix), rowvals(matrix), nonzeros(matrix), size(matrix); layout=:csc)

function SparseArrays.SparseMatrixCSC(a::Sparse.Coo)
    if ndims(a) != 2
        refuse(:value, Subject(:SparseMatrixCSC, :a), "a matrix", "size $(size(a))")
    end
    fields = map(array -> array isa Array ? array : Array(array), Sparse.to_csr(a; layout=:csc))
    return SparseMatrixCSC(size(a)..., fields...)
end

end
