"""Streams, graphs and the kinds of GPU memory."""

import gc

import numpy as np
import pytest

import sorus
from forests import assert_gradients_match, assert_matches, oracle, random_forest, refused
from places import Foreign, Place, torch_for

pytestmark = pytest.mark.gpu

MODEL, GRAD = random_forest()
Y, GRADIENTS = oracle("tree", MODEL, GRAD)
ON_GPU = Place("torch-cuda")
# About 30 ms, far longer than the host takes to queue what follows.
DELAY_CYCLES = 50_000_000


@pytest.fixture
def torch():
    return torch_for("cuda")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def inputs(torch):
    tensors = ON_GPU.send_all(MODEL)
    sorus.tree.forward(*tensors)  # Loading a kernel waits for the device, which would hide a missing order.
    return tensors


@pytest.fixture
def side_stream(torch):
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        yield stream
    stream.synchronize()


def arriving_late(torch, tensor):
    """A tensor of zeros, which the current stream fills from `tensor` only after a delay."""
    late = torch.zeros_like(tensor)
    torch.cuda.synchronize()
    torch.cuda._sleep(DELAY_CYCLES)
    return late.copy_(tensor)


@pytest.mark.parametrize("deferred", [False, True])
@pytest.mark.parametrize("wrap", [lambda tensor: tensor, Foreign], ids=["torch", "foreign"])
def test_work_follows_the_current_stream(torch, inputs, side_stream, wrap, deferred):
    x = arriving_late(torch, inputs[0])
    assert_matches(sorus.tree.forward(wrap(x), *inputs[1:], deferred=deferred), Y)


def test_a_deferred_call_does_not_wait(torch, inputs, side_stream):
    sorus.tree.forward(*inputs, deferred=True)
    torch.cuda._sleep(5 * DELAY_CYCLES)
    y = sorus.tree.forward(*inputs, deferred=True)
    assert not side_stream.query()
    assert_matches(y, Y)


def test_cupy_work_follows_its_current_stream(torch, cupy, inputs, side_stream):
    parameters = Place("cupy-cuda").send_all(MODEL[1:])
    with cupy.cuda.ExternalStream(side_stream.cuda_stream):
        x = cupy.from_dlpack(arriving_late(torch, inputs[0]))
        assert_matches(sorus.tree.forward(x, *parameters, deferred=True), Y)


@pytest.mark.parametrize("handle", [1, 2], ids=["legacy", "per thread"])
def test_cupy_may_use_either_default_stream(cupy, inputs, handle):
    with cupy.cuda.ExternalStream(handle):
        x = cupy.asarray(MODEL.x)
        assert_matches(sorus.tree.forward(x, *inputs[1:], deferred=True), Y)


@pytest.mark.parametrize("other", ["sorus-cuda", "cupy-cuda", "jax-cuda"])
def test_a_call_waits_for_the_stream_of_another_frameworks_input(torch, inputs, side_stream, other):
    x = Place(other).send(MODEL.x)
    assert_matches(sorus.tree.forward(x, *inputs[1:3], arriving_late(torch, inputs[3]), deferred=True), Y)


@pytest.mark.parametrize("other", ["sorus-cuda", "cupy-cuda"])
def test_another_frameworks_stream_waits_for_its_output(torch, inputs, side_stream, other):
    out = Place(other).send(GRAD)
    sorus.tree.forward(arriving_late(torch, inputs[0]), *inputs[1:], out=out, deferred=True)
    assert_matches(out, Y)


def test_a_consumers_stream_waits_for_a_tensor(torch, inputs):
    tensor = sorus.Tensor(arriving_late(torch, inputs[0]))
    with torch.cuda.stream(torch.cuda.Stream()):
        assert_matches(torch.from_dlpack(tensor), MODEL.x)
    for stream in (None, -1, 1, 2):
        assert_matches(torch.from_dlpack(tensor.__dlpack__(stream=stream)), MODEL.x)


def test_a_fault_stays_with_its_stream(torch, inputs):
    bad = inputs[2] + 99
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        sorus.tree.forward(*inputs[:2], bad, inputs[3], deferred=True)
    torch.cuda.synchronize()
    assert_matches(sorus.tree.forward(*inputs), Y)
    with refused(IndexError, "ordinals"):
        sorus.synchronize()


