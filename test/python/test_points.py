"""Point clouds: kNN against SciPy, and the flex operations against their loops and finite differences."""

import numpy as np
import pytest
from scipy.spatial import KDTree

import sorus
from forests import refused
from places import Place, fetch
from sorus import points

INPUTS = ("features", "positions", "neighbors", "theta", "bias")
GRADIENTS = ("features", "theta", "bias", "positions")
SPREADS = {
    "uniform": lambda cloud: cloud,
    "clustered": lambda cloud: np.floor(cloud * 3) + cloud * 1e-3,
    "planar": lambda cloud: cloud * [[1], [1], [0]],
    "repeated": lambda cloud: np.floor(cloud * 4),
    "far off": lambda cloud: cloud + 10_000,
}


@pytest.fixture(params=["flex_conv", "flex_deconv"])
def name(request):
    return request.param


@pytest.fixture
def home(device):
    """A place on each device that needs no framework."""
    return Place(f"sorus-{device}")


def random_layer(dtype=np.float32, clouds=2, n=50, q=30, k=4, axes=3, inputs=5, outputs=6):
    """About one neighbour in eight is -1."""
    random = np.random.default_rng(0)
    shapes = (clouds, inputs, n), (clouds, axes, n), (axes, inputs, outputs), (inputs, outputs)
    features, positions, theta, bias = (random.standard_normal(shape).astype(dtype) for shape in shapes)
    neighbors = random.integers(-n // 8, n, (clouds, k, q), np.int32).clip(-1)
    return [features, positions, neighbors, theta, bias]


def by_loops(name, features, positions, neighbors, theta, bias):
    is_conv, positions = name == "flex_conv", positions.astype(float)
    out = np.zeros((len(features), bias.shape[1], (neighbors if is_conv else features).shape[2]))
    for (cloud, _, query), point in np.ndenumerate(neighbors):
        centre = neighbors[cloud, 0, query]
        if min(centre, point) >= 0:
            weights = bias + np.tensordot(positions[cloud, :, point] - positions[cloud, :, centre], theta, 1)
            source, target = (point, query) if is_conv else (centre, point)
            out[cloud, :, target] += features[cloud, :, source] @ weights
    return out


def assert_close(found, expected):
    found = fetch(found)
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() <= 8 * np.finfo(found.dtype).eps * np.abs(expected).max()


@pytest.mark.parametrize("spread", SPREADS)
@pytest.mark.parametrize(("k", "queries"), [(9, None), (40, 700)])
def test_knn_agrees_with_a_k_d_tree(home, spread, k, queries):
    random = np.random.default_rng(1)
    positions = SPREADS[spread](random.random((2, 3, 9000))).astype(np.float32)
    asked = SPREADS[spread](random.random((2, 3, queries))).astype(np.float32) if queries else positions
    results = points.knn(home.send(positions), k, queries=home.send(asked) if queries else None)
    for cloud, own, neighbors, distances in zip(positions, asked, *map(fetch, results), strict=True):
        # The tree breaks ties in its own way, so the neighbours are judged by their distances.
        expected = KDTree(cloud.T).query(own.T, k)[0].T ** 2
        np.testing.assert_allclose(distances, expected, rtol=1e-6)
        offsets = cloud[:, neighbors].astype(float) - own[:, None]
        np.testing.assert_allclose((offsets**2).sum(0), expected, rtol=1e-6)
        assert np.diff(np.sort(neighbors, 0), axis=0).all()
        assert (np.diff(neighbors[1:], axis=0)[np.diff(distances[1:], axis=0) == 0] > 0).all()
        assert queries or (neighbors[0] == np.arange(9000)).all()


def test_knn_of_ragged_clouds_with_nan_and_too_few_points(place):
    positions = place.send(np.array([[[0, np.nan, 2, 1]], [[5, 3, 0, 0]]], np.float32))
    neighbors, distances = points.knn(positions, 4, lengths=place.send(np.array([3, 2], np.int32)))
    assert place.holds(neighbors)
    assert fetch(neighbors).dtype == np.int32
    assert fetch(neighbors)[:, :, 0].tolist() == [[0, 2, 1, -1], [0, 1, -1, -1]]
    np.testing.assert_array_equal(fetch(distances)[:, :, 0], [[0, 4, np.nan, np.inf], [0, 4, np.inf, np.inf]])
    assert (fetch(neighbors)[:, :, 3] == -1).all()
    assert points.knn(positions, 1, needs=["neighbors"])[1] is None


def test_a_layer_follows_its_loops_in_every_framework(place, name):
    layer = random_layer()
    out = getattr(points, name)(*place.send_all(layer))
    assert place.holds(out)
    assert_close(out, by_loops(name, *layer))
    gradients = getattr(points, f"{name}_backward")(*place.send_all(layer), out)
    assert [place.holds(getattr(gradients, each)) for each in GRADIENTS[:3]] == [True] * 3
    assert gradients.positions is None


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_wide_layer_in_every_type(home, name, dtype):
    layer = random_layer(dtype, n=150, q=150, inputs=101, outputs=67)
    assert_close(getattr(points, name)(*home.send_all(layer)), by_loops(name, *layer))


def test_gradients_agree_with_finite_differences(home, name):
    layer = random_layer(np.float64, n=6, q=5, k=3, axes=2, inputs=2, outputs=3)
    grad = np.random.default_rng(2).standard_normal(by_loops(name, *layer).shape)
    gradients = getattr(points, f"{name}_backward")(*home.send_all([*layer, grad]), needs=GRADIENTS)

    def loss_after(array, at, change):
        array[at] += change
        return (fetch(getattr(points, name)(*home.send_all(layer))) * grad).sum()

    for each in GRADIENTS:
        array = layer[INPUTS.index(each)]
        slopes = [loss_after(array, at, 1) - loss_after(array, at, -1) for at in np.ndindex(array.shape)]
        np.testing.assert_allclose(fetch(getattr(gradients, each)).ravel(), slopes, atol=1e-11)


def test_point_major_views_give_the_same_bits(torch_place, name):
    def turned(table):
        return table.transpose(1, 2).contiguous().transpose(1, 2)

    layer = torch_place.send_all(random_layer(inputs=8, outputs=12))
    out = getattr(points, name)(*layer)
    views, given = [*map(turned, layer[:3]), *layer[3:]], turned(out * 0)
    assert getattr(points, name)(*views, out=given) is given
    assert given.equal(out)
    backward = getattr(points, f"{name}_backward")
    expected = backward(*layer, out, deterministic=True, needs=GRADIENTS)
    into = points.Gradients(features=turned(layer[0] * 0), positions=layer[1] * 0)
    found = backward(*views, given, deterministic=True, out=into, needs=("features", "positions"))
    assert found.features is into.features
    assert found.features.equal(expected.features)
    assert found.positions.equal(expected.positions)


def test_pooling_and_its_gradient(place):
    features, _, neighbors, _, _ = random_layer()
    gathered = np.take_along_axis(features[:, :, None], neighbors[:, None].clip(0), 3)
    gathered[np.broadcast_to(neighbors[:, None] < 0, gathered.shape)] = -np.inf
    expected = np.take_along_axis(neighbors[:, None], gathered.argmax(2, keepdims=True), 2)[:, :, 0]
    has_centre = neighbors[:, :1] >= 0
    values, winners = points.flex_pool(place.send(features), place.send(neighbors))
    assert place.holds(values)
    np.testing.assert_array_equal(fetch(values), np.where(has_centre, gathered.max(2), 0))
    np.testing.assert_array_equal(fetch(winners), np.where(has_centre, expected, -1))

    wins = (fetch(winners)[..., None] == np.arange(50)).sum(2)
    for deterministic in (False, True):
        gradient = points.flex_pool_backward(winners, values, 50, deterministic=deterministic)
        assert_close(gradient, wins * features)


def test_a_neighbour_out_of_range(home, name):
    layer = random_layer()
    layer[2][1, :2, 7] = 3, 50
    inputs = home.send_all(layer)
    with refused(IndexError, f"{name}.*neighbors.*found 50"):
        getattr(points, name)(*inputs)
    with refused(IndexError, "flex_pool.*neighbors.*found 50"):
        points.flex_pool(inputs[0], inputs[2])
    out = getattr(points, name)(*inputs, deferred=True)
    with refused(IndexError, f"{name}.*found 50"):
        sorus.synchronize()
    assert np.isnan(fetch(out)).any((1, 2)).tolist() == [False, True]


@pytest.mark.parametrize("wrong", INPUTS[1:])
def test_shapes_that_do_not_fit(name, wrong):
    layer = dict(zip(INPUTS, random_layer(), strict=True))
    layer[wrong] = layer[wrong][1:]
    with refused(ValueError, f"{name}.*{wrong}.*expected"):
        getattr(points, name)(**layer)


def test_other_bad_arguments():
    features, positions, neighbors, theta, bias = random_layer()
    with refused(TypeError, "theta.*float64"):
        points.flex_conv(features, positions, neighbors, theta.astype(float), bias)
    with refused(TypeError, "out.*Gradients"):
        points.flex_conv_backward(features, positions, neighbors, theta, bias, features, out=[features])
    with refused(ValueError, "k.*found -1"):
        points.knn(positions, -1)
    with refused(TypeError, "k.*None"):
        points.knn(positions, None)
    with refused(ValueError, "queries.*3 coordinates"):
        points.knn(positions, 2, queries=positions[:, :2])
    with refused(IndexError, "lengths.*found 51"):
        points.knn(positions, 2, lengths=np.array([50, 51]))
    with refused(ValueError, "n.*found -1"):
        points.flex_pool_backward(neighbors, neighbors.astype(float), -1)


@pytest.mark.gpu
def test_a_whole_step_replays_from_a_graph():
    place, torch = Place("torch-cuda"), pytest.importorskip("torch")
    features, positions, _, theta, bias = place.send_all(random_layer(n=3000, outputs=5))

    def step():
        inputs = features, positions, points.knn(positions, 6)[0], theta, bias
        values, winners = points.flex_pool(
            points.flex_deconv(*inputs, deferred=True), inputs[2], deferred=True
        )
        grad = points.flex_pool_backward(winners, values, deterministic=True, deferred=True)
        return points.flex_conv_backward(*inputs, grad, needs=GRADIENTS, deferred=True)

    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = step()
    positions.uniform_()
    graph.replay()
    expected = step()
    assert all(getattr(replayed, each).equal(getattr(expected, each)) for each in GRADIENTS)
