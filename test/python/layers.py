"""Small cases of every differentiable function and module of sorus.torch."""

import pytest

from forests import random_forest, random_layer
from sorus.sparse import Coo

torch = pytest.importorskip("torch")
st = pytest.importorskip("sorus.torch")

SHAPE = (3, 4, 2)
A_CELLS = [[2, 0, 2, 1, 0, 2], [1, 3, 1, 0, 2, 3]]
B_CELLS = [[0, 2, 1, 0], [3, 1, 2, 3]]


def tensors(device, *arrays):
    """Reals become float64 that requires grad."""
    made = [torch.as_tensor(each, device=device).clone() for each in arrays]
    return [each.double().requires_grad_() if each.is_floating_point() else each for each in made]


def normal(*shapes):
    generator = torch.Generator().manual_seed(3)
    return [torch.randn(shape, generator=generator) for shape in shapes]


def hinge(kind, fused=False, **options):
    model, grad = random_forest(kind, batch=2, spatial=(2,), leaf=(2,))
    forest = getattr(st, kind)

    def function(x, thresholds, ordinals, weights, linear=None, bias=None):
        return forest.forward(x, thresholds, ordinals, weights, linear=linear, bias=bias, **options)

    # Margins that tie have no derivative.
    x = torch.as_tensor(model.x) + normal(model.x.shape)[0] / 100
    return function, [x, *model[1:], *(random_layer(grad)[:2] if fused else ())]


def cloud():
    """Features, positions, neighbours, theta and bias, with fewer neighbourhoods than points."""
    features, positions, theta, bias = normal((2, 3, 6), (2, 2, 6), (2, 3, 4), (3, 4))
    neighbors = [[[0, 2, 5, -1], [1, 3, -1, 2], [4, 3, 0, 1]], [[3, 1, 1, 4], [0, 5, 2, 3], [2, 4, 0, -1]]]
    return [features, positions, neighbors, theta, bias]


def distances(positions, queries=None, lengths=None):
    neighbors, found = st.points.knn(positions, 3, queries=queries, lengths=lengths)
    return found.masked_fill(neighbors < 0, 0)


def on_coos(operation, count, **options):
    def function(*parts):
        coos = [Coo(indices, values, SHAPE) for indices, values in zip(parts[::2], parts[1::2], strict=True)]
        result = operation(*coos, **options)
        return result.values if isinstance(result, Coo) else result

    a_values, b_values = normal((6, 2), (4, 2))
    return function, [A_CELLS, a_values, B_CELLS, b_values][: 2 * count]


# By name: a function of tensors that returns one, and its arguments.
FUNCTIONS = {
    "tree": hinge("tree"),
    "fern": hinge("fern"),
    "tree linear": hinge("tree", fused=True),
    "fern linear": hinge("fern", fused=True),
    "tree sum": hinge("tree", reduce="sum"),
    "fern mean": hinge("fern", reduce="mean"),
    "flex_conv": (st.points.flex_conv, cloud()),
    "flex_deconv": (st.points.flex_deconv, cloud()),
    "flex_pool": (lambda *arguments: st.points.flex_pool(*arguments)[0], cloud()[:3:2]),
    "knn": (distances, normal((2, 3, 6))),
    "knn ragged": (distances, [*normal((2, 3, 6), (2, 3, 4)), [2, 6]]),
    "sort": (lambda x: st.sort(x, 0, descending=True, index_dtype="int32")[0], normal((5, 3))),
    "coalesce": on_coos(st.sparse.coalesce, 1),
    "add": on_coos(st.sparse.add, 2, alpha=-2.5),
    "multiply": on_coos(st.sparse.multiply, 2),
    "to_dense": on_coos(st.sparse.to_dense, 1),
    "gather": (st.sparse.gather, [*normal(SHAPE), A_CELLS]),
    "gather coo": (
        lambda indices, values, wanted: st.sparse.gather(Coo(indices, values, SHAPE), wanted),
        [A_CELLS, *normal((6, 2)), B_CELLS],
    ),
}
SPARSE_RESULTS = ("coalesce", "add", "multiply")


def case(name, device):
    function, arguments = FUNCTIONS[name]
    return function, tensors(device, *arguments)


def with_gradients(function, arguments):
    """The result, and then the gradients of a sum that weighs each of its elements differently."""
    result = function(*arguments)
    weights = torch.arange(result.numel(), device=result.device).view(result.shape).cos().to(result.dtype)
    return [result, *torch.autograd.grad(result, [each for each in arguments if each.requires_grad], weights)]


def new_forest(name, **options):
    """Five trees or ferns of depth 3 on six channels, whose leaves have two outputs."""
    sizes = (6, 5, 4, 3) if "Fused" in name else (6, 5, 3)
    torch.manual_seed(5)
    return getattr(st, name)(*sizes, 2, **{"leaf_std": 1} | options)


FORESTS = [f"RandomHinge{kind}{form}" for form in ("", "FusedLinear") for kind in ("Forest", "Fern")]
