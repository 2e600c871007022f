"""How arrays cross into Sorus: layouts, mixtures, and what each framework gets wrong about DLPack."""

import numpy as np
import pytest

import sorus
from forests import assert_matches, oracle, random_forest, refused, worked_example
from places import EVERYWHERE, Legacy, Place, fetch
from sorus._framework import tensor_in

MODEL, GRAD = random_forest(spatial=(4,))
Y = oracle("tree", MODEL, GRAD)[0]


class Edited:
    """Exports a NumPy array with its description changed by `edit`."""

    def __init__(self, array, edit):
        self.array, self.edit = array, edit

    def __dlpack__(self, **keywords):
        capsule = self.array.__dlpack__(**keywords)
        self.edit(tensor_in(capsule))
        return capsule


def at_offset(array, offset):
    moved = np.zeros(array.nbytes + offset, np.uint8)[offset:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


def move_data_into_offset(tensor):
    tensor.dl_tensor.data -= 8
    tensor.dl_tensor.byte_offset = 8


LAYOUTS = {
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "column-major": np.asfortranarray,
    "gaps": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "one element in": lambda array: at_offset(array, array.itemsize),
    "byte offset": lambda array: Edited(array, move_data_into_offset),
    "no strides": lambda array: Edited(array, lambda tensor: setattr(tensor.dl_tensor, "strides", None)),
    "pinned": lambda array: Edited(array, lambda tensor: setattr(tensor.dl_tensor.device, "device_type", 3)),
}


@pytest.mark.parametrize(
    "layout", [*LAYOUTS.values(), read_only, Legacy], ids=[*LAYOUTS, "read-only", "legacy"]
)
def test_inputs_may_have_any_layout(layout):
    assert_matches(sorus.tree.forward(*map(layout, MODEL)), Y)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_outputs_may_have_any_layout(layout):
    out = LAYOUTS[layout](np.zeros_like(GRAD))
    sorus.tree.forward(*MODEL, out=out)
    assert_matches(getattr(out, "array", out), Y)


def test_broadcast_inputs_are_read_through_their_strides(torch_place):
    x, *parameters = torch_place.send_all(MODEL)
    assert_matches(sorus.tree.forward(x[:1].expand_as(x), *parameters), np.broadcast_to(Y[:1], Y.shape))


@pytest.mark.parametrize(
    ("out", "reason"),
    [
        (read_only(np.zeros_like(GRAD)), "read-only"),
        (np.lib.stride_tricks.as_strided(np.zeros(1, np.float32), GRAD.shape, (0,) * 4), "overlap"),
        (np.zeros(GRAD.shape[1:], np.float32), "shape"),
        (Legacy(np.zeros_like(GRAD)), "writable"),
        (Edited(np.zeros_like(GRAD), lambda tensor: setattr(tensor, "flags", 2)), "a copy of itself"),
    ],
)
def test_outputs_that_cannot_be_written_are_refused(out, reason):
    with refused(ValueError, f"y: .*{reason}"):
        sorus.tree.forward(*MODEL, out=out)
    assert not getattr(out, "array", out).any()


def test_an_output_may_not_overlap_an_input():
    model = worked_example()
    with refused(ValueError, "y: .*weights"):
        sorus.tree.forward(*model, out=model.weights[:, :1])


class Unwilling:
    def __dlpack__(self, **keywords):
        raise BufferError("not today")


class NoCapsule:
    def __dlpack__(self, **keywords):
        return 5


def with_field(path, value):
    def edit(tensor):
        *parents, field = path.split(".")
        for parent in parents:
            tensor = getattr(tensor, parent)
        setattr(tensor, field, value)

    return Edited(MODEL.weights, edit)


@pytest.mark.parametrize(
    ("weights", "builtin", "reason"),
    [
        (None, TypeError, "found none"),
        ([1.0, 2.0], TypeError, "found list"),
        # NumPy's scalars export themselves from 2.6 on.
        (np.float32(1), ValueError, r"found shape \[\]")
        if hasattr(np.float32, "__dlpack__")
        else (np.float32(1), TypeError, "found float32"),
        (Unwilling(), TypeError, "not today"),
        (NoCapsule(), TypeError, "capsule"),
        (np.ma.masked_less(MODEL.weights, 0), TypeError, "mask"),
        (MODEL.weights.astype(">f4"), TypeError, "byte order"),
        (at_offset(MODEL.weights, 1), ValueError, "aligned"),
        (np.ones((1,) * 33, np.float32), ValueError, "32 axes"),
        (with_field("dl_tensor.dtype.code", 99), TypeError, "type"),
        (with_field("dl_tensor.dtype.lanes", 4), TypeError, "type"),
        (with_field("dl_tensor.data", None), ValueError, "NULL"),
        (with_field("dl_tensor.device.device_type", 2), ValueError, "device"),
        (with_field("version.major", 2), ValueError, "version"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_inputs_are_refused_by_name(weights, builtin, reason):
    for _ in range(2):  # A type's first call takes another route than its later ones.
        with refused(builtin, rf"tree\.forward: .*weights: .*{reason}"):
            sorus.tree.forward(*MODEL._replace(weights=weights))


def test_results_follow_the_first_input_in_any_mixture(place):
    others = [Place(name) for name in EVERYWHERE if name.endswith(place.device)]
    for first in range(len(others)):
        rest = (others * 2)[first : first + 3]
        inputs = [each.send(array) for each, array in zip((place, *rest), MODEL, strict=True)]
        y = sorus.tree.forward(*inputs, deferred=True)
        assert place.holds(y)
        assert_matches(y, Y)


def address_of(array):
    capsule = array.__dlpack__(max_version=(1, 0))
    return tensor_in(capsule).dl_tensor.data


@pytest.mark.parametrize("name", [name for name in EVERYWHERE if name.endswith("cpu")])
def test_the_kernel_works_in_the_arrays_own_memory(probe, name):
    strided, packed = Place(name).send_all([MODEL.x, MODEL.weights])
    facts = sorus.call("probe.inspect", strided, packed).facts
    assert fetch(facts)[:3].tolist() == [address_of(strided), address_of(packed), address_of(facts)]


def test_a_strided_input_is_not_copied(probe):
    view = MODEL.x[::-1, 1::2]
    facts, strides = sorus.call("probe.inspect", view, needs=("facts", "strides"))
    assert facts[0] == view.ctypes.data
    assert (strides * view.itemsize).tolist() == list(view.strides)


@pytest.mark.parametrize("framework", ["jax-cpu", pytest.param("jax-cuda", marks=pytest.mark.gpu)])
def test_jax_arrays_are_never_written(framework):
    *inputs, out = Place(framework).send_all([*MODEL, GRAD])
    with refused(ValueError, "output y: .*immutable"):
        sorus.tree.forward(*inputs, out=out)
    assert_matches(out, GRAD)


def test_jax_results_are_not_narrowed(probe):
    jax = pytest.importorskip("jax")
    x = Place("jax-cpu").send(np.float32([2**24, 1]))
    total = sorus.call("probe.affine", x, needs=["total"]).total
    assert not jax.config.jax_enable_x64
    assert isinstance(total, jax.Array)
    assert np.asarray(total).item() == 2**24 + 1


def test_jax_tracers_are_refused():
    jax = pytest.importorskip("jax")
    with refused(TypeError, "input x: .*tracer"):
        jax.jit(lambda x: sorus.tree.forward(x, *MODEL[1:])).trace(MODEL.x)


def test_an_interrupt_while_exporting_is_not_swallowed():
    class Interrupted:
        def __dlpack__(self, **keywords):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sorus.tree.forward(Interrupted(), *MODEL[1:])
