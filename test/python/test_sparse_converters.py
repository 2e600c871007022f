"""Between sorus.sparse.Coo and the sparse arrays of PyTorch, SciPy and CuPy."""

import numpy as np
import pytest

from forests import refused
from places import fetch, torch_for
from sorus import sparse
from sorus.sparse import Coo

INDICES = np.array([[1, 0, 1], [0, 2, 0]], np.int32)
VALUES = np.array([4, 7, 1], np.float32)
DENSE = np.array([[0, 0, 7], [5, 0, 0]], np.float32)


def test_torch_shares_memory_both_ways(device):
    torch = torch_for(device)
    tensor = torch.sparse_coo_tensor(INDICES, VALUES, (2, 3), device=device, check_invariants=True)
    for original in (tensor, tensor.coalesce().requires_grad_()):
        a = sparse.from_torch(original)
        back = sparse.to_torch(a)
        assert a.coalesced == back.is_coalesced() == original.is_coalesced()
        assert back._indices().data_ptr() == original._indices().data_ptr()
        assert back._values().data_ptr() == original._values().data_ptr()
        np.testing.assert_array_equal(fetch(sparse.to_dense(a)), DENSE)
    with pytest.raises(TypeError, match=r"found torch\.strided"):
        sparse.from_torch(tensor.to_dense())


def test_any_framework_goes_to_torch_and_scipy(place):
    torch_for(place.device)
    pytest.importorskip("scipy")
    a = sparse.coalesce(Coo(place.send(INDICES), place.send(VALUES), (2, 3)))
    np.testing.assert_array_equal(fetch(sparse.to_torch(a).to_dense()), DENSE)
    np.testing.assert_array_equal(sparse.to_scipy(a).toarray(), DENSE)


def test_a_backward_view_is_copied_for_torch(torch):
    np.testing.assert_array_equal(
        sparse.to_torch(Coo(INDICES[:, ::-1], VALUES[::-1], (2, 3))).to_dense(), DENSE
    )


def test_lazy_views_keep_their_signs(torch):
    pytest.importorskip("scipy")
    conjugated = (torch.from_numpy(VALUES) * 1j).conj()
    for values, expected in ((conjugated, -1j * DENSE), (conjugated.imag, -DENSE)):
        a = Coo(torch.from_numpy(INDICES), values, (2, 3))
        np.testing.assert_array_equal(sparse.to_scipy(a).toarray(), expected)
        np.testing.assert_array_equal(sparse.to_torch(a).to_dense(), expected)


@pytest.mark.parametrize("convert", [sparse.to_torch, sparse.to_scipy, sparse.to_cupy])
def test_only_a_coo_with_integer_indices_is_converted(convert):
    with refused(TypeError, f"{convert.__name__}: a: expected a sorus.sparse.Coo, found ndarray"):
        convert(DENSE)
    with refused(TypeError, "indices: expected integers, found float64"):
        convert(Coo(INDICES / 2, VALUES, (2, 3)))


def test_scipy_shares_memory_both_ways():
    pytest.importorskip("scipy")
    for indices in (INDICES, np.ascontiguousarray(INDICES.T).T):
        array = sparse.to_scipy(Coo(indices, VALUES, (2, 3)))
        back = sparse.from_scipy(array)
        assert np.shares_memory(back.indices, indices)
        assert np.shares_memory(back.values, VALUES)
        np.testing.assert_array_equal(back.indices, INDICES)
    np.testing.assert_array_equal(sparse.to_dense(sparse.from_scipy(array.T)), DENSE.T)
    with pytest.raises(ValueError, match="expected no dense axes"):
        sparse.to_scipy(Coo(INDICES[:1], INDICES.T, (2, 2)))
    with pytest.raises(TypeError, match=r"expected an array of scipy\.sparse, found ndarray"):
        sparse.from_scipy(DENSE)


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr", "lil", "dia"])
def test_every_scipy_format_agrees(layout):
    scipy_sparse = pytest.importorskip("scipy.sparse")
    random = np.random.default_rng(0)
    x, y = (
        scipy_sparse.coo_array(random.random((30, 40)) * (random.random((30, 40)) < 0.2)) for _ in range(2)
    )
    a, b = (sparse.from_scipy(each.asformat(layout)) for each in (x, y))
    np.testing.assert_array_equal(sparse.to_scipy(sparse.add(a, b)).toarray(), (x + y).toarray())
    np.testing.assert_array_equal(sparse.to_scipy(sparse.multiply(a, b)).toarray(), (x * y).toarray())


@pytest.mark.gpu
def test_cupy_shares_memory_both_ways():
    cupy = pytest.importorskip("cupy")
    a = Coo(cupy.asarray(INDICES), cupy.asarray(VALUES), (2, 3))
    matrix = sparse.to_cupy(a)
    back = sparse.from_cupy(matrix)
    assert (back.indices.data.ptr, back.values.data.ptr) == (a.indices.data.ptr, a.values.data.ptr)
    for other in (matrix, matrix.T.T, matrix.tocsr(), matrix.tocsc()):
        np.testing.assert_array_equal(fetch(sparse.to_dense(sparse.from_cupy(other))), DENSE)
    from_host = sparse.to_cupy(sparse.coalesce(Coo(INDICES.astype(np.int64), VALUES, (2, 3))))
    np.testing.assert_array_equal(fetch(from_host.toarray()), DENSE)
    with pytest.raises(ValueError, match="int32"):
        sparse.to_cupy(Coo(a.indices, a.values, (2, 2**31)))
