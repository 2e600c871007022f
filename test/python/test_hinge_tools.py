"""Inspection and set-up of trees and ferns."""

import numpy as np
import pytest

import sorus
from forests import assert_matches, oracle, random_forest, refused, worked_example
from places import fetch


def test_inspection_explains_the_output_and_stays_in_its_framework(place, kind):
    model, grad = random_forest(kind, spatial=(2,))
    forest, inputs = getattr(sorus, kind), place.send_all(model[:3])
    results = (
        forest.leaves(*inputs),
        *forest.margins(*inputs),
        forest.paths(*inputs),
        forest.leaf_counts(*inputs),
    )
    assert all(map(place.holds, results))
    leaves, margins, channels, paths, counts = map(fetch, results)
    assert leaves.dtype == channels.dtype == paths.dtype == counts.dtype == np.int64
    tree = np.arange(4)[:, None]
    assert_matches(abs(margins)[..., None] * model.weights[tree, leaves], oracle(kind, model, grad)[0])
    assert (paths[..., 0] == model.ordinals[:, :1]).all()
    assert (paths == channels[..., None]).any(axis=-1).all()
    assert counts.tolist() == [np.bincount(leaves[:, t].ravel(), minlength=8).tolist() for t in range(4)]


def test_inspection_writes_to_given_outputs(writable_place):
    inputs = writable_place.send_all(worked_example()[:3])
    for name, expected in {"leaves": [[1]], "paths": [[[0, 1]]], "leaf_counts": [[0, 1, 0, 0]]}.items():
        out = writable_place.send(np.full(np.shape(expected), 7))
        assert getattr(sorus.tree, name)(*inputs, out=out) is out
        assert fetch(out).tolist() == expected
    out = writable_place.send(np.zeros((1, 1), np.float32))
    assert sorus.tree.margins(*inputs, needs=["margins"], out={"margins": out}) == (out, None)
    assert fetch(out) == -1.5


@pytest.mark.parametrize("name", ["leaves", "paths", "leaf_counts"])
def test_a_bad_ordinal_raises_or_gives_minus_one(torch_place, name):
    inspect, inputs = getattr(sorus.tree, name), torch_place.send_all(worked_example(ordinals=(0, 1, 9))[:3])
    with refused(IndexError, rf"tree\.{name}: ordinals\[0, 2\].*found 9"):
        inspect(*inputs)
    result = inspect(*inputs, deferred=True)
    with refused(IndexError, "found 9"):
        sorus.synchronize()
    assert (result == -1).all()


def test_thresholds_are_fixed_in_place(writable_place):
    thresholds, ordinals = writable_place.send_all([[[0.0, 5, 1], [0, -1, 1]], np.zeros((2, 3), np.int32)])
    assert fetch(sorus.fern.check_thresholds(thresholds, ordinals)).tolist() == [True, True]
    assert fetch(sorus.tree.check_thresholds(thresholds, ordinals)).tolist() == [False, True]
    changed = sorus.tree.fix_thresholds(thresholds, ordinals)
    assert writable_place.holds(changed)
    assert fetch(changed).tolist() == [True, False]
    assert fetch(thresholds).tolist() == [[0, -1, 1]] * 2


def test_medians_are_set_in_place(writable_place, kind):
    x, thresholds, ordinals = writable_place.send_all(
        [np.arange(8.0)[:, None], np.zeros((1, 3)), [[0, 0, 0]]]
    )
    assert getattr(sorus, kind).init_medians(x, thresholds, ordinals) is thresholds
    assert fetch(thresholds).tolist() == [[3.5, 1.5, 5.5] if kind == "tree" else [3.5] * 3]


def test_a_greedy_forest_follows_its_seed_and_classifies_new_samples(torch_place, kind):
    x = np.random.default_rng(0).uniform(-1, 1, (2000, 4))
    labels = (x[:, 0] > 0.2) + 2 * (x[:, 2] > -0.4)
    forest, shape = getattr(sorus, kind), (15, 63 if kind == "tree" else 6)

    def grow(seed, send=torch_place.send):
        inputs = [
            send(each) for each in (x[:1500], np.empty(shape), np.empty(shape, np.int32), labels[:1500])
        ]
        thresholds, ordinals = forest.init_greedy(*inputs, seed=seed)
        assert thresholds is inputs[1]
        assert ordinals is inputs[2]
        return fetch(thresholds), fetch(ordinals)

    model = grow(1)
    np.testing.assert_equal(model, grow(1, np.asarray))
    assert not np.array_equal(model[0], grow(2)[0])
    leaves, trees, votes = forest.leaves(x, *model), np.arange(15), np.zeros((15, 64, 4))
    np.add.at(votes, (trees, leaves[:1500], labels[:1500, None]), 1)
    shares = votes / np.maximum(votes.sum(axis=2, keepdims=True), 1)
    assert np.mean(shares[trees, leaves[1500:]].sum(axis=1).argmax(axis=1) == labels[1500:]) > 0.98


def test_a_refused_set_up_changes_nothing(torch_place):
    model, _ = random_forest()
    model.ordinals[3, 0] = 6
    x, thresholds, ordinals, labels = torch_place.send_all([*model[:3], np.zeros(5, np.int64)])
    with refused(IndexError, r"init_medians: ordinals\[3, 0\]"):
        sorus.tree.init_medians(x, thresholds, ordinals)
    with refused(ValueError, "labels: expected at least two classes"):
        sorus.tree.init_greedy(x, thresholds, ordinals, labels)
    with refused(TypeError, "seed: expected a 64-bit integer"):
        sorus.tree.init_greedy(x, thresholds, ordinals, labels, seed=0.5)
    assert_matches(thresholds, model.thresholds, tolerance=0)
    assert_matches(ordinals, model.ordinals, tolerance=0)


def test_call_returns_new_thresholds_where_arrays_are_immutable(place):
    inputs = place.send_all([np.arange(4.0)[:, None], [[0.0]], [[0]]])
    assert fetch(sorus.call("tree.init_medians", *inputs)) == 1.5
    assert fetch(inputs[1]) == 0
