"""sorus.sparse, against dense arithmetic and torch.sparse."""

import numpy as np
import pytest

import sorus
from places import fetch, torch_for
from sorus import sparse
from sorus.sparse import Coo

DTYPES = [
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "float32",
    "float64",
    "complex64",
    "complex128",
]
INDICES = np.array([[1, 0, 1, 0, 0], [0, 2, 0, 1, 1]])
VALUES = np.array([4, 7, 1, 3, -3], np.float32)
DENSE = np.array([[0, 0, 7], [5, 0, 0]], np.float32)


@pytest.fixture
def torch(device):
    return torch_for(device)


def example(place):
    return Coo(place.send(INDICES), place.send(VALUES), (2, 3))


def assert_equal(found, expected):
    np.testing.assert_array_equal(fetch(found), expected, strict=True)


def draw(random, shape, sparse_axes, dtype):
    """Small whole numbers, so that every order of summation is exact."""
    count = random.choice([0, 1, 7, 300, 5000])
    indices = random.integers(shape[:sparse_axes] or 1, size=(count, sparse_axes)).T
    values = random.integers(-1, 2, size=(count, *shape[sparse_axes:]))
    values = values + 1j * values[::-1] if "complex" in dtype else values
    return indices.astype(random.choice(["int32", "int64"])), values.astype(dtype)


def densify(indices, values, shape):
    """The sum, and which cells have an entry."""
    sparse_shape = shape[: len(indices)]
    cells = np.ravel_multi_index(indices, sparse_shape) if len(indices) else np.zeros(len(values), int)
    dense = np.zeros((np.prod(sparse_shape, dtype=int), *values.shape[1:]), values.dtype)
    np.add.at(dense, cells, values)
    return dense.reshape(shape), np.isin(np.arange(len(dense)), cells).reshape(sparse_shape)


def assert_holds(result, dense, present):
    assert result.coalesced
    assert result.shape == dense.shape
    np.testing.assert_array_equal(fetch(result.indices), np.argwhere(present).T)
    assert_equal(result.values, dense[present])


def test_results_come_back_in_the_framework(place):
    a = example(place)
    summed, product, dense = sparse.coalesce(a), sparse.multiply(a, a), sparse.to_dense(a)
    gathered = sparse.gather(a, place.send([[1, 1], [0, 1]]))
    assert all(map(place.holds, (summed.indices, summed.values, dense, gathered, *sparse.to_csr(a))))
    assert_equal(summed.indices, np.int64([[0, 0, 1], [1, 2, 0]]))
    assert_equal(summed.values, np.float32([0, 7, 5]))
    assert_equal(product.values, np.float32([0, 49, 25]))
    assert_equal(dense, DENSE)
    assert_equal(gathered, np.float32([5, 0]))


def test_given_arrays_are_written(writable_place):
    a, dense, values = example(writable_place), writable_place.send(DENSE + 1), writable_place.send(VALUES)
    assert sparse.add_to(dense, a, alpha=-2) is dense
    assert_equal(dense, 1 - DENSE)
    assert sparse.to_dense(a, out=dense) is dense
    assert sparse.gather(dense, a.indices, out=values) is values
    assert_equal(values, np.float32([5, 7, 5, 0, 0]))


@pytest.mark.parametrize("dtype", DTYPES)
def test_agrees_with_dense_arithmetic(torch_place, dtype):
    random, send = np.random.default_rng(DTYPES.index(dtype)), torch_place.send
    for shape, axes in [((9000,), 1), ((70, 90), 2), ((5, 30, 40, 3), 3), ((900, 4, 5), 1), ((3,), 0)] * 2:
        drawn = [draw(random, shape, axes, dtype) for _ in range(2)]
        a, b = (Coo(send(indices), send(values), shape) for indices, values in drawn)
        (x, in_a), (y, in_b) = (densify(*each, shape) for each in drawn)
        alpha = 2 - 1j if "complex" in dtype else True if dtype == "bool" else 3
        total = x + np.asarray(alpha, dtype) * y
        assert_holds(sparse.coalesce(a), x, in_a)
        for first, second in ((a, b), (sparse.coalesce(a), sparse.coalesce(b))):
            assert_holds(sparse.add(first, second, alpha=alpha), total, in_a | in_b)
            nonzero = total.reshape(*shape[:axes], -1).any(-1)
            assert_holds(sparse.add(first, second, alpha=alpha, drop_zeros=True), total, nonzero)
            assert_holds(sparse.multiply(first, second), x * y, in_a & in_b)
            assert_equal(sparse.to_dense(first), x)
            for deterministic in (False, True):
                assert_equal(sparse.add_to(send(x), second, alpha=alpha, deterministic=deterministic), total)
            at_b = x[tuple(drawn[1][0])] if axes else np.broadcast_to(x, drawn[1][1].shape)
            assert_equal(sparse.gather(first, b.indices), at_b)
            assert_equal(sparse.gather(send(x), b.indices), at_b)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "complex64"])
