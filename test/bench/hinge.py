"""Times hinge trees and ferns beside the same mathematics under torch.compile.

Each row first checks its result at its size. It holds if the deferred call is twice as fast as the peer,
or within 1.35 times the floor: the time to move the fewest bytes that the row must touch. On the CPU the
largest axis of x is divided by 16. SHAPE_SEED=n varies the sizes. Exits with 1 if a result is wrong.
"""

import argparse
import math
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch._inductor.config

import hinge_peer
import sorus
import timing


@dataclass(frozen=True)
class Shape:
    x: tuple[int, ...]  # batch, channels, spatial axes
    trees: int
    depth: int
    leaf: tuple[int, ...] = ()


SHAPES = {
    "letter-step": Shape((53, 100), 100, 10, (26,)),
    "table-scalar": Shape((65536, 100), 256, 7),
    "table-26": Shape((16384, 100), 100, 10, (26,)),
    "segment-8x8": Shape((8, 100, 32, 32), 100, 7, (8, 8)),
    "pixel-scalar": Shape((8, 64, 256, 256), 64, 6),
    "deep-16": Shape((1024, 1024), 128, 16, (16,)),
    "wide-50": Shape((50, 5120), 100, 10, (10,)),
    "wide-4096": Shape((4096, 5120), 100, 10, (10,)),
}
FORESTS = [*(f"tree:{name}" for name in SHAPES), "fern:table-scalar", "fern:segment-8x8"]
ROWS = [f"{forest} {direction}" for forest in FORESTS for direction in ("forward", "backward")]

CPU_DIVISOR = 16
NODE_BYTES = 12  # a float32 threshold and an int64 ordinal
TOLERANCES = {"float64": 1e-12, "float32": 1e-4, "float16": 2e-3, "bfloat16": 1e-2}


def shape_of(forest: str, device: str) -> Shape:
    shape = SHAPES[forest.partition(":")[2]]
    x = list(shape.x)
    if device == "cpu":
        x[x.index(max(x))] //= CPU_DIVISOR
    vary = timing.size_changer(forest)
    return Shape(tuple(map(vary, x)), vary(shape.trees), shape.depth, tuple(map(vary, shape.leaf)))


class Problem:
    """The tensors of a row, and its contenders."""

    def __init__(self, row: str, device: str, dtype: str) -> None:
        forest, self.direction = row.split()
        self.kind = forest.partition(":")[0]
        self.shape = shape = shape_of(forest, device)
        torch.manual_seed(0)
        normal = partial(torch.randn, device=device, dtype=getattr(torch, dtype))
        nodes = (shape.trees, 2**shape.depth - 1 if self.kind == "tree" else shape.depth)
        self.y_shape = (shape.x[0], shape.trees, *shape.x[2:], *shape.leaf)
        self.inputs = [
            normal(shape.x),
            normal(nodes).uniform_(-1, 1),
            torch.randint(shape.x[1], nodes, device=device),
            normal(shape.trees, 2**shape.depth, *shape.leaf),
        ]
        if self.direction == "backward":
            self.inputs.append(normal(self.y_shape))

    def ours(self, *, deferred: bool) -> Callable[[], Any]:
        return partial(getattr(getattr(sorus, self.kind), self.direction), *self.inputs, deferred=deferred)

    def peer(self) -> Callable[[], Any]:
        torch.compiler.reset()  # A row must not pay for the guards of the rows before it.
        # Kernels that were tuned while other processes used the card would make a weaker peer.
        torch._inductor.config.autotune_local_cache = False
        compiled = torch.compile(getattr(hinge_peer, self.direction), dynamic=False, fullgraph=True)
        return partial(compiled, self.kind == "tree", *self.inputs)

    def worst_error(self) -> float:
        """Of any element of any result, as a share of that result's largest element."""
        widened = [each.float() if each.element_size() == 2 else each for each in self.inputs]
        expected = getattr(hinge_peer, self.direction)(self.kind == "tree", *widened)
        result = self.ours(deferred=False)()
        found = (result,) if self.direction == "forward" else (result.x, result.thresholds, result.weights)
        errors = [
            (ours.view_as(right) - right).abs().max() / right.abs().max()
            for ours, right in zip(found, expected, strict=True)
        ]
        return float(torch.stack(errors).max())  # Unlike Python's max, this keeps a NaN.

    def traffic(self) -> int:
        """The fewest bytes to read and write. Parameters count only as far as walks can reach them."""
        x, thresholds, ordinals, weights = (each.nbytes for each in self.inputs[:4])
        y = math.prod(self.y_shape) * self.inputs[0].element_size()
        walks = math.prod(self.y_shape) // math.prod(self.shape.leaf)
        reached = min(thresholds + ordinals, walks * self.shape.depth * NODE_BYTES) + min(weights, y)
        gradients = x + thresholds + weights if self.direction == "backward" else 0
        return int(x + y + reached + gradients)


