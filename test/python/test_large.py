"""Results of more than 2^31 elements on the GPU. The CPU runs the same checks at a small size."""

import pytest

import sorus
from places import torch_for
from sorus import points, sparse


@pytest.fixture
def torch(device):
    torch = torch_for(device)
    if device == "cuda":
        torch.cuda.empty_cache()
        if torch.cuda.mem_get_info()[0] < 60 << 30:
            pytest.skip("needs 60 GiB on the GPU")
    torch.manual_seed(0)
    with torch.device(device):
        yield torch


@pytest.fixture
def many(device):
    return 2**31 if device == "cuda" else 2**16


def whole_numbers(torch, *shape):
    """Their sums are the same in any order."""
    return torch.randint(-2, 3, shape).half()


def check_batch_repeats(torch, many, call, *batched):
    """Repeats a batch until the result has over `many` elements. The result must repeat with it."""
    expected = call(*batched)
    repeats = many // expected.numel() + 2
    found = call(*(tensor.repeat(repeats, *[1] * (tensor.ndim - 1)) for tensor in batched))
    for part in found.view(repeats, *expected.shape).split(repeats // 8 + 1):
        assert torch.equal(part, expected.expand_as(part))


@pytest.mark.parametrize("spatial", [(), (5,)])
@pytest.mark.parametrize(
    "name", ["forward", "fused", "leaves", "margins", "paths", "backward", "ordered", "fused dx"]
)
def test_hinge(torch, many, name, spatial):
    trees, channels, tree = 33, 40, sorus.tree
    x, grad = whole_numbers(torch, 7, channels, *spatial), whole_numbers(torch, 7, trees, *spatial)
    nodes = whole_numbers(torch, trees, 7) + 0.5, torch.randint(channels, (trees, 7))
    forest, linear = (*nodes, whole_numbers(torch, trees, 8)), whole_numbers(torch, trees, trees)
    calls = {
        "forward": lambda x, _: tree.forward(x, *forest),
        "fused": lambda x, _: tree.forward(x, *forest, linear=linear),
        "leaves": lambda x, _: tree.leaves(x, *nodes),
        "margins": lambda x, _: tree.margins(x, *nodes)[1],
        "paths": lambda x, _: tree.paths(x, *nodes),
        "backward": lambda x, grad: tree.backward(x, *forest, grad).x,
        "ordered": lambda x, grad: tree.backward(x, *forest, grad, deterministic=True, needs=["x"]).x,
        "fused dx": lambda x, grad: tree.backward(x, *forest, grad, linear=linear, needs=["x"]).x,
    }
    check_batch_repeats(torch, many, calls[name], x, grad)


@pytest.mark.parametrize(
    "name", ["knn", "pool", "pool backward", "conv", "deconv", "conv backward", "deconv backward"]
)
def test_points(torch, many, name):
    channels, count = 64, 301
    features, positions = whole_numbers(torch, 3, channels, count), whole_numbers(torch, 3, 3, count)
    neighbors = torch.randint(count, (3, 2, count), dtype=torch.int32)
    weights = whole_numbers(torch, 3, channels, channels), whole_numbers(torch, channels, channels)
    calls = {
        "knn": lambda f, p, n: points.knn(p, 33)[0],
        "pool": lambda f, p, n: points.flex_pool(f, n)[0],
        "pool backward": lambda f, p, n: points.flex_pool_backward(points.flex_pool(f, n)[1], f),
        "conv": lambda f, p, n: points.flex_conv(f, p, n, *weights),
        "deconv": lambda f, p, n: points.flex_deconv(f, p, n, *weights),
        "conv backward": lambda f, p, n: points.flex_conv_backward(f, p, n, *weights, f).features,
        "deconv backward": lambda f, p, n: points.flex_deconv_backward(f, p, n, *weights, f).features,
    }
    check_batch_repeats(torch, many, calls[name], features, positions, neighbors)


def test_sparse_cells(torch, many):
    shape = (many // 1024 + 1, 1024)
    indices = torch.tensor([[shape[0] - 1, 0, shape[0] - 1], [1023, 5, 1023]], dtype=torch.int32)
    a = sparse.Coo(indices, torch.tensor([1.0, 2.0, 4.0]).half(), shape)
    dense = sparse.to_dense(a)
    sparse.add_to(dense, a, alpha=2)
    assert (dense[-1, -1], dense[0, 5], dense.count_nonzero()) == (15, 6, 2)
    assert sparse.gather(dense, indices).tolist() == [15, 6, 15]


def test_sparse_rows(torch, many):
    entries = many // 1024 + 2
    rows = torch.empty(entries, 1024, dtype=torch.half).random_(-2, 3)
    order = torch.randperm(entries)
    a = sparse.Coo(order[None], rows, rows.shape)
    coalesced = sparse.coalesce(a)
    assert torch.equal(coalesced.values[order], rows)
    assert torch.equal(sparse.gather(coalesced, order[None]), rows)
    assert torch.equal(sparse.to_dense(a), coalesced.values)
    assert torch.equal(sparse.add(a, coalesced).values, 2 * coalesced.values)
    assert torch.equal(sparse.multiply(coalesced, coalesced).values, coalesced.values.square())
