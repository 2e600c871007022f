"""Sparse gradients of trees and ferns."""

import textwrap

import numpy as np
import pytest

import sorus
from forests import (
    NAMES,
    assert_matches,
    fused_oracle,
    oracle,
    random_forest,
    random_layer,
    refused,
    worked_example,
)
from places import fetch, run_python, torch_for


def densified(coo):
    """After checking that the entries are sorted and distinct, as it must claim."""
    assert isinstance(coo, sorus.sparse.Coo)
    assert coo.coalesced
    indices, values = fetch(coo.indices), fetch(coo.values)
    assert (np.diff(np.ravel_multi_index(indices, coo.shape[: len(indices)])) > 0).all()
    dense = np.zeros(coo.shape, values.dtype)
    dense[tuple(indices)] = values
    return dense


@pytest.mark.parametrize(("spatial", "leaf"), [((), ()), ((3, 2), (2, 2))])
def test_sparse_gradients_match_the_oracle_and_stay_in_their_framework(place, kind, spatial, leaf):
    model, grad = random_forest(kind, spatial=spatial, leaf=leaf)
    layer = random_layer(grad)
    forest, inputs = getattr(sorus, kind), place.send_all(model)
    plain = forest.backward(*inputs, place.send(grad), sparse=True)
    fused = forest.backward(*inputs, place.send(layer[2]), linear=place.send(layer[0]), sparse=True)
    expected = fused_oracle(kind, model, *layer)[1]
    for name, right in zip(NAMES, oracle(kind, model, grad)[1], strict=True):
        coo = getattr(plain, name)
        assert place.holds(coo.indices)
        assert place.holds(coo.values)
        assert_matches(densified(coo), right)
        assert_matches(densified(getattr(fused, name)), expected[name])
    assert plain.linear is plain.bias is None
    assert_matches(fused.linear, expected["linear"])
    assert_matches(fused.bias, expected["bias"])


def test_there_is_one_entry_for_each_cell_touched(torch_place):
    inputs = torch_place.send_all([*worked_example(), np.ones((1, 1), np.float32)])
    g = sorus.tree.backward(*inputs, sparse=True)
    entries = [(coo.indices.tolist(), coo.values.tolist()) for coo in (g.x, g.thresholds, g.weights)]
    assert entries == [([[0], [1]], [-20]), ([[0], [2]], [20]), ([[0], [1]], [1.5])]


@pytest.mark.parametrize("sparse", [(), "x", ["weights", "thresholds"], True], ids=str)
@pytest.mark.parametrize("needs", [None, (), ["x", "weights"]], ids=str)
def test_sparse_and_needs_choose_freely(torch_place, sparse, needs):
    model, grad = random_forest()
    gradients = sorus.tree.backward(*torch_place.send_all([*model, grad]), sparse=sparse, needs=needs)
    for name, right in zip(NAMES, oracle("tree", model, grad)[1], strict=True):
        found = getattr(gradients, name)
        if needs is not None and name not in needs:
            assert found is None
        else:
            assert_matches(densified(found) if sparse is True or name in sparse else found, right)


def test_only_dense_gradients_take_an_output(writable_place):
    model, grad = random_forest()
    inputs, dx = writable_place.send_all([*model, grad]), writable_place.send(model.x)
    with refused(ValueError, "out: expected no array for the sparse gradient of x"):
        sorus.tree.backward(*inputs, sparse=True, out={"x": dx})
    assert sorus.tree.backward(*inputs, sparse=["weights"], out={"x": dx}).x is dx
    assert_matches(dx, oracle("tree", model, grad)[1][0])


def test_an_empty_batch_gives_no_entries(torch_place):
    model, grad = random_forest(batch=0)
    weights = sorus.tree.backward(*torch_place.send_all([*model, grad]), sparse=True).weights
    assert (weights.indices.shape, weights.values.shape, weights.shape) == ((2, 0), (0, 3), (4, 8, 3))


@pytest.mark.parametrize("sparse", [["linear"], "ordinals", 1, None], ids=str)
def test_only_three_gradients_can_be_sparse(sparse):
    model, grad = random_forest()
    with refused(ValueError, "sparse: expected True, False or names among 'x', 'thresholds', 'weights'"):
        sorus.tree.backward(*model, grad, sparse=sparse)


def test_a_bad_ordinal_is_named(torch_place):
    inputs = torch_place.send_all([*worked_example(ordinals=(0, 1, 5)), np.ones((1, 1), np.float32)])
    with refused(IndexError, r"ordinals\[0, 2\].*found 5"):
        sorus.tree.backward(*inputs, sparse=True)


def test_add_to_takes_the_step_that_dense_gradients_would(writable_place):
    model, grad = random_forest()
    inputs = writable_place.send_all(model)
    gradients = sorus.tree.backward(*inputs, writable_place.send(grad), sparse=True)
    sorus.sparse.add_to(inputs[3], gradients.weights, alpha=-0.5)
    assert_matches(inputs[3], model.weights - 0.5 * oracle("tree", model, grad)[1][2])


DEPTHS = (12, 22)


def test_host_memory_does_not_grow_with_the_parameters():
    # A limit on the address space counts memory that is never touched too.
    script = f"""
        import resource
        import numpy as np
        import sorus

        sorus.set_num_threads(1)
        x, grad = np.random.default_rng(0).standard_normal((2, 64, 8), np.float32)
        for depth in {DEPTHS}:
            thresholds = np.zeros((8, 2**depth - 1), np.float32)
            model = thresholds, np.zeros(thresholds.shape, np.int32), np.zeros((8, 2**depth), np.float32)
            sorus.tree.forward(x, *model)
            with open("/proc/self/statm") as usage:
                mapped = int(usage.read().split()[0]) * resource.getpagesize()
            unlimited = resource.getrlimit(resource.RLIMIT_AS)
            resource.setrlimit(resource.RLIMIT_AS, (mapped + 2**21, unlimited[1]))
            print(len(sorus.tree.backward(x, *model, grad, sparse=True).weights.values))
            try:
                sorus.tree.backward(x, *model, grad)
            except MemoryError:
                print("dense does not fit")
            resource.setrlimit(resource.RLIMIT_AS, unlimited)
    """
    assert run_python("-c", textwrap.dedent(script)).splitlines() == ["16", "16", "dense does not fit"]


@pytest.mark.gpu
def test_gpu_memory_does_not_grow_with_the_parameters():
    torch = torch_for("cuda")
    x, grad = torch.randn(2, 64, 8, device="cuda")

    def peak(depth):
        """PyTorch lends the call both its outputs and its scratch."""
        thresholds = torch.zeros(8, 2**depth - 1, device="cuda")
        model = thresholds, thresholds.int(), torch.zeros(8, 2**depth, device="cuda")
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        sorus.tree.backward(x, *model, grad, sparse=True)
        return torch.cuda.max_memory_allocated() - before

    shallow, deep = map(peak, DEPTHS)
    # A thousand times the parameters; wider sort keys may take a little more.
    assert 0 < deep <= 2 * shallow
