"""sorus.Tensor."""

import copy
import gc

import numpy as np
import pytest

import sorus
from forests import refused
from places import Legacy, fetch
from sorus._framework import is_versioned, tensor_in

VALUES = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def test_it_copies_any_array_to_any_device(place, device):
    tensor = sorus.Tensor(place.send(VALUES), device=device)
    name = "cpu" if device == "cpu" else "cuda:0"
    assert repr(tensor) == f"sorus.Tensor(shape=(2, 3, 4), dtype=float32, device={name})"
    np.testing.assert_array_equal(fetch(tensor), VALUES)


def test_it_stays_on_the_arrays_device_by_default(place):
    assert sorus.Tensor(place.send(VALUES)).device.startswith(place.device)


@pytest.mark.parametrize(
    "array",
    [VALUES[::-1, :, ::2].T, np.array(5, np.int8), np.zeros((0, 3)), VALUES > 9, VALUES * 1j],
    ids=["strided", "no axes", "empty", "bool", "complex"],
)
def test_any_layout_and_type_makes_the_round_trip(device, array):
    tensor = sorus.Tensor(array, device=device)
    assert (tensor.shape, tensor.dtype) == (array.shape, array.dtype.name)
    np.testing.assert_array_equal(fetch(tensor), array, strict=True)


@pytest.mark.parametrize("duplicate", [sorus.Tensor, copy.copy, copy.deepcopy, np.array])
def test_consumers_share_its_memory_and_copies_do_not(duplicate):
    tensor = sorus.Tensor(VALUES)
    before = duplicate(tensor)
    np.from_dlpack(tensor)[...] = 0
    assert not np.asarray(tensor).any()
    np.testing.assert_array_equal(before, VALUES)


@pytest.mark.parametrize("wrap", [lambda tensor: tensor, Legacy], ids=["versioned", "legacy"])
def test_its_memory_lives_until_the_last_consumer_lets_go(wrap):
    gc.collect()
    idle = sorus.memory_usage()[0]
    tensor = sorus.Tensor(VALUES)
    view, unused = np.from_dlpack(wrap(tensor)), wrap(tensor).__dlpack__()
    del tensor, unused
    assert sorus.memory_usage()[0] >= idle + VALUES.nbytes
    np.testing.assert_array_equal(view, VALUES)
    del view
    assert sorus.memory_usage()[0] == idle


def test_export_follows_the_consumers_requests(device):
    tensor = sorus.Tensor(VALUES, device=device)
    assert not is_versioned(tensor.__dlpack__())
    shared, copied = (tensor.__dlpack__(max_version=(1, 0), copy=copy) for copy in (False, True))
    assert (tensor_in(shared).flags, tensor_in(copied).flags) == (0, 2)
    view = tensor_in(shared).dl_tensor
    assert (view.byte_offset, view.strides[:3]) == (0, [12, 4, 1])
    assert view.data != tensor_in(copied).dl_tensor.data
    np.testing.assert_array_equal(np.from_dlpack(tensor, device="cpu"), VALUES)
    with pytest.raises(BufferError):
        tensor.__dlpack__(dl_device=(2, 0) if device == "cpu" else (1, 0), copy=False)
    with refused(ValueError, "stream"):
        tensor.__dlpack__(stream=5 if device == "cpu" else -7)


def test_bad_devices_are_refused():
    with refused(ValueError, "expected 'cpu', 'cuda' or 'cuda:N', found 'gpu'"):
        sorus.Tensor(VALUES, device="gpu")
    with refused(sorus.Error, "(?i)cuda"):
        sorus.Tensor(VALUES, device="cuda:99")