def measure(name: str, options: argparse.Namespace) -> timing.Row:
    problem = Problem(name, options.device, options.dtype)
    error = problem.worst_error()
    time = partial(timing.microseconds, device=options.device, seconds=options.seconds)
    row = timing.Row(
        name,
        shape=str(problem.shape),
        floor=timing.floor_microseconds(problem.traffic(), options.device),
        sorus=time(problem.ours(deferred=True)),
        waiting=time(problem.ours(deferred=False)),
        failure=None if error <= TOLERANCES[options.dtype] else f"WRONG by {error:.2g}",
    )
    sorus.synchronize()
    if options.peers:
        try:
            row.peer = time(problem.peer())
        except RuntimeError as failure:  # Triton fails on some odd shapes.
            print(f"{name}: the peer failed: {str(failure)[:200]}", file=sys.stderr)
    return row


def compile_peers(rows: list[str], options: argparse.Namespace) -> None:
    """Fills the compiler's cache on disk, with several processes at once."""
    command = [
        sys.executable,
        __file__,
        "--compile-only",
        "--device",
        options.device,
        "--dtype",
        options.dtype,
    ]
    environment = os.environ | {"TORCHINDUCTOR_COMPILE_THREADS": "1"}
    shares = [rows[first :: options.jobs] for first in range(min(options.jobs, len(rows)))]
    with ThreadPoolExecutor(len(shares)) as pool:
        # A peer that fails here fails again when it is timed, and is reported then.
        pool.map(lambda share: subprocess.run(command + share, env=environment, capture_output=True), shares)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="parts of row names, such as tree:deep-16 or backward")
    parser.add_argument(
        "--device", choices=("cpu", "cuda"), default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--dtype", choices=TOLERANCES, default="float32")
    parser.add_argument("--no-peers", dest="peers", action="store_false", help="compile nothing")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="compiling processes")
    parser.add_argument("--seconds", type=float, default=0.25, help="spent on each figure")
    parser.add_argument("--json", type=Path, help="also write the rows to this file")
    parser.add_argument("--compile-only", action="store_true", help="only fill the compiler's cache")
    options = parser.parse_args()
    for part in options.rows:
        if not any(part in row for row in ROWS):
            parser.error(f"no row matches {part!r}; the forests are {', '.join(FORESTS)}")
    return options


def main() -> int:
    options = parse_options()
    names = [row for row in ROWS if any(part in row for part in options.rows or [""])]
    torch.set_num_threads(sorus.num_threads())
    if options.compile_only:
        for name in names:
            Problem(name, options.device, options.dtype).peer()()
        return 0
    if options.peers and min(options.jobs, len(names)) > 1:
        compile_peers(names, options)

    setting: dict[str, object] = {
        "device": sorus.devices()["cpu" if options.device == "cpu" else "cuda:0"].name,
        "threads": sorus.num_threads(),
        "dtype": options.dtype,
        "torch": torch.__version__,
        "seed": os.environ.get("SHAPE_SEED"),
    }
    print(", ".join(f"{key} {value}" for key, value in setting.items()), timing.HEADING, sep="\n")
    rows = []
    for name in names:
        rows.append(measure(name, options))
        print(rows[-1], flush=True)
        if options.json:
            timing.write_json(options.json, setting, rows)
    return int(any(row.failure for row in rows))


if __name__ == "__main__":
    sys.exit(main())
