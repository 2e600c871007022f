"""Times whole calls on tiny arrays, where the cost is nearly all that of getting to the kernel."""

import argparse
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

import sorus

CALLS = 2000
REPEATS = 15


def microseconds(call: Callable[[], object]) -> float:
    """The best of many loops, since noise only ever adds to so short a time."""

    def loop() -> float:
        sorus.synchronize()
        return timeit.timeit(call, number=CALLS)

    return min(loop() for _ in range(REPEATS)) / CALLS * 1e6


def report(framework: str, convert: Callable[[Any], Any]) -> None:
    x, thresholds, weights = np.array([[3, 0.5]]), np.array([[1, 0, 2]]), np.array([[10, 20, 30, 40]])
    x, thresholds, weights = (convert(each.astype(np.float32)) for each in (x, thresholds, weights))
    model = (x, thresholds, convert(np.array([[0, 1, 1]])), weights)
    y = sorus.tree.forward(*model)
    if np.asarray(sorus.Tensor(y, device="cpu")).item() != 30:
        raise SystemExit(f"{framework}: the result is wrong")
    calls = {
        "forward": partial(sorus.tree.forward, *model),
        "deferred": partial(sorus.tree.forward, *model, deferred=True),
        "out=": partial(sorus.tree.forward, *model, out=y, deferred=True),
        "backward": partial(sorus.tree.backward, *model, y, deferred=True),
    }
    print(f"{framework:14}", *(f"{name} {microseconds(call):6.2f}  " for name, call in calls.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    device = parser.parse_args().device
    print(f"Microseconds a call on {device}. The last two columns are deferred too.")
    report("PyTorch", lambda array: torch.from_numpy(array).to(device))
    if device == "cpu":
        report("NumPy", np.asarray)
    report("sorus.Tensor", partial(sorus.Tensor, device=device))
    one = torch.ones(1, device=device)
    print(f"For scale, torch.add takes {microseconds(partial(torch.add, one, one)):.2f}")


if __name__ == "__main__":
    main()
