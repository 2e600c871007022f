"""The functions of sorus.torch: their values and derivatives, and how they fit into PyTorch."""

import numpy as np
import pytest

import sorus
from forests import assert_matches, fused_oracle, oracle, random_forest, random_layer, refused
from layers import A_CELLS, B_CELLS, FUNCTIONS, SHAPE, case, hinge, normal, st, tensors, torch, with_gradients
from sorus.sparse import Coo

every_function = pytest.mark.parametrize("name", FUNCTIONS)


@every_function
def test_gradcheck(name, device):
    assert torch.autograd.gradcheck(*case(name, device), nondet_tol=1e-12)


@every_function
def test_each_gradient_can_be_asked_for_alone(name, device):
    function, arguments = case(name, device)
    reals = [each for each in arguments if each.requires_grad]
    for wanted, expected in zip(reals, with_gradients(function, arguments)[1:], strict=True):
        alone = [each if each is wanted else each.detach() for each in arguments]
        torch.testing.assert_close(with_gradients(function, alone)[1], expected)


@every_function
def test_a_second_derivative_is_right_or_raises(name, device):
    function, arguments = case(name, device)
    if not name.startswith(("tree", "fern", "flex")):
        assert torch.autograd.gradgradcheck(function, arguments, nondet_tol=1e-12)
        return
    # The upstream gradient is a constant, for which once_differentiable would let a zero through.
    result = function(*arguments)
    (first,) = torch.autograd.grad(result.sum(), arguments[0], create_graph=True)
    if name == "flex_pool":
        assert not first.requires_grad  # It is piecewise constant.
        (first,) = torch.autograd.grad(function(*arguments).square().sum(), arguments[0], create_graph=True)
    with pytest.raises(sorus.Error, match="second derivatives"):
        (first.square().sum() + result.sum()).backward()


def test_a_second_derivative_of_sparse_gradients_raises(device):
    function, arguments = hinge("tree", sparse=True)
    arguments = tensors(device, *arguments)
    (first,) = torch.autograd.grad(function(*arguments).sum(), arguments[3], create_graph=True)
    with pytest.raises(sorus.Error, match="second derivatives"):
        first.to_dense().square().sum().backward()


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_forward_mode_raises_instead_of_dropping_the_tangent():
    function, (x, *rest) = case("tree", "cpu")
    x, rest = x.detach(), [each.detach() for each in rest]
    with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        function(torch.autograd.forward_ad.make_dual(x, torch.ones_like(x)), *rest)
    with pytest.raises(RuntimeError):
        torch.func.jvp(lambda x: function(x, *rest), (x,), (torch.ones_like(x),))


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_vmap_maps_over_forests():
    function, (x, thresholds, ordinals, weights) = case("fern mean", "cpu")
    stacked = torch.stack([weights, weights.flip(1)])
    mapped = torch.vmap(lambda each: function(x, thresholds, ordinals, each))
    torch.testing.assert_close(mapped(stacked)[1], function(x, thresholds, ordinals, stacked[1]))
    assert torch.autograd.gradcheck(mapped, [stacked.detach().requires_grad_()], fast_mode=True)


def test_hinge_matches_the_oracle(kind, device):
    model, grad = random_forest(kind, spatial=(2,), dtype=np.float64)
    linear, bias, upstream = random_layer(grad)
    x, thresholds, ordinals, weights, *layer = tensors(device, *model, linear, bias)
    forest = getattr(st, kind)
    y = forest.forward(x, thresholds, ordinals, weights, linear=layer[0], bias=layer[1])
    found = torch.autograd.grad(y, (x, thresholds, weights, *layer), y.new_tensor(upstream))
    mixed, expected = fused_oracle(kind, model, linear, bias, upstream)
    for each, right in zip((y, *found), (mixed, *expected.values()), strict=True):
        assert_matches(each, right)

    each_tree = oracle(kind, model, grad)[0]
    for reduce, right in ((None, each_tree), ("sum", each_tree.sum(1)), ("mean", each_tree.mean(1))):
        assert_matches(forest.forward(x, thresholds, ordinals, weights, reduce=reduce), right)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_16_bit_mean_neither_overflows_nor_drifts(device, dtype):
    trees = 259  # whose reciprocal bfloat16 holds to only 0.2%, and whose sum passes the range of float16
    x, thresholds = (torch.full(shape, 1, dtype=dtype, device=device) for shape in ((1, 1), (trees, 1)))
    weights = torch.full((trees, 2), 512, dtype=dtype, device=device)
    mean = st.tree.forward(2 * x, thresholds, thresholds.long() - 1, weights, reduce="mean")
    assert mean.item() == pytest.approx(512, rel=torch.finfo(dtype).eps / 2)


