"""sorus.torch on a GPU: no waits, CUDA graphs, streams and repeatable bits."""

import copy

import pytest

from layers import FORESTS, FUNCTIONS, SPARSE_RESULTS, case, new_forest, st, torch, with_gradients
from places import torch_for

pytestmark = pytest.mark.gpu

# About 0.3 s, far longer than the host takes to queue a step.
DELAY_CYCLES = 500_000_000


@pytest.fixture(autouse=True)
def _pytorch_has_cuda():
    torch_for("cuda")


class Clouds(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.pool, self.deconv = st.FlexConv(6, 8), st.FlexPool(), st.FlexDeconv(8, 4)

    def forward(self, features):
        positions = features[:, :3]
        neighbors, _ = st.points.knn(positions, 8)
        pooled = self.pool(self.conv(features, positions, neighbors), neighbors)
        return st.sort(self.deconv(pooled, positions, neighbors))[0]


class Training:
    def __init__(self, name, **options):
        torch.manual_seed(1)
        layer = Clouds() if name == "clouds" else new_forest(name, **options)
        self.model = torch.nn.Sequential(torch.nn.BatchNorm1d(6), layer).cuda()
        self.optimizer = torch.optim.SGD(self.model.parameters(), 1e-3)
        self.x = torch.randn(4, 6, 3000, device="cuda")
        self.step()

    def backward(self):
        self.optimizer.zero_grad()
        self.model(self.x).square().mean().backward()

    def step(self):
        self.backward()
        self.optimizer.step()


def waits_in(work):
    """The calls of the CUDA runtime or driver that wait, by any library in the process."""
    with torch.profiler.profile() as profile, torch.profiler.record_function("work"):
        work()
    events = profile.events()
    span = next(each.time_range for each in events if each.name == "work" and each.device_type.name == "CPU")
    assert any("sorus" in each.name and each.device_type.name == "CUDA" for each in events)
    during = [each.name for each in events if span.start <= each.time_range.start <= span.end]
    return [name for name in during if "Synchronize" in name or name in ("cudaMemcpy", "cudaFree")]


@pytest.mark.parametrize("name", [*FORESTS, "clouds"])
def test_a_training_step_never_waits(name):
    training = Training(name)
    assert waits_in(training.step) == []
    torch.cuda.set_sync_debug_mode("error")
    try:
        torch.cuda._sleep(DELAY_CYCLES)
        training.step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not torch.cuda.current_stream().query()


@pytest.mark.parametrize("name", FORESTS[::3])
def test_a_sparse_backward_pass_waits_once(name):
    assert len(waits_in(Training(name, sparse=True).backward)) == 1


@pytest.mark.parametrize("name", [*FORESTS, "clouds"])
def test_a_captured_step_trains_like_an_eager_one(name):
    eager, captured, graph = Training(name), Training(name), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured.step()
    before = copy.deepcopy(captured.model.state_dict())
    for _ in range(3):
        captured.x.copy_(eager.x.normal_())
        eager.step()
        graph.replay()
    torch.testing.assert_close(captured.model.state_dict(), eager.model.state_dict(), rtol=1e-4, atol=1e-5)
    assert not torch.equal(captured.model[0].weight, before["0.weight"])


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name not in SPARSE_RESULTS])
def test_a_function_and_its_gradients_can_be_captured(name):
    expected, graph = with_gradients(*case(name, "cuda")), torch.cuda.CUDAGraph()
    function, arguments = case(name, "cuda")
    with torch.cuda.graph(graph):
        found = with_gradients(function, arguments)
    graph.replay()
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize(
    ("name", "options"), [*((name, {}) for name in [*FORESTS, "clouds"]), (FORESTS[0], {"sparse": True})]
)
def test_deterministic_steps_repeat_their_bits(name, options, deterministic):
    training, runs = Training(name, **options), []
    for _ in range(4):
        training.backward()
        runs.append([each.grad.to_dense() for each in training.model.parameters() if each.requires_grad])
    torch.testing.assert_close(runs[1:], runs[:-1], rtol=0, atol=0)


def test_both_passes_follow_a_side_stream():
    expected = with_gradients(*case("tree linear", "cuda"))
    function, (x, *rest) = case("tree linear", "cuda")
    late = torch.zeros_like(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(DELAY_CYCLES // 10)
        found = with_gradients(function, [late.copy_(x.detach()).requires_grad_(), *rest])
    torch.cuda.synchronize()
    torch.testing.assert_close(found, expected)
