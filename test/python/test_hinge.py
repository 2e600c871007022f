"""sorus.tree and sorus.fern, in every framework and on every device."""

import pickle

import numpy as np
import pytest

import sorus
from forests import (
    NAMES,
    assert_gradients_match,
    assert_matches,
    oracle,
    random_forest,
    refused,
    worked_example,
)
from places import Place, fetch


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("spatial", "leaf"), [((), ()), ((3, 2), (2, 2))])
def test_results_match_the_oracle_and_stay_in_their_framework(place, kind, dtype, spatial, leaf):
    model, grad = random_forest(kind, spatial=spatial, leaf=leaf, dtype=dtype)
    expected_y, expected_gradients = oracle(kind, model, grad)
    forest, inputs = getattr(sorus, kind), place.send_all(model)
    y, gradients = forest.forward(*inputs), forest.backward(*inputs, place.send(grad))
    assert_matches(y, expected_y)
    assert_gradients_match(gradients, expected_gradients)
    for result in (y, gradients.x, gradients.thresholds, gradients.weights):
        assert place.holds(result)
        assert fetch(result).dtype == dtype


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("wide_parameters", [False, True])
def test_16_bit_results_are_rounded_once(torch, torch_place, kind, dtype, wide_parameters):
    model, grad = random_forest(kind)
    narrow = getattr(torch, dtype)
    x, thresholds, ordinals, weights, upstream = torch_place.send_all([*model, grad])
    if not wide_parameters:
        thresholds, weights = thresholds.to(narrow), weights.to(narrow)
    forest, inputs = getattr(sorus, kind), (x.to(narrow), thresholds, ordinals, weights)
    gradients = forest.backward(*inputs, upstream.to(narrow))
    expected_y, expected_gradients = oracle(kind, model, grad)
    found = (forest.forward(*inputs), gradients.x, gradients.thresholds, gradients.weights)
    types = (narrow, narrow, thresholds.dtype, weights.dtype)
    for result, right, result_type in zip(found, (expected_y, *expected_gradients), types, strict=True):
        torch.testing.assert_close(result.cpu(), torch.from_numpy(right).to(result_type), rtol=0, atol=0)


def test_gradients_agree_with_finite_differences(device, kind):
    place, forest, step = Place(f"sorus-{device}"), getattr(sorus, kind), 1e-7
    model, grad = random_forest(kind, batch=3, dtype=np.float64)
    # Away from ties between margins, where there is no derivative.
    noise = np.random.default_rng(1).uniform(0, 0.01, model.thresholds.shape)
    model = model._replace(thresholds=model.thresholds + noise)
    gradients = forest.backward(*place.send_all([*model, grad]))

    def loss(name, index, change):
        moved = getattr(model, name).copy()
        moved[index] += change
        return np.sum(fetch(forest.forward(*place.send_all(model._replace(**{name: moved})))) * grad)

    for name in NAMES:
        shape = getattr(model, name).shape
        slopes = [(loss(name, at, step) - loss(name, at, -step)) / (2 * step) for at in np.ndindex(shape)]
        assert_matches(getattr(gradients, name), np.reshape(slopes, shape), tolerance=1e-5)


@pytest.mark.parametrize(
    ("x", "y", "dx", "dthresholds", "dweights"),
    [
        pytest.param((3, 0.5), 30, (0, -20), (0, 0, 20), (0, 1.5, 0, 0), id="the root is the lowest bit"),
        pytest.param((2, 3), 40, (40, 0), (-40, 0, 0), (0, 0, 0, 1), id="the shallower wins a tie"),
        pytest.param((1, 5), 0, (0, 0), (0, 0, 0), (0, 0, 0, 0), id="on the threshold"),
    ],
)
def test_worked_examples(torch_place, x, y, dx, dthresholds, dweights):
    inputs = torch_place.send_all(worked_example(x))
    assert sorus.tree.forward(*inputs).item() == y
    gradients = sorus.tree.backward(*inputs, torch_place.send(np.ones((1, 1), np.float32)))
    assert_gradients_match(gradients, [np.array([each]) for each in (dx, dthresholds, dweights)])


def test_a_fern_has_one_node_a_level(torch_place):
    assert sorus.fern.forward(*torch_place.send_all(worked_example(thresholds=(1, 2), ordinals=(0, 1)))) == 30


@pytest.mark.parametrize("x", [(np.nan, 0.5), (3, np.nan)])
def test_a_nan_margin_at_any_level_gives_nan(torch_place, x):
    assert sorus.tree.forward(*torch_place.send_all(worked_example(x))).isnan().all()


def test_an_empty_batch_gives_zero_parameter_gradients(place):
    model, grad = random_forest(batch=0)
    inputs = place.send_all(model)
    assert fetch(sorus.tree.forward(*inputs)).shape == grad.shape
    assert_gradients_match(sorus.tree.backward(*inputs, place.send(grad)), oracle("tree", model, grad)[1])


