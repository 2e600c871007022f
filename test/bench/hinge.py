"""Times hinge trees and ferns beside the same mathematics under torch.compile.

Each row first checks its result at its size. It holds if the deferred call is twice as fast as the peer,
or within 1.35 times the floor: the time to move the fewest bytes that the row must touch. On the CPU the
largest axis of x is divided by 16. SHAPE_SEED=n varies the sizes. Exits with 1 if a result is wrong.

Two sorts of row have Sorus itself as their peer. A deterministic one may take three times as long as the
ordinary call, and a fused or sparse fern as long as the tree.
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch

import sorus
import timing
from hinge_rows import ROWS, SHAPES, Problem, own_peer_of

TOLERANCES = {"float64": 1e-12, "float32": 1e-4, "float16": 2e-3, "bfloat16": 1e-2}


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
    if own := own_peer_of(name):
        del problem
        other, row.allowance = own
        row.peer = time(Problem(other, options.device, options.dtype).ours(deferred=True))
    elif options.peers:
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
            parser.error(f"no row matches {part!r}; the shapes are {', '.join(SHAPES)}")
    return options


def main() -> int:
    options = parse_options()
    names = [row for row in ROWS if any(part in row for part in options.rows or [""])]
    torch.set_num_threads(sorus.num_threads())
    compiled = [name for name in names if not own_peer_of(name)]
    if options.compile_only:
        for name in compiled:
            Problem(name, options.device, options.dtype).peer()()
        return 0
    if options.peers and min(options.jobs, len(compiled)) > 1:
        compile_peers(compiled, options)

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