def test_a_wrong_reduce_is_refused():
    _, (*model, linear, _) = case("tree linear", "cpu")
    with refused(ValueError, "reduce: expected None, 'sum' or 'mean', found 'max'"):
        st.tree.forward(*model, reduce="max")
    with refused(ValueError, "reduce: expected None with linear"):
        st.tree.forward(*model, linear=linear, reduce="sum")


def test_a_bad_index_raises_at_once_on_the_cpu_and_later_on_a_gpu(device):
    function, (x, thresholds, ordinals, weights) = case("tree", device)
    if device == "cuda":
        assert function(x, thresholds, ordinals + 99, weights).isnan().all()
    with refused(IndexError, r"ordinals\["):
        sorus.synchronize() if device == "cuda" else function(x, thresholds, ordinals + 99, weights)


def test_to_dense_raises_a_bad_index_at_once(device):
    function, (indices, values) = case("to_dense", device)
    with refused(IndexError, "indices"):
        function(indices + 2, values)


@pytest.mark.parametrize("name", ["tree", "flex_conv", "multiply"])
def test_a_write_between_the_passes_is_noticed(name):
    function, arguments = case(name, "cpu")
    result = function(*arguments)
    with torch.no_grad():
        sorus.sort(arguments[-1], out={"values": arguments[-1]})
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_the_gradient_of_a_sort(device):
    x, upstream = tensors(device, [3.0, 1, 2], [10.0, 20, 30])
    values, indices = st.sort(x)
    assert torch.autograd.grad(values, x, upstream)[0].tolist() == [30, 10, 20]
    assert indices.tolist() == st.argsort(x).tolist() == [1, 2, 0]
    assert not indices.requires_grad
    assert st.argsort(x, descending=True, index_dtype=torch.int32).dtype == torch.int32
    assert torch.autograd.grad(st.sort(x[0])[0], x)[0].tolist() == [1, 0, 0]


def test_the_gradient_of_coalesce(device):
    indices, values, upstream = tensors(
        device, [[1, 0, 1, 0, 0], [0, 2, 0, 1, 1]], [4.0, 7, 1, 3, -3], [1.0, 2, 3]
    )
    result = st.sparse.coalesce(Coo(indices, values, (2, 3)))
    assert (result.values.tolist(), result.shape, result.coalesced) == ([0, 7, 5], (2, 3), True)
    assert torch.autograd.grad(result.values, values, upstream)[0].tolist() == [3, 2, 3, 1, 1]
    kept = st.sparse.coalesce(Coo(indices, values, (2, 3)), drop_zeros=True)
    assert torch.autograd.grad(kept.values, values, upstream[1:])[0].tolist() == [3, 2, 3, 0, 0]


def test_a_nan_that_meets_no_entry_leaves_no_gradient(device):
    a_cells, a, b_cells, b = tensors(device, [[0, 2]], [torch.nan, 2], [[2, 3]], [3, torch.inf])
    product = st.sparse.multiply(Coo(a_cells, a, (4,)), Coo(b_cells, b, (4,)))
    assert [each.tolist() for each in torch.autograd.grad(product.values.sum(), (a, b))] == [[0, 3], [2, 0]]


def test_complex_values(device):
    def function(a_values, b_values):
        a, b = Coo(a_cells, a_values, SHAPE[:2]), Coo(b_cells, b_values, SHAPE[:2])
        return st.sparse.to_dense(st.sparse.multiply(st.sparse.add(a, b, alpha=1 - 2j), a))

    a_cells, b_cells, *parts = tensors(device, A_CELLS, B_CELLS, *normal((6, 2), (4, 2)))
    assert torch.autograd.gradcheck(function, [torch.view_as_complex(each) for each in parts])


