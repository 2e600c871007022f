"""Lives of a host process, each run in a fresh interpreter by test_long_life.py: long_life.py LIFE PLACE."""

import ctypes
import gc
import json
import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np

import sorus
from forests import random_forest
from places import Place, fetch
from sorus import points, sparse


def mixed_calls(place):
    """Calls of every plugin: with new, given and data-sized outputs, deferred, and failing in each way."""
    model, grad = random_forest()
    *forest, upstream, y, bad = place.send_all([*model, grad, grad, model.ordinals + 99])
    fern = place.send_all(random_forest("fern")[0])
    random = np.random.default_rng(0)
    cloud, theta, bias = place.send_all(random.random(shape) for shape in [(1, 3, 20), (3, 3, 2), (3, 2)])
    neighbors = points.knn(cloud, 4)[0]
    indices, values, dense = place.send_all([random.integers(9, size=(2, 30)), np.ones(30), np.zeros((9, 9))])
    coo = sparse.Coo(indices, values, (9, 9))

    def failing(error, call):
        def attempt():
            with suppress(error):
                call()
                raise AssertionError(f"expected {error}")

        return attempt

    return [
        lambda: sorus.tree.forward(*forest),
        lambda: sorus.tree.forward(*forest, out=y, deferred=True),
        lambda: sorus.tree.backward(*forest, upstream),
        lambda: sorus.tree.backward(*forest, upstream, sparse=True),
        lambda: sorus.fern.leaves(*fern[:3]),
        lambda: sorus.sort(cloud),
        lambda: sorus.call("sort", values, descending=True),
        lambda: sparse.coalesce(coo),
        lambda: sparse.add(coo, coo),
        lambda: sparse.add_to(dense, coo),
        lambda: sparse.to_csr(coo),
        lambda: points.knn(cloud, 4),
        lambda: points.flex_conv(cloud, cloud, neighbors, theta, bias),
        lambda: points.flex_pool(cloud, neighbors),
        lambda: sorus.Tensor(values, device="cpu").__dlpack__(),
        failing(IndexError, lambda: sorus.tree.backward(*forest[:2], bad, forest[3], upstream)),
        failing(IndexError, lambda: sparse.coalesce(sparse.Coo(indices, values, (2, 2)))),
        failing(ValueError, lambda: sorus.sort(cloud, 7)),
        failing(TypeError, lambda: points.knn(neighbors, 1)),
        sorus.synchronize,
    ]


class HeapFacts(ctypes.Structure):
    _fields_ = (
        ("before", ctypes.c_size_t * 4),
        ("mapped", ctypes.c_size_t),
        ("between", ctypes.c_size_t * 2),
        ("in_use", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    )


def census(place):
    gc.collect()
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = HeapFacts
    heap = mallinfo2()
    used, reserved = sorus.memory_usage(place.device)
    in_framework = sys.modules["torch"].cuda.memory_reserved() if place.framework == "torch" else 0
    return {
        "objects": sys.getallocatedblocks(),
        "heap": heap.in_use + heap.mapped,
        "resident": int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE"),
        "used": used,
        "reserved": reserved + in_framework,
    }


def many_calls(place):
    """Prints by how much each measure of memory grows in 100,000 calls."""
    calls = mixed_calls(place)

    def census_after(count):
        for turn in range(count):
            calls[turn % len(calls)]()
        return census(place)

    before, after = census_after(5000), census_after(100_000)
    print(json.dumps({name: after[name] - before[name] for name in before}))


def keep_busy(place):
    """Sets threads calling, with work for the pool too, and returns a function that stops them."""
    long_row = place.send(np.random.default_rng(0).random(200_000))
    started, stopping = threading.Barrier(3), threading.Event()

    def work(calls):
        started.wait()
        while not stopping.is_set():
            for call in calls:
                call()

    def stop():
        stopping.set()
        for thread in threads:
            thread.join()

    shares = mixed_calls(place), [lambda: sorus.sort(long_row)]
    threads = [threading.Thread(target=work, args=[calls], daemon=True) for calls in shares]
    for thread in threads:
        thread.start()
    started.wait()
    return stop


def forks(place):
    """Prints the exit status of children that are forked during calls, and then make their own on the CPU."""
    row = np.random.default_rng(1).random(100_000)
    calls, inherited = mixed_calls(Place("numpy-cpu")), sorus.Tensor(row, place.device)
    for call in calls:
        call()  # Python's own import lock does not survive a fork.
    stop = keep_busy(place)
    for _ in range(8):
        if os.fork() == 0:
            signal.alarm(60)
            for call in calls:
                call()
            right = (np.diff(sorus.sort(row)[0]) >= 0).all()
            try:
                sorus.sort(inherited)
                right &= place.device == "cpu"
            except sorus.Error:
                right &= place.device != "cpu"  # CUDA cannot be used after a fork.
            del inherited
            os._exit(0 if right else 1)
        print(os.wait()[1])
    stop()  # Ending amid calls is the next life's subject.
    print(int(fetch(sorus.argsort(inherited))[0] != row.argmin()))


def abrupt_exit(place):
    """Ends with calls under way, a fault unread, and tensors alive in globals, cycles and capsules."""
    global kept
    keep_busy(place)
    kept = [call() for call in mixed_calls(place)]
    kept.append(kept)
    model, _ = random_forest()
    with suppress(IndexError):  # Another thread's call may raise it.
        kept.append(
            sorus.tree.forward(*place.send_all(model._replace(ordinals=model.ordinals + 99)), deferred=True)
        )
    print("done")


if __name__ == "__main__":
    sorus.set_num_threads(3)
    globals()[sys.argv[1]](Place(sys.argv[2]))
