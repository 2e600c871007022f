"""Times whole calls on tiny arrays, where the cost is nearly all that of getting to the kernel."""

import argparse
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

import sorus

CALLS_IN_A_LOOP = 500
LOOPS = 40

CALLS_TIMED = {
    "forward": "sorus.tree.forward(x, thresholds, ordinals, weights)",
    "deferred": "sorus.tree.forward(x, thresholds, ordinals, weights, deferred=True)",
    "out=": "sorus.tree.forward(x, thresholds, ordinals, weights, out=y, deferred=True)",
    "backward": "sorus.tree.backward(x, thresholds, ordinals, weights, y, deferred=True)",
}


def microseconds(statement: str, **names: object) -> float:
    """The best of many loops, since noise only ever adds to so short a time."""
    timer = timeit.Timer(statement, setup=sorus.synchronize, globals=globals() | names)
    return min(timer.repeat(LOOPS, CALLS_IN_A_LOOP)) / CALLS_IN_A_LOOP * 1e6


def report(framework: str, convert: Callable[[Any], Any]) -> None:
    x, thresholds, weights = np.array([[3, 0.5]]), np.array([[1, 0, 2]]), np.array([[10, 20, 30, 40]])
    x, thresholds, weights = (convert(each.astype(np.float32)) for each in (x, thresholds, weights))
    names = {"x": x, "thresholds": thresholds, "ordinals": convert(np.array([[0, 1, 1]])), "weights": weights}
    y = sorus.tree.forward(**names)
    if np.asarray(sorus.Tensor(y, device="cpu")).item() != 30:
        raise SystemExit(f"{framework}: the result is wrong")
    times = {name: microseconds(statement, y=y, **names) for name, statement in CALLS_TIMED.items()}
    print(f"{framework:14}", *(f"{name} {time:6.2f}  " for name, time in times.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    device = parser.parse_args().device
    print(f"Microseconds a call on {device}. The last two columns are deferred too.")
    report("PyTorch", lambda array: torch.from_numpy(array).to(device))
    if device == "cpu":
        report("NumPy", np.asarray)
    report("sorus.Tensor", partial(sorus.Tensor, device=device))
    add = microseconds("torch.add(one, one)", one=torch.ones(1, device=device))
    print(f"For scale, torch.add takes {add:.2f}")


if __name__ == "__main__":
    main()
