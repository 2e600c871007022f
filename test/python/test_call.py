"""Listing operations, and calling a plugin's with no binding code."""

import pickle

import numpy as np
import pytest

import sorus
from forests import refused, worked_example
from places import EVERYWHERE, Place, fetch

pytestmark = pytest.mark.usefixtures("probe")

X = np.array([-1.0, 2.0, -3.0])


@pytest.fixture(params=[name for name in EVERYWHERE if name.endswith("cpu")])
def host(request):
    return Place(request.param)


def test_operations_describe_themselves():
    operations = sorus.operations()
    assert {"tree.forward", "tree.backward", "fern.forward", "fern.backward"} <= set(operations)
    assert operations["tree.forward"].checks_indices
    affine = operations["probe.affine"]
    assert affine.inputs == (sorus.Argument("x", False), sorus.Argument("shift", True))
    assert affine.outputs == (sorus.Argument("y", False), sorus.Argument("total", True))
    assert affine.devices == ("cpu",)
    assert affine.options == (
        sorus.Option("scale", "real", 1.0, ()),
        sorus.Option("offset", "int", 0, ()),
        sorus.Option("negate", "bool", False, ()),
        sorus.Option("mode", "choice", "plain", ("plain", "abs", "square")),
    )


def test_loading_again_does_nothing(probe):
    sorus.load_plugin(str(probe))
    assert [plugin.failure for plugin in sorus.plugins() if plugin.name == "probe"] == [None]


def test_what_is_missing_is_named(tmp_path):
    with refused(sorus.Error, r"absent\.so"):
        sorus.load_plugin(tmp_path / "absent.so")
    with refused(sorus.Error, r"tree\.sideways"):
        sorus.call("tree.sideways", X)
    with refused(ValueError, "null character"):
        sorus.call("tree.forward\0")


def test_a_single_output_comes_back_bare():
    assert sorus.call("tree.forward", *worked_example()) == 30


def test_every_kind_of_option_arrives(host):
    x = host.send(X)
    y, total = sorus.call("probe.affine", x, scale=0.5, offset=np.int8(3), negate=np.True_, mode="square")
    assert (fetch(y).tolist(), total) == ([-3.5, -5, -7.5], None)
    assert fetch(sorus.call("probe.affine", x, offset=1).y).tolist() == [0, 3, -2]
    assert np.asarray(sorus.call("probe.fill", shape=[2, 1], value=4)).tolist() == [[4], [4]]


def test_optional_inputs_and_outputs(host):
    x = host.send(X)
    assert fetch(sorus.call("probe.affine", x, x).y).tolist() == [-2, 4, -6]
    y, total = sorus.call("probe.affine", x, shift=x, needs=["total"])
    assert (y, fetch(total).shape, fetch(total)) == (None, (), -4)


def test_in_place():
    x = X.copy()
    assert sorus.call("probe.affine", x, scale=2, out=x).y is x
    assert x.tolist() == [-2, 4, -6]


def test_a_size_that_depends_on_the_data(host):
    values = sorus.call("probe.positive", host.send(np.tile(X, 2000))).values
    assert host.holds(values)
    assert fetch(values).tolist() == [2] * 2000
    buffer = np.zeros(3)
    assert fetch(sorus.call("probe.positive", host.send(X), out=[buffer], needs=("values", "count"))[1]) == 1
    assert buffer.tolist() == [2, 0, 0]


@pytest.mark.parametrize(
    ("name", "keywords", "builtin"),
    [
        ("affine", {"scale": "2"}, TypeError),
        ("affine", {"scale": 10**400}, ValueError),
        ("affine", {"offset": 1.5}, TypeError),
        ("affine", {"offset": 2**63}, ValueError),
        ("affine", {"negate": "no"}, TypeError),
        ("affine", {"negate": 2}, ValueError),
        ("affine", {"mode": "cube"}, ValueError),
        ("affine", {"colour": 1}, TypeError),
        ("affine", {"x": X}, TypeError),
        ("affine", {"out": (X, X, X)}, TypeError),
        ("fill", {"shape": 3}, TypeError),
        ("fill", {"shape": [1] * 33}, ValueError),
    ],
)
def test_bad_keywords_are_refused_by_name(name, keywords, builtin):
    with refused(builtin, rf"probe\.{name}: .*{next(iter(keywords))}"):
        sorus.call(f"probe.{name}", *([X] if name == "affine" else []), **keywords)


@pytest.mark.parametrize("count", [0, 3, 40])
def test_a_wrong_number_of_inputs_is_refused(count):
    with refused(TypeError, r"probe\.affine: .*expected"):
        sorus.call("probe.affine", *[X] * count)


@pytest.mark.parametrize(
    ("what", "builtin"),
    [("standard", sorus.Error), ("value", ValueError), ("memory", MemoryError), ("unknown", sorus.Error)],
)
def test_a_plugin_that_throws_raises(host, what, builtin):
    with refused(builtin, r"probe\.throw"):
        sorus.call("probe.throw", host.send(X), what=what)


def test_results_can_be_pickled():
    results = pickle.loads(pickle.dumps(sorus.call("sort", np.array([5, 3]), needs=["indices"])))
    assert (results.values, results.indices.tolist()) == (None, [1, 0])