@pytest.mark.parametrize("dense_axes", [(), (40,)])
def test_agrees_with_torch_sparse(torch, device, dtype, dense_axes):
    torch.manual_seed(1)
    shape, exact = (300, 200, *dense_axes), torch.complex128 if "complex" in dtype else torch.float64

    def draw_skewed():
        indices = (torch.rand(2, 40_000) ** 4 * torch.tensor([[300], [200]])).long()
        values = torch.randn(40_000, *dense_axes, dtype=getattr(torch, dtype))
        return torch.sparse_coo_tensor(indices, values, shape, check_invariants=True)

    def assert_close(found, expected):
        found, expected = sparse.to_torch(found).cpu(), expected.coalesce()
        assert torch.equal(found.indices(), expected.indices())
        torch.testing.assert_close(found.values(), expected.values().to(found.dtype))

    raw = [draw_skewed() for _ in range(2)]
    a, b = (sparse.coalesce(sparse.from_torch(each.to(device))) for each in raw)
    assert_close(a, raw[0].to(exact))
    x, y = (sparse.to_torch(each).cpu().to(exact) for each in (a, b))
    assert_close(sparse.add(a, b, alpha=0.3), x + 0.3 * y)
    product = sparse.to_dense(sparse.multiply(a, b)).cpu()
    torch.testing.assert_close(product, (x * y).to_dense().to(product.dtype))


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_compressed_forms_agree_with_torch(torch, device, layout):
    torch.manual_seed(2)
    dense = torch.randn(700, 500) * (torch.rand(700, 500) < torch.rand(700, 1) ** 8)
    theirs = dense.to_sparse(layout=getattr(torch, f"sparse_{layout}"))
    parts = ("crow_indices", "col_indices") if layout == "csr" else ("ccol_indices", "row_indices")
    ours = sparse.to_csr(sparse.from_torch(dense.to_sparse().to(device)), layout=layout)
    for found, name in zip(ours, (*parts, "values"), strict=True):
        assert torch.equal(found.cpu(), getattr(theirs, name)())
    assert sparse.validate(*ours[:2], dense.shape, layout=layout, nnz=len(ours[2])) is None
    assert torch.equal(sparse.to_dense(sparse.from_csr(*ours, dense.shape, layout=layout)).cpu(), dense)
    assert torch.equal(sparse.to_dense(sparse.from_torch(theirs.to(device))).cpu(), dense)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("step", [1, 2])
def test_rows_are_found_among_long_short_and_empty_ones(torch_place, index_type, step):
    random = np.random.default_rng(4)
    # Each stretch spans several of the groups in which the CPU searches.
    stretches = [random.integers(0, 4, 5000), random.integers(30, 60, 2500), random.random(200_000) < 0.02]
    lengths = np.concatenate([[0, 0], *stretches, [3000, 0, 0]])
    pointers = np.concatenate([[0], lengths.cumsum()]).astype(index_type)
    rows = np.repeat(np.arange(len(lengths)), lengths)
    indices = np.stack([rows, np.arange(len(rows)) - pointers[rows]]).astype(index_type)
    values, shape = torch_place.send(np.ones(len(rows))), (len(lengths), 3000)

    spaced = torch_place.send(indices.repeat(step, 1))[:, ::step]
    compressed, plain, _ = sparse.to_csr(Coo(spaced, values, shape, coalesced=True))
    assert_equal(compressed, pointers)
    assert_equal(plain, indices[1])
    assert_equal(sparse.from_csr(compressed, plain, values, shape).indices, indices)