def test_gradients_pass_through_pytorchs_sparse_tensors(device):
    def function(values):
        tensor = torch.sparse_coo_tensor(cells, values, SHAPE, check_invariants=True)
        a = st.sparse.from_torch(tensor)
        return st.sparse.to_torch(st.sparse.multiply(a, a)).to_dense()

    cells, values = tensors(device, A_CELLS, *normal((6, 2)))
    assert torch.autograd.gradcheck(function, [values])


@pytest.mark.parametrize("alpha", [np.float32(2), np.int64(2), 2 + 0j], ids=repr)
def test_alpha_is_any_kind_of_number(alpha):
    values = torch.tensor([3.0], requires_grad=True)
    a = Coo(torch.tensor([[1]]), values, (2,))
    total = st.sparse.add(a, a, alpha=alpha).values
    total.backward()
    assert (total.item(), values.grad.item()) == (9, 3)


def test_sparse_operands_are_checked():
    a = Coo(*case("coalesce", "cpu")[1], SHAPE)
    with refused(TypeError, "b: expected a sorus.sparse.Coo, found Tensor"):
        st.sparse.multiply(a, a.values)
    with refused(TypeError, "alpha: expected a number, found a tensor"):
        st.sparse.add(a, a, alpha=torch.ones((), requires_grad=True))


@pytest.mark.parametrize("narrowed", ["first", "rest"])
@pytest.mark.parametrize(
    "name", ["tree", "fern linear", "tree sum", "flex_conv", "flex_deconv", "knn ragged", "add"]
)
def test_autocast_takes_any_mixture_of_types(name, narrowed, device):
    function, arguments = case(name, device)
    reals = [index for index, each in enumerate(arguments) if each.requires_grad]
    exact = list(arguments)
    for index in reals:
        rounded = arguments[index].detach().bfloat16()
        is_narrow = (index == reals[0]) == (narrowed == "first")
        arguments[index] = (rounded if is_narrow else rounded.float()).requires_grad_()
        exact[index] = rounded.double().requires_grad_()
    with torch.autocast(device, torch.bfloat16):
        result = function(*arguments)
    found = with_gradients(lambda *_: result, arguments)
    assert [each.dtype for each in found[1:]] == [arguments[index].dtype for index in reals]
    for each, right in zip(found, with_gradients(function, exact), strict=True):
        assert (each - right).norm() <= 0.01 * right.norm()


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("autocast", [False, True])
def test_an_argument_that_is_no_tensor_is_named(name, autocast):
    function, arguments = case(name, "cpu")
    for at, argument in enumerate(arguments):
        message = r"for argument '\w+' but instead found type 'list\b"
        with torch.autocast("cpu", enabled=autocast), pytest.raises(RuntimeError, match=message):
            function(*arguments[:at], argument.tolist(), *arguments[at + 1 :])


def test_without_autocast_types_must_fit():
    function, (x, thresholds, ordinals, weights) = case("tree", "cpu")
    with refused(TypeError, "thresholds: expected float32"):
        function(x.float(), thresholds.bfloat16(), ordinals, weights.bfloat16())


@pytest.mark.parametrize(
    ("name", "owner", "function_name"),
    [
        ("tree", sorus.tree, "backward"),
        ("flex_deconv", sorus.points, "flex_deconv"),
        ("flex_pool", sorus.points, "flex_pool_backward"),
    ],
)
def test_pytorchs_switch_asks_for_determinism(name, owner, function_name, monkeypatch, deterministic):
    real, asked = getattr(owner, function_name), []

    def recording(*arguments, **keywords):
        asked.append(keywords["deterministic"])
        return real(*arguments, **keywords)

    monkeypatch.setattr(owner, function_name, recording)
    with_gradients(*case(name, "cpu"))
    torch.use_deterministic_algorithms(False)
    with_gradients(*case(name, "cpu"))
    assert asked == [True, False]
