"""Trees and ferns with a linear layer fused in, and deterministic gradients."""

import numpy as np
import pytest

import sorus
from forests import assert_matches, fused_oracle, random_forest, random_layer, refused
from places import Place, fetch


@pytest.mark.parametrize(("spatial", "leaf"), [((), ()), ((3, 2), (2, 2))])
def test_fused_results_match_the_oracle_and_stay_in_their_framework(place, kind, spatial, leaf):
    model, grad = random_forest(kind, spatial=spatial, leaf=leaf)
    layer = random_layer(grad)
    expected_y, expected = fused_oracle(kind, model, *layer)
    forest, inputs, (linear, bias, upstream) = (
        getattr(sorus, kind),
        place.send_all(model),
        place.send_all(layer),
    )
    y = forest.forward(*inputs, linear=linear, bias=bias)
    assert place.holds(y)
    assert_matches(y, expected_y)
    assert_matches(
        forest.forward(*inputs, linear=linear), fused_oracle(kind, model, layer[0], 0 * layer[1], layer[2])[0]
    )
    for deterministic in (False, True):
        gradients = forest.backward(*inputs, upstream, linear=linear, deterministic=deterministic)
        for name, right in expected.items():
            assert place.holds(getattr(gradients, name))
            assert_matches(getattr(gradients, name), right)


def test_fused_calls_take_needs_and_out(writable_place):
    model, grad = random_forest()
    layer = random_layer(grad)
    expected_y, expected = fused_oracle("tree", model, *layer)
    inputs, (linear, bias, upstream) = writable_place.send_all(model), writable_place.send_all(layer)
    _, dbias, y = writable_place.send_all(layer)
    assert sorus.tree.forward(*inputs, linear=linear, bias=bias, out=y) is y
    assert_matches(y, expected_y)
    some = sorus.tree.backward(*inputs, upstream, linear=linear, needs=["bias", "x"], out={"bias": dbias})
    assert some.bias is dbias
    assert some.thresholds is some.weights is some.linear is None
    every = sorus.tree.backward(*inputs, upstream, linear=linear, out=some)
    assert every.x is some.x
    for name, right in expected.items():
        assert_matches(getattr(every, name), right)


def test_what_belongs_to_a_layer_needs_one():
    model, grad = random_forest()
    linear, bias, _ = random_layer(grad)
    plain = sorus.tree.backward(*model, grad)
    assert plain.linear is plain.bias is None
    with refused(TypeError, "bias: expected it with linear"):
        sorus.tree.forward(*model, bias=bias)
    with refused(ValueError, "needs: expected names among .* found 'bias'"):
        sorus.tree.backward(*model, grad, needs=["bias"])
    with refused(ValueError, "out: expected names among .* found 'linear'"):
        sorus.tree.backward(*model, grad, out=sorus.Gradients(linear=linear))
    with refused(ValueError, "linear: expected"):
        sorus.tree.forward(*model, linear=linear.T)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("fused", [False, True])
def test_a_hundred_deterministic_runs_give_the_same_bits(device, kind, fused, sparse):
    place, random = Place(f"sorus-{device}"), np.random.default_rng(2)
    model, grad = random_forest(kind, batch=2000)
    linear, _, mixed = random_layer(grad)
    # Terms that round, so that the order of a sum shows.
    upstream = random.standard_normal((mixed if fused else grad).shape, np.float32)
    inputs = place.send_all([*model, upstream])
    keywords = {"linear": place.send(linear) if fused else None, "sparse": sparse, "deterministic": True}

    def bits():
        g = getattr(sorus, kind).backward(*inputs, **keywords)
        arrays = [each.values if sparse else each for each in (g.x, g.thresholds, g.weights)]
        return b"".join(fetch(each).tobytes() for each in arrays + ([g.linear, g.bias] if fused else []))

    assert len({bits() for _ in range(100)}) == 1


def test_deterministic_must_be_a_bool():
    model, grad = random_forest()
    with refused(TypeError, "deterministic: expected True or False"):
        sorus.tree.backward(*model, grad, deterministic="yes")