@pytest.mark.parametrize("alpha", [1, -2])
@pytest.mark.parametrize("width", [15, 16])
def test_rows_of_one_operand_alone_are_added_too(torch_place, alpha, width):
    a, b = np.random.default_rng(5).integers(-9, 9, (2, 2, width)).astype(np.float16)
    operands = [
        Coo(torch_place.send([cells]), torch_place.send(rows), (3, width))
        for cells, rows in (([0, 1], a), ([1, 2], b))
    ]
    assert_equal(
        sparse.add(*operands, alpha=alpha).values, np.stack([a[0], a[1] + alpha * b[0], alpha * b[1]])
    )


def test_results_hold_exactly_their_entries(torch, device):
    ones = torch.ones(100_000, device=device)
    summed = sparse.coalesce(Coo(ones.long()[None], ones, (2,)))
    assert summed.values.tolist() == [100_000]
    assert [each.untyped_storage().nbytes() for each in (summed.indices, summed.values)] == [8, 4]


def test_a_bad_index_says_where_and_changes_nothing(torch_place):
    dense = torch_place.send(DENSE)
    bad = Coo(torch_place.send(INDICES + (np.arange(5) == 1)), torch_place.send(VALUES), (2, 3))
    with pytest.raises(IndexError, match=r"add_to: indices\[1, 1\]: expected .* 0 to 2, found 3") as caught:
        sparse.add_to(dense, bad)
    assert caught.value.position == (1, 1)
    assert_equal(dense, DENSE)
    with pytest.raises(IndexError, match=r"b_indices\[1, 1\]"):
        sparse.add(example(torch_place), bad, deferred=True)
    sparse.add_to(dense, bad, deferred=True)
    with pytest.raises(IndexError, match=r"indices\[1, 1\]"):
        sorus.synchronize()
    assert_equal(dense, np.float32([[0, 0, 7], [10, 0, 0]]))


@pytest.mark.parametrize("deferred", [False, True])
def test_a_broken_rule_says_which_and_where(torch_place, deferred):
    compressed = torch_place.send([[0, 2, 2, 3], [0, 1, 3, 3], [1, 1, 1, 3]])
    plain = torch_place.send([[1, 3, 0], [2, 1, 1], [0, 1, 2]])

    def check():
        sparse.validate(compressed, plain, (3, 3, 4), deferred=deferred)
        sorus.synchronize()

    with pytest.raises(sorus.Error, match=r"plain\[2\] of batch 1: expected more than the 1") as caught:
        check()
    error = caught.value
    assert (error.rule, error.batch, error.row, error.position) == ("order", 1, 1, 2)
    assert isinstance(error, IndexError)
    assert isinstance(error, ValueError)
    with pytest.raises(ValueError, match="compressed: expected shape") as caught:
        sparse.validate(compressed, plain, (3, 4, 4))
    assert (caught.value.rule, caught.value.row) == ("shape", None)
    sparse.validate(
        compressed[:2], plain[:2], (2, 6, 12), layout="bsr", blocksize=(2, 3), sorted_distinct=False
    )


def test_a_new_shape_is_checked_like_the_first():
    a = Coo(INDICES, VALUES, (9, 9))
    a.shape = [2, 3]
    with pytest.raises(TypeError, match="shape: expected a sequence of integers"):
        a.shape = 6
    assert_equal(sparse.to_dense(a), DENSE)


def test_wrong_arguments_are_refused():
    a = Coo(INDICES, VALUES, (2, 3))
    for kind, message, call in [
        (TypeError, "add: b: expected a sorus.sparse.Coo, found ndarray", lambda: sparse.add(a, DENSE)),
        (TypeError, "shape: expected a sequence of integers", lambda: Coo(INDICES, VALUES, (2.0, 3))),
        (ValueError, "shape: expected at most 32 64-bit", lambda: Coo(INDICES, VALUES, (2, 2**63))),
        (TypeError, "alpha: expected a number, found str", lambda: sparse.add(a, a, alpha="2")),
        (TypeError, "alpha: expected a real number", lambda: sparse.add_to(DENSE.copy(), a, alpha=1j)),
        (ValueError, "alpha: expected a number that", lambda: sparse.add(a, a, alpha=10**400)),
        (ValueError, "layout: expected one of 'csr', 'csc'", lambda: sparse.to_csr(a, layout="bsr")),
        (ValueError, "dense: expected a writable", lambda: sparse.add_to(np.broadcast_to(DENSE, (2, 3)), a)),
    ]:
        with pytest.raises(kind, match=message) as caught:
            call()
        assert isinstance(caught.value, sorus.Error)