@pytest.mark.parametrize("needs", [(), ["x"], {"weights", "thresholds"}, "weights"], ids=str)
def test_only_the_needed_gradients_come_back(place, needs):
    model, grad = random_forest()
    gradients = sorus.tree.backward(*place.send_all([*model, grad]), needs=needs)
    for name, right in zip(NAMES, oracle("tree", model, grad)[1], strict=True):
        if name in needs:
            assert_matches(getattr(gradients, name), right)
        else:
            assert getattr(gradients, name) is None


def test_given_outputs_are_overwritten_and_returned(writable_place):
    model, grad = random_forest()
    expected_y, expected_gradients = oracle("tree", model, grad)
    inputs = writable_place.send_all([*model, grad])
    y, dx, dweights = writable_place.send_all([grad, model.x, model.weights])
    assert sorus.tree.forward(*inputs[:4], out=y) is y
    assert_matches(y, expected_y)

    first = sorus.tree.backward(*inputs, out={"x": dx, "weights": dweights})
    assert first.x is dx
    assert first.weights is dweights
    assert_gradients_match(first, expected_gradients)
    again = sorus.tree.backward(*inputs, out=first)
    assert again.thresholds is first.thresholds
    assert_gradients_match(again, expected_gradients)


def test_a_given_output_that_is_not_needed_is_left_alone(writable_place):
    model, grad = random_forest()
    dx = writable_place.send(model.x)
    assert (
        sorus.tree.backward(*writable_place.send_all([*model, grad]), out={"x": dx}, needs=["weights"]).x
        is None
    )
    assert_matches(dx, model.x)


@pytest.mark.parametrize("bad", [-1, 2])
def test_a_bad_ordinal_is_named_and_the_next_call_works(place, bad):
    with refused(IndexError, rf"tree\.forward: ordinals.*found {bad}") as caught:
        sorus.tree.forward(*place.send_all(worked_example(ordinals=(0, 1, bad))))
    assert caught.value.position == (0, 2)
    assert fetch(sorus.tree.forward(*place.send_all(worked_example()))) == 30


def test_a_deferred_fault_is_raised_once_by_synchronize(place):
    y = sorus.tree.forward(*place.send_all(worked_example(ordinals=(0, 1, 9))), deferred=True)
    with refused(IndexError, "ordinals.*found 9"):
        sorus.synchronize()
    sorus.synchronize()
    assert np.isnan(fetch(y)).all()


@pytest.mark.parametrize("deferred", [False, True])
def test_a_deferred_fault_is_raised_once_by_the_next_call(place, deferred):
    good = place.send_all(worked_example())
    fetch(sorus.tree.forward(*place.send_all(worked_example(ordinals=(0, 1, 9))), deferred=True))
    with refused(IndexError, "ordinals.*found 9"):
        sorus.tree.forward(*good, deferred=deferred)
    assert fetch(sorus.tree.forward(*good, deferred=deferred)) == 30


@pytest.mark.parametrize(
    ("name", "value", "builtin"),
    [
        ("weights", np.ones((1, 3), np.float32), ValueError),
        ("weights", np.ones((1, 8), np.float32), ValueError),
        ("ordinals", np.zeros((1, 2), np.int64), ValueError),
        ("ordinals", np.zeros((1, 3), np.float32), TypeError),
        ("x", np.ones((1, 2), np.int32), TypeError),
        ("x", np.ones(2, np.float32), ValueError),
    ],
)
def test_arguments_that_do_not_fit_are_refused_and_the_output_is_untouched(torch_place, name, value, builtin):
    out = torch_place.send(np.full((1, 1), 7, np.float32))
    with refused(builtin, r"tree\.forward: \w+: expected .* found"):
        sorus.tree.forward(*torch_place.send_all(worked_example()._replace(**{name: value})), out=out)
    assert out.item() == 7


@pytest.mark.parametrize("keywords", [{"needs": ["ordinals"]}, {"needs": 3}, {"out": {"y": None}}], ids=str)
def test_unknown_result_names_are_refused(keywords):
    with refused(ValueError, "expected names among 'x', 'thresholds', 'weights'"):
        sorus.tree.backward(*worked_example(), np.ones((1, 1), np.float32), **keywords)


def test_a_pickled_function_carries_no_address():
    sorus.tree.forward(*worked_example())
    pickled = pickle.dumps(sorus.tree.forward)
    assert b"address" not in pickled
    assert pickle.loads(pickled)(*worked_example()) == 30


def test_backward_takes_no_bare_array_as_out():
    model = worked_example()
    with refused(TypeError, "out: expected Gradients or a dict"):
        sorus.tree.backward(*model, np.ones((1, 1), np.float32), out=model.x.copy())
