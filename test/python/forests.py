"""Hinge forests for the tests, and a slow, obvious oracle."""

from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pytest

import sorus
from places import fetch

NAMES = ("x", "thresholds", "weights")


class Model(NamedTuple):
    x: np.ndarray
    thresholds: np.ndarray
    ordinals: np.ndarray
    weights: np.ndarray


def worked_example(x=(3, 0.5), ordinals=(0, 1, 1), thresholds=(1, 0, 2)):
    """One tree of depth 2, whose output is 30 for this x."""
    real = np.float32
    return Model(
        np.array([x], real),
        np.array([thresholds], real),
        np.array([ordinals]),
        np.array([[10, 20, 30, 40]], real),
    )


def random_forest(kind="tree", *, batch=5, spatial=(), leaf=(3,), dtype=np.float32):
    """A model and a gradient. Its values are exact in 16 bits, so every type takes the same paths."""
    random = np.random.default_rng(7)
    channels, trees, depth = 6, 4, 3
    nodes = (trees, 2**depth - 1 if kind == "tree" else depth)

    def draw(*shape):
        return (random.integers(-48, 48, shape) / 16).astype(dtype)

    thresholds = draw(*nodes) + dtype(1 / 32)
    ordinals = random.integers(channels, size=nodes)
    model = Model(draw(batch, channels, *spatial), thresholds, ordinals, draw(trees, 2**depth, *leaf))
    return model, draw(batch, trees, *spatial, *leaf)


def oracle(kind, model, grad):
    """y, and the gradients in the order of NAMES."""
    x, thresholds, weights = (getattr(model, name).astype(np.float64) for name in NAMES)
    y, dx, dthresholds, dweights = (np.zeros(each.shape) for each in (grad, x, thresholds, weights))
    for sample, tree, *position in np.ndindex(len(x), len(weights), *x.shape[2:]):
        node, leaf, visits = 0, 0, []
        for level in range(weights.shape[1].bit_length() - 1):
            feature = (sample, model.ordinals[tree, node], *position)
            margin = x[feature] - thresholds[tree, node]
            visits.append((abs(margin), level, np.sign(margin), node, feature))
            leaf += int(margin > 0) << level
            node = 2 * node + 1 + int(margin > 0) if kind == "tree" else node + 1
        magnitude, _, sign, node, feature = min(visits)
        walk = (sample, tree, *position)
        y[walk] = magnitude * weights[tree, leaf]
        slope = sign * np.sum(weights[tree, leaf] * grad[walk])
        dx[feature] += slope
        dthresholds[tree, node] -= slope
        dweights[tree, leaf] += magnitude * grad[walk].astype(np.float64)
    return y, (dx, dthresholds, dweights)


def random_layer(grad, outputs=2):
    """A linear layer and a bias for the forest that `grad` belongs to, and a gradient of their output."""
    random = np.random.default_rng(8)
    batch, trees, *inner = grad.shape
    shapes = (outputs, trees), (outputs,), (batch, outputs, *inner)
    return [(random.integers(-16, 16, shape) / 8).astype(grad.dtype) for shape in shapes]


def fused_oracle(kind, model, linear, bias, grad):
    """The output of the layer, and the gradients by name."""
    y, gradients = oracle(kind, model, np.einsum("ot,bo...->bt...", linear, grad.astype(np.float64)))
    summed = (0, *range(2, grad.ndim))
    layer = {"linear": np.tensordot(grad, y, (summed, summed)), "bias": grad.sum(summed, np.float64)}
    mixed = np.einsum("ot,bt...->bo...", linear, y) + np.expand_dims(bias, summed)
    return mixed, dict(zip(NAMES, gradients, strict=True)) | layer


def assert_matches(found, expected, tolerance=1e-6):
    found = fetch(found)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


def assert_gradients_match(gradients, expected):
    for name, right in zip(NAMES, expected, strict=True):
        assert_matches(getattr(gradients, name), right)


@contextmanager
def refused(builtin, pattern):
    """Expects an exception that is both a sorus.Error and `builtin`."""
    with pytest.raises(builtin, match=pattern) as caught:
        yield caught
    assert isinstance(caught.value, sorus.Error)
