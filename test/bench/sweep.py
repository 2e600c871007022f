"""Times seeded random calls of every operation, and prints them worst first, as ratios to their peers.

Sizes run from tiny to --largest times those of the other benchmarks, with every real type, strided inputs
and skewed data. Each result is checked against its peer's first. Calls go by name, are deferred and allocate
their outputs. A case is named OPERATION#N, and that name as an argument runs it alone. The peers are eager
unless --compile is given. Exits with 1 if a result is wrong.
"""

import argparse
import math
import shlex
import statistics
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

import sorus
import timing
from callers import CCall, Julia, type_name
from cases import hinge, points, sort, sparse
from cases.case import Case, Draw

DRAWERS: dict[str, Callable[[Draw, str], Case]] = {
    **hinge.DRAWERS,
    **sort.DRAWERS,
    **sparse.DRAWERS,
    **points.DRAWERS,
}
# Of the norm. The peers' own float32 sums drift, over as many as 10^8 terms.
TOLERANCES = {
    torch.float64: 1e-6,
    torch.float32: 3e-3,
    torch.complex64: 3e-3,
    torch.float16: 5e-3,
    torch.bfloat16: 2e-2,
}
HEADING = f"{'':28} {'ratio':>7} {'peer':>9} {'python':>9} {'c':>9} {'julia':>9} {'floor':>8} {'scratch':>7}"


@dataclass
class Row:
    """Times are in microseconds, and scratch is a multiple of the bytes of the inputs and outputs."""

    name: str
    description: str
    times: list[float]  # from Python, C and Julia
    floor: float
    scratch: float
    peer: float = math.nan
    is_wrong: bool = False

    @property
    def ratio(self) -> float:
        """The peer is called from Python too."""
        return self.peer / self.times[0]

    def __str__(self) -> str:
        times = " ".join(f"{time:9.1f}" for time in (self.peer, *self.times))
        figures = f"{self.ratio:7.2f} {times} {self.floor:8.1f} {self.scratch:7.2f}".replace("nan", "  -")
        return f"{self.name:28} {figures}  {'WRONG ' * self.is_wrong}{self.description}"


def described(case: Case, notes: list[str]) -> str:
    inputs = [f"{type_name(each)}{list(each.shape)}".replace(" ", "") for each in case.inputs]
    options = [name if value is True else f"{name}={value}" for name, value in case.options.items() if value]
    return " ".join(inputs + options + notes)


def agrees(found: Sequence[Tensor], expected: Sequence[Tensor]) -> bool:
    def is_close(ours: Tensor, right: Tensor) -> bool:
        tolerance = TOLERANCES.get(ours.dtype)
        if tolerance is None:
            return bool((ours == right).all())
        return bool((ours - right).norm() <= tolerance * right.norm())

    return all(
        ours.numel() == right.numel() and is_close(ours.flatten(), right.flatten())
        for ours, right in zip(found, expected, strict=True)
    )


def widened(tensor: Tensor) -> Tensor:
    """Always a copy, since a peer may work in place."""
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor.clone()


def measure(name: str, options: argparse.Namespace, julia: Julia | None) -> Row:
    operation = name.partition("#")[0]
    draw = Draw(f"{options.seed} {name}", options.device, options.largest)
    case = DRAWERS[operation](draw, operation)
    clock = partial(timing.microseconds, device=options.device, seconds=options.seconds)
    out = case.inputs[0] if case.in_place else None
    call = partial(sorus.call, operation, *case.inputs, out=out, deferred=True, **case.options)

    expected = case.peer and case.expected(*case.peer(*map(widened, case.inputs)))
    returned = call()
    results = [each for each in (returned if isinstance(returned, tuple) else [returned]) if each is not None]
    is_wrong = expected is not None and not agrees(case.comparable(*results), expected)
    traffic = sum(each.nbytes for each in case.inputs + results)
    del expected, returned, results

    from_c, python = CCall(case), clock(call)
    calls = math.ceil(100 / python)  # so that Python's share of the time is small
    times = [
        python,
        clock(partial(from_c.repeat, calls)) / calls,
        julia.microseconds(case) if julia else math.nan,
    ]
    floor = timing.floor_microseconds(traffic, options.device)
    row = Row(
        name, described(case, draw.notes), times, floor, from_c.peak_scratch() / traffic, is_wrong=is_wrong
    )
    sorus.trim_memory(options.device)
    if case.peer:
        torch.compiler.reset()
        peer = torch.compile(case.peer, dynamic=False) if options.compile else case.peer
        try:
            row.peer = clock(partial(peer, *case.inputs))
        except RuntimeError as failure:  # PyTorch lacks some operations in some types.
            print(f"{name}: the peer failed: {str(failure)[:100]}", file=sys.stderr)
    return row


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="parts of operations' names, or whole names of cases")
    parser.add_argument(
        "--device", choices=("cpu", "cuda"), default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=10, help="of cases for each operation")
    parser.add_argument("--largest", type=float, help="10 on a GPU and 1/16 on the CPU")
    parser.add_argument("--compile", action="store_true", help="compile each peer, which takes seconds")
    parser.add_argument(
        "--julia",
        default="julia --project=bindings/julia",
        help="the command that runs Julia, or '' for none",
    )
    parser.add_argument("--seconds", type=float, default=0.02, help="spent on each figure")
    options = parser.parse_args()
    options.largest = options.largest or (1 / 16 if options.device == "cpu" else 10)
    return options


def main() -> int:
    options = parse_options()
    warnings.filterwarnings("ignore", "Sparse")
    torch.set_num_threads(sorus.num_threads())
    names = [part for part in options.cases if "#" in part] + [
        f"{operation}#{number}"
        for number in range(options.count)
        for operation in DRAWERS
        if any(part in operation for part in options.cases or [""])
    ]
    julia = Julia(shlex.split(options.julia), options.device) if options.julia else None
    rows = []
    try:
        for name in names:
            try:
                rows.append(measure(name, options, julia))
            except torch.OutOfMemoryError:
                print(f"{name}: left out, since its peer does not fit on the GPU", file=sys.stderr)
    except KeyboardInterrupt:
        print(f"interrupted after {len(rows)} of {len(names)} cases", file=sys.stderr)

    rows.sort(key=lambda row: (not row.is_wrong, math.isnan(row.ratio), row.ratio))
    print(HEADING, *rows, sep="\n")
    if ratios := [row.ratio for row in rows if not math.isnan(row.ratio)]:
        mean, losses = statistics.geometric_mean(ratios), sum(ratio < 1 for ratio in ratios)
        print(f"{len(ratios)} cases with a peer: geometric mean {mean:.1f}x, {losses} slower")
    return int(any(row.is_wrong for row in rows))


if __name__ == "__main__":
    sys.exit(main())
