"""PyTorch tensors that are more, or less, than their memory."""

import numpy as np
import pytest

import sorus
from forests import assert_matches, oracle, random_forest, refused
from places import Place
from sorus import _framework

MODEL, GRAD = random_forest()
Y = oracle("tree", MODEL, GRAD)[0]


@pytest.fixture
def inputs(torch_place):
    tensors = torch_place.send_all(MODEL)
    sorus.tree.forward(*tensors)  # From its second call on, a type takes the shim's own route.
    return tensors


def test_a_lazily_negated_input_is_resolved(torch, inputs):
    x = torch.complex(inputs[0], -inputs[0]).conj().imag
    assert x.is_neg()
    assert_matches(sorus.tree.forward(x, *inputs[1:]), Y)


def test_a_lazily_conjugated_input_is_resolved(torch, probe):
    z = torch.tensor([1 + 2j, 3 + 4j])
    assert np.from_dlpack(sorus.Tensor(z.conj())).tolist() == [1 - 2j, 3 - 4j]
    assert sorus.call("probe.inspect", z).facts[0] == z.data_ptr()
    assert sorus.call("probe.inspect", z.conj()).facts[0] != z.data_ptr()


def test_a_lazily_negated_output_is_refused(torch, torch_place, inputs):
    with refused(ValueError, "output y: .*negated"):
        sorus.tree.forward(*inputs, out=torch._neg_view(torch_place.send(GRAD)))


def test_inputs_that_require_grad_are_read_detached(torch, inputs):
    x, thresholds, ordinals, weights = inputs
    for _ in range(2):
        y = sorus.tree.forward(x.requires_grad_() * 1, torch.nn.Parameter(thresholds), ordinals, weights)
        assert type(y) is torch.Tensor
        assert not y.requires_grad
        assert_matches(y, Y)


def test_an_output_that_requires_grad_is_written_only_under_no_grad(torch, torch_place, inputs):
    out = torch_place.send(GRAD).requires_grad_()
    with refused(ValueError, "output y: .*requires grad"):
        sorus.tree.forward(*inputs, out=out)
    with torch.no_grad():
        sorus.tree.forward(*inputs, out=out)
    assert_matches(out, Y)


@pytest.mark.parametrize("first", ["torch", "sorus"])
def test_autograd_notices_a_write(torch_place, inputs, first):
    saved, leaf = torch_place.send(GRAD), torch_place.send(GRAD).requires_grad_()
    loss = (saved * leaf).sum()
    sorus.tree.forward(Place(f"{first}-{torch_place.device}").send(MODEL.x), *inputs[1:], out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_results_are_ordinary_tensors(torch, inputs):
    y = sorus.tree.forward(*inputs)
    assert y.is_contiguous()
    assert y.untyped_storage().resizable()
    with torch.inference_mode():
        y = sorus.tree.forward(*inputs)
        assert y.is_inference()
        assert_matches(sorus.tree.forward(*inputs, out=y), Y)


def fake(torch, x):
    return torch._subclasses.FakeTensorMode().from_tensor(x)


def freed_view(torch, x):
    view = torch.cat([x, x])[len(x) :]
    view.untyped_storage().resize_(0)
    return view


@pytest.mark.parametrize(
    ("make", "builtin"),
    [
        pytest.param(fake, TypeError, id="fake"),
        pytest.param(freed_view, ValueError, id="freed storage"),
        pytest.param(
            lambda torch, x: torch._efficientzerotensor(x.shape, device=x.device), ValueError, id="zero"
        ),
        pytest.param(lambda torch, x: x.to("meta"), ValueError, id="meta"),
        pytest.param(lambda torch, x: x.cpu().to_sparse(), TypeError, id="sparse"),
    ],
)
def test_tensors_without_dense_memory_are_refused(torch, inputs, make, builtin):
    with refused(builtin, r"tree\.forward: .*x: expected"):
        sorus.tree.forward(make(torch, inputs[0]), *inputs[1:])


def test_vmap_is_refused_in_one_line(torch, inputs):
    with refused(TypeError, "input x: ") as caught:
        torch.vmap(lambda x: sorus.tree.forward(x, *inputs[1:]))(inputs[0][None])
    assert "\n" not in str(caught.value)


def test_running_out_of_memory_is_a_memory_error(torch, torch_place, inputs):
    x = inputs[0][:1].expand(2**50, -1)
    with refused(MemoryError, r"tree\.forward: y") as caught:
        sorus.tree.forward(x, *inputs[1:])
    assert isinstance(caught.value.__cause__, RuntimeError)
    assert_matches(sorus.tree.forward(*inputs), Y)


def test_older_versions_work_through_capsules(torch, torch_place, monkeypatch):
    framework = _framework.framework_of(torch.Tensor)
    monkeypatch.setattr(torch._C._dynamo, "guards", None)
    older = framework.hooks._replace(exchange_api=None, allocators=_framework.Allocators(framework._recipe))
    monkeypatch.setitem(_framework.HOOKS_BY_TYPE, torch.Tensor, older)
    x, *parameters = torch_place.send_all(MODEL)
    assert_matches(sorus.tree.forward(x.requires_grad_(), *parameters), Y)
    assert_matches(sorus.tree.forward(torch._neg_view(-x), *parameters), Y)
    assert older.allocators