def test_a_graph_replays_on_new_data_and_reports_its_faults(torch, inputs):
    x, thresholds, ordinals, weights = inputs
    grad = ON_GPU.send(GRAD)
    # Strided weights pass through scratch, which must belong to the graph too.
    captured = (torch.zeros_like(x), thresholds, ordinals, weights.mT.contiguous().mT)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = sorus.tree.forward(*captured, deferred=True)
        gradients = sorus.tree.backward(*captured, grad, deferred=True)

    captured[0].copy_(x)
    for _ in range(2):
        graph.replay()
        assert_matches(y, Y)
        assert_gradients_match(gradients, GRADIENTS)

    ordinals.fill_(99)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(DELAY_CYCLES)
        graph.replay()
    with refused(IndexError, "ordinals.*found 99"):
        sorus.synchronize()
    assert y.isnan().all()


def test_capturing_a_call_that_waits_is_refused_and_spoils_nothing(torch, inputs):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        with refused(sorus.Error, "deferred"):
            sorus.tree.forward(*inputs)
        y = sorus.tree.forward(*inputs, deferred=True)
    graph.replay()
    assert_matches(y, Y)


def test_all_memory_comes_from_torch_and_nothing_is_copied(torch, inputs):
    def allocations(*arguments, **keywords):
        before = torch.cuda.memory_stats()["allocation.all.allocated"]
        sorus.tree.forward(*arguments, **keywords)
        return torch.cuda.memory_stats()["allocation.all.allocated"] - before

    out, strided_weights = ON_GPU.send(GRAD), inputs[3].mT.contiguous().mT
    gc.collect()  # or what earlier tests left in cycles may be freed in the middle
    sorus.trim_memory("cuda")
    own, in_use = sorus.memory_usage("cuda"), torch.cuda.memory_allocated()
    scratch = allocations(*inputs, out=out)
    assert allocations(*inputs) == scratch + 1
    assert allocations(*inputs[:3], strided_weights, out=out) == scratch + 1
    assert (sorus.memory_usage("cuda"), torch.cuda.memory_allocated()) == (own, in_use)


def test_cupy_views_with_negative_strides(cupy):
    views = [cupy.asarray(np.flip(array, 0).copy())[::-1] for array in MODEL]
    assert_matches(sorus.tree.forward(*views), Y)


def test_managed_memory_runs_on_the_gpu(cupy):
    with cupy.cuda.using_allocator(cupy.cuda.malloc_managed):
        x, *parameters = Place("cupy-cuda").send_all(MODEL)
        assert x.__dlpack_device__()[0] == 13
        assert_matches(sorus.tree.forward(x, *parameters), Y)
    assert_matches(sorus.tree.forward(ON_GPU.send(MODEL.x), *parameters), Y)


def test_pinned_memory_runs_on_the_cpu(torch):
    y = sorus.tree.forward(*(torch.from_numpy(array).pin_memory() for array in MODEL))
    assert y.device.type == "cpu"
    assert_matches(y, Y)


def test_mixed_devices_are_refused(inputs):
    for thresholds in (inputs[1].cpu(), MODEL.thresholds):
        with refused(ValueError, "thresholds: .*device"):
            sorus.tree.forward(inputs[0], thresholds, *inputs[2:])


def test_the_current_gpu_need_not_be_the_tensors(torch):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    y = sorus.tree.forward(*(tensor.to("cuda:1") for tensor in ON_GPU.send_all(MODEL)))
    assert (y.device.index, torch.cuda.current_device()) == (1, 0)
    assert_matches(y, Y)


def test_tensors_past_two_billion_elements(torch):
    if torch.cuda.mem_get_info()[0] < 32 * 2**30:
        pytest.skip("needs 32 GiB of free GPU memory")
    batch, width = 2**23 + 8, 256
    model, grad = random_forest(leaf=(width // 4,))
    expected_y, (dx, *parameter_gradients) = oracle("tree", model, grad)
    tail = slice(-len(grad), None), slice(model.x.shape[1])
    x, upstream = torch.randn(batch, width, device="cuda"), torch.zeros(batch, *grad.shape[1:], device="cuda")
    x[tail], upstream[tail[0]] = ON_GPU.send_all([model.x, grad])
    parameters = ON_GPU.send_all(model[1:])

    assert_matches(sorus.tree.forward(x, *parameters)[tail[0]], expected_y)
    gradients = sorus.tree.backward(x, *parameters, upstream)
    assert not gradients.x[: -len(grad)].any()
    gradients.x = gradients.x[tail]
    assert_gradients_match(gradients, (dx, *parameter_gradients))
