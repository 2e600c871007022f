"""sorus.sort and sorus.argsort, against PyTorch and NumPy."""

import numpy as np
import pytest

import sorus
from places import fetch, torch_for

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"]
MATRIX = np.array([[4, 1, 3], [2, 5, 3]], np.float32)


@pytest.fixture
def torch(device):
    return torch_for(device)


def awkward(torch, shape, dtype="float32"):
    """Many ties and, in real types, infinities, NaNs and both zeros."""
    torch.manual_seed(0)
    x = (torch.randn(shape) * 30).round() + torch.randn(shape) * (torch.rand(shape) < 0.5)
    if "float" in dtype:
        special = torch.tensor([0.0, -0.0, torch.inf, -torch.inf, torch.nan, -torch.nan])
        x = torch.where(torch.rand(shape) < 0.2, special[torch.randint(len(special), shape)], x)
    else:
        x = x.long()
    return x.to(getattr(torch, dtype))


def assert_like_torch(torch, x, device, axis=-1, descending=False):
    """The reference runs on the CPU, where PyTorch orders NaNs alike at every length."""
    expected = torch.sort(x, dim=axis, descending=descending, stable=True).indices
    values, indices = sorus.sort(x.to(device), axis, descending=descending)
    assert torch.equal(indices.cpu(), expected)
    bits = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[x.element_size()]
    assert torch.equal(values.cpu().view(bits), x.view(bits).gather(axis, expected))


def test_results_come_back_in_the_framework(place):
    x = place.send(MATRIX)
    values, indices = sorus.sort(x)
    columns = sorus.argsort(x, 0, index_dtype="int32")
    assert all(map(place.holds, (values, indices, columns)))
    np.testing.assert_array_equal(fetch(values), np.sort(MATRIX), strict=True)
    np.testing.assert_array_equal(fetch(indices), np.int64([[1, 2, 0], [0, 2, 1]]), strict=True)
    np.testing.assert_array_equal(fetch(columns), np.int32([[1, 0, 0], [0, 1, 1]]), strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_agrees_with_torch(torch, device, dtype):
    for length in (7, 300, 20_000):
        for descending in (False, True):
            assert_like_torch(torch, awkward(torch, (3, length), dtype), device, descending=descending)


@pytest.mark.parametrize("limit", [4, 32, 128, 160, 1024, 4096, 8192, 16384, 65535, 131072])
def test_each_side_of_a_change_of_method_agrees_with_torch(torch, device, limit):
    for length in (limit, limit + 1):
        for rows in (1, min(70, 1_200_000 // length)):
            x = awkward(torch, (rows, length))
            assert_like_torch(torch, x, device, descending=length % 2 == 0)
            assert_like_torch(torch, x.T.contiguous(), device, axis=0)


def test_options_choose_the_order_of_nans_and_zeros():
    x = np.array([0, np.nan, -0.0, 1])
    assert sorus.argsort(x, descending=True).tolist() == [1, 3, 0, 2]
    assert sorus.argsort(x, descending=np.True_, nan_last=True).tolist() == [3, 0, 2, 1]
    assert sorus.sort(x, np.int64(0), signed_zeros=True)[1].tolist() == [2, 0, 3, 1]


def test_given_outputs_and_in_place(writable_place):
    x, indices = writable_place.send_all([MATRIX, np.zeros((2, 3), np.int64)])
    assert sorus.argsort(x, 0, out=indices) is indices
    assert fetch(indices).tolist() == [[1, 0, 0], [0, 1, 1]]
    assert sorus.sort(x, out=(x, indices))[0] is x
    assert fetch(x).tolist() == [[1, 3, 4], [2, 3, 5]]
    assert fetch(indices).tolist() == [[1, 2, 0], [0, 2, 1]]
    assert sorus.sort(x, descending=True, needs=["values"], out={"values": x})[1] is None
    assert fetch(x).tolist() == [[4, 3, 1], [5, 3, 2]]


@pytest.mark.parametrize(
    ("keywords", "kind", "message"),
    [
        ({"axis": 2}, ValueError, r"sort: axis: expected -2 to 1 for x of shape \[2, 3\], found 2"),
        ({"axis": 2**64}, ValueError, "axis: expected a 64-bit integer"),
        ({"axis": 1.0}, TypeError, "axis: expected a 64-bit integer, found 1.0"),
        ({"axis": None}, TypeError, "axis: expected a 64-bit integer, found None"),
        ({"descending": "yes"}, TypeError, "descending: expected True or False"),
        ({"index_dtype": "int16"}, ValueError, "index_dtype: expected one of 'int64', 'int32'"),
        ({"x": MATRIX.astype(np.complex64)}, TypeError, "x: expected a real, integer or bool type"),
    ],
)
def test_bad_arguments_are_refused(keywords, kind, message):
    for function in (sorus.sort, sorus.argsort):
        with pytest.raises(kind, match=message) as caught:
            function(**{"x": MATRIX} | keywords)
        assert isinstance(caught.value, sorus.Error)


@pytest.mark.parametrize("device", ["cuda"])
@pytest.mark.gpu
class TestOnTheGpu:
    @pytest.mark.parametrize("shape", [(500, 100), (501, 100), (500, 17_000), (501, 17_000), (40_000, 20)])
    def test_a_graph_sorts_the_data_of_each_replay(self, torch, shape):
        axis = 0 if shape[0] > 501 else 1
        x = torch.zeros(shape, device="cuda")
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            indices = sorus.argsort(x, axis)
        for _ in range(2):
            x.normal_()
            graph.replay()
            assert torch.equal(indices, torch.sort(x, dim=axis, stable=True).indices)

    @pytest.mark.parametrize("axis", [0, 1])
    def test_a_sort_does_not_wait(self, torch, axis):
        x = torch.randn(40_000, 20, device="cuda")
        sorus.sort(x, axis)  # Loading a kernel waits for the device.
        torch.cuda._sleep(1_000_000_000)
        sorus.sort(x, axis)
        assert not torch.cuda.current_stream().query()

    @pytest.mark.parametrize(
        ("shape", "axis"), [((1, 2**31 + 5), 1), ((2**21 + 1, 1025), 1), ((2**21 + 1, 1025), 0)]
    )
    def test_more_elements_than_int32_counts(self, torch, shape, axis):
        torch.cuda.empty_cache()
        if torch.cuda.mem_get_info()[0] < 60 << 30:
            pytest.skip("needs 60 GiB on the GPU")
        x = torch.empty(shape, dtype=torch.int16, device="cuda").random_(-(2**15), 2**15)
        values, indices = sorus.sort(x, axis)
        # Pairs of value and index that strictly ascend, and that x has, can only be its stable sort.
        length, step = shape[axis], 2**27 // shape[1 - axis]
        for start in range(0, length - 1, step):
            some_values, some_indices = (
                each.narrow(axis, start, min(step + 1, length - start)) for each in (values, indices)
            )
            assert 0 <= some_indices.min() <= some_indices.max() < length
            assert torch.equal(x.gather(axis, some_indices), some_values)
            assert (some_indices.add(some_values, alpha=2**32).diff(dim=axis) > 0).all()
