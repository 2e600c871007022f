"""The operators of sorus.torch under PyTorch's tracing and compiling."""

import pytest

import sorus
from layers import FORESTS, FUNCTIONS, case, hinge, new_forest, st, tensors, torch, with_gradients


@pytest.fixture(autouse=True)
def _nothing_is_compiled_yet():
    torch.compiler.reset()


class Recorder(torch.utils._python_dispatch.TorchDispatchMode):
    """Keeps the arguments of the last call of each of Sorus's operators."""

    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        if operator.namespace == "sorus":
            self.calls[operator.name().removeprefix("sorus::")] = arguments
        return operator(*arguments, **keywords or {})


OPERATORS = sorted(torch.ops.sorus)


@pytest.fixture
def calls(device):
    with Recorder() as recorder:
        for name in FUNCTIONS:
            with_gradients(*case(name, device))
        function, arguments = hinge("fern", fused=True, sparse=True)
        with_gradients(function, tensors(device, *arguments))
        st.argsort(torch.rand(3, 4, device=device))
    return recorder.calls


@pytest.mark.parametrize("name", OPERATORS)
def test_opcheck(name, calls):
    def fresh(argument):
        if not isinstance(argument, torch.Tensor):
            return argument
        return argument.detach().requires_grad_(argument.is_floating_point() and "backward" not in name)

    results = torch.library.opcheck(getattr(torch.ops.sorus, name).default, tuple(map(fresh, calls[name])))
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_compiles_to_one_graph(name, device):
    function, arguments = case(name, device)
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(with_gradients(compiled, arguments), with_gradients(function, arguments))


def gradients_of(model, forward, x):
    model.zero_grad()
    y = forward(x)
    y.square().sum().backward()
    return [y, *(each.grad.to_dense() for each in model.parameters() if each.requires_grad)]


@pytest.mark.parametrize("name", FORESTS[::3])
def test_one_graph_serves_any_batch(name):
    forest = new_forest(name)
    compiled = torch.compile(forest, fullgraph=True, dynamic=True, backend="aot_eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        for x in (torch.randn(7, 6), torch.randn(11, 6)):
            torch.testing.assert_close(gradients_of(forest, compiled, x), gradients_of(forest, forest, x))


class Network(torch.nn.Module):
    """A layer of each sort, on channels-last images."""

    def __init__(self):
        super().__init__()
        self.forest = new_forest("RandomHingeForest", reduce="mean")
        self.fern = new_forest("RandomHingeFernFusedLinear", bias=False)
        self.conv, self.pool, self.deconv = st.FlexConv(4, 3, 2), st.FlexPool(), st.FlexDeconv(3, 2, 2)

    def forward(self, images):
        images = images.contiguous(memory_format=torch.channels_last)
        positions = self.forest(images).flatten(1, 2).mT
        features = self.fern(images).flatten(2, 3)[..., 0]
        neighbors, _ = st.points.knn(positions, 3)
        features = self.pool(self.conv(features, positions, neighbors), neighbors)
        return st.sort(self.deconv(features, positions, neighbors))[0]


def test_inductor_compiles_a_network(device):
    network, images = Network().to(device, torch.float64), torch.randn(2, 6, 3, 4, device=device).double()
    mode = "reduce-overhead" if device == "cuda" else None
    compiled = torch.compile(network, fullgraph=True, mode=mode)
    expected = gradients_of(network, network, images)
    for _ in range(3):  # The third call replays CUDA graphs.
        torch.testing.assert_close(gradients_of(network, compiled, images), expected)


@pytest.mark.filterwarnings("error:Error detected in", "error:Dynamo does not know")
@pytest.mark.parametrize(("uses", "fullgraph"), [(1, True), (1, False), (2, False)])
def test_sparse_gradients_survive_compiling(uses, fullgraph):
    def forward(x):
        return forest(x) if uses == 1 else forest(x) * forest(-x)

    forest, x = new_forest("RandomHingeForest", sparse=True), torch.randn(7, 6)
    found = gradients_of(forest, torch.compile(forward, fullgraph=fullgraph), x)
    assert forest.weights.grad.is_sparse
    torch.testing.assert_close(found, gradients_of(forest, forward, x))


def test_a_forest_can_be_exported():
    forest, x = new_forest("RandomHingeForestFusedLinear"), torch.randn(7, 6)
    exported = torch.export.export(forest, (x,))
    torch.testing.assert_close(exported.module()(-x), forest(-x))


def test_compiled_code_still_checks_its_arguments():
    function, (x, thresholds, ordinals, weights) = case("tree", "cpu")
    with pytest.raises(sorus.Error, match="weights: expected 4 trees"):
        torch.compile(function, fullgraph=True, backend="aot_eager")(x, thresholds, ordinals, weights[:3])
