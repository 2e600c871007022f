"""Sorus as a guest in a process: loading, references, threads and exit."""

import gc
import os
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

import sorus
from forests import assert_gradients_match, oracle, random_forest, refused, worked_example
from places import PROBE, Place, run_python
from sorus._framework import Allocators, framework_of


def test_import_needs_only_the_standard_library():
    code = "import sys, sorus; sorus.operations(); print(*{name.partition('.')[0] for name in sys.modules})"
    assert set(run_python("-S", "-c", code).split()) - sys.stdlib_module_names == {"__main__", "sorus"}


def test_a_missing_library_is_explained(tmp_path):
    code = "try:\n import sorus\nexcept ImportError as error:\n print(error)"
    message = run_python("-c", code, SORUS_LIBRARY=str(tmp_path / "libsorus.so"))
    assert str(tmp_path) in message
    assert "SORUS_LIBRARY" in message


def test_the_cpu_is_always_listed():
    name, cpu = next(iter(sorus.devices().items()))
    assert name == "cpu"
    assert 1 <= cpu.processors <= len(os.sched_getaffinity(0))


def test_the_thread_count_can_be_set():
    before = sorus.num_threads()
    sorus.set_num_threads(3)
    for count, builtin in ((0, ValueError), (2**32 + 1, ValueError), (1.5, TypeError)):
        with refused(builtin, "expected"):
            sorus.set_num_threads(count)
    assert sorus.num_threads() == 3
    sorus.set_num_threads(before)


def test_calls_keep_no_references_whether_they_succeed_or_fail(writable_place):
    model, grad = random_forest()
    *inputs, upstream, out, bad = arrays = writable_place.send_all([*model, grad, grad, model.ordinals + 99])
    other = Place(f"sorus-{writable_place.device}").send(model.weights)

    def exercise():
        sorus.tree.forward(*inputs, out=out)
        results = [sorus.tree.forward(*inputs[:3], other), sorus.tree.backward(*inputs, upstream).weights]
        for failing in ((*inputs[:2], bad, inputs[3]), (*inputs[:3], upstream), (*inputs[:3], "text")):
            with suppress(sorus.Error):
                sorus.tree.backward(*failing, upstream)
        return [weakref.ref(result) for result in results]

    def census():
        gc.collect()
        sorus.trim_memory(writable_place.device)
        return [sys.getrefcount(array) for array in arrays], sorus.memory_usage(writable_place.device)[0]

    exercise()
    before = census()
    results = [result for _ in range(10) for result in exercise()]
    assert [result() for result in results] == [None] * 20
    assert census() == before


@pytest.mark.parametrize("name", ["numpy-cpu", "torch-cpu", "sorus-cpu", "foreign-cpu"])
def test_many_calls_leave_the_heap_flat(name):
    model, grad = random_forest(batch=300)  # Python keeps one object for each integer up to 256.
    *inputs, bad = Place(name).send_all([*model, grad, model.ordinals + 99])

    def blocks_after(rounds):
        for _ in range(rounds):
            sorus.tree.backward(*inputs, deferred=True)
            with suppress(IndexError):
                sorus.tree.backward(*inputs[:2], bad, *inputs[3:])
        gc.collect()
        return sys.getallocatedblocks()

    before = blocks_after(50)
    assert blocks_after(500) - before < 100


def test_other_threads_run_during_a_long_call():
    code = """if True:
        import os, threading, numpy as np, sorus
        sorus.load_plugin(os.environ["PROBE"])
        gate, workers = np.array(0, np.int32), np.full(5000, -1, np.int32)
        call = lambda: sorus.call("probe.parallel", gate, count=5000, out=workers)
        thread = threading.Thread(target=call)
        thread.start()
        while workers.max() < 0:
            pass
        gate[...] = 1  # The kernel has begun, and does not end before this.
        thread.join()
        print(workers.min() >= 0)
    """
    assert run_python("-c", code, PROBE=str(PROBE)).strip() == "True"


def test_threads_may_call_at_once(torch_place):
    model, grad = random_forest(batch=200)
    inputs, expected = torch_place.send_all([*model, grad]), oracle("tree", model, grad)[1]
    with ThreadPoolExecutor(4) as pool:
        for gradients in pool.map(lambda _: sorus.tree.backward(*inputs), range(40)):
            assert_gradients_match(gradients, expected)


def test_a_forked_child_works_and_tensors_may_be_alive_at_exit(device):
    code = f"""if True:
        import os, numpy as np, sorus
        model = np.full((99999, 1), 3.0), np.ones((1, 1)), np.zeros((1, 1), int), np.ones((1, 2))
        kept = sorus.tree.forward(*(sorus.Tensor(each, "{device}") for each in model), deferred=True)
        capsule = kept.__dlpack__()
        sorus.tree.forward(*model)
        if os.fork() == 0:
            right = (sorus.tree.forward(*model, deferred=True) == 2).all()
            sorus.synchronize()
            os._exit(0 if right else 1)
        print(os.wait()[1])
    """
    assert run_python("-c", code).strip() == "0"


def test_ever_new_shapes_do_not_pile_up():
    x, *parameters = worked_example()
    for batch in range(2 * Allocators.LIMIT):
        assert sorus.tree.forward(np.broadcast_to(x, (batch, 2)), *parameters).shape == (batch, 1)
    assert len(framework_of(np.ndarray).hooks.allocators) <= Allocators.LIMIT
