"""Times sorus.sort, with values and int64 indices, after checking each result against torch.sort.

  table    Shapes beside their best peer. A row holds if it is twice as fast (1.4 times for one row of 2^24
           or more) or within 1.35 times the floor, and if it is within 15% plus 10 us of raw CUB.
  lengths  Throughput against row length, beside torch.sort.
  spreads  The cost of sorted, equal and skewed inputs, as a multiple of that of random ones.

On the CPU the largest axis is divided by 16. SHAPE_SEED=n varies the table's sizes.
"""

import argparse
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

import plot
import sorus
import timing
from sort_peers import PEERS, eager

TABLE = [
    ((1048576, 16), 1, "float32"),
    ((131072, 128), 1, "float32"),
    ((16384, 1000), 1, "float32"),
    ((4096, 4096), 1, "float32"),
    ((1024, 20000), 1, "float32"),
    ((256, 128256), 1, "float32"),
    ((256, 128256), 1, "bfloat16"),
    ((8, 128256), 1, "float32"),
    ((16, 1048576), 1, "float32"),
    ((1, 67108864), 1, "float32"),
    ((1, 16777216), 1, "int64"),
    ((16384, 1000), 1, "float64"),
    ((1000, 16384), 0, "float32"),
    ((100000, 100), 0, "float32"),
    ((1, 1000), 1, "float32"),
]
SPREADS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "sorted": lambda x: x.sort().values,
    "reversed": lambda x: x.sort(descending=True).values,
    "all-equal": torch.ones_like,
    "few-valued": lambda x: (x * 2).round(),
    "heavy-tailed": lambda x: (1 / torch.rand_like(x).square()).floor(),
}
LONG_ROW, LONG_ROW_MARGIN = 2**24, 1.4
CUB_MARGIN, CUB_SLACK = 1.15, 10


def draw(shape: tuple[int, ...], dtype: str, device: str) -> torch.Tensor:
    if dtype == "int64":
        return torch.randint(-(2**62), 2**62, shape, device=device)
    return torch.randn(shape, device=device).to(getattr(torch, dtype))


def scaled(shape: tuple[int, ...], divisor: int) -> tuple[int, ...]:
    largest = shape.index(max(shape))
    return tuple(max(size // divisor, 1) if axis == largest else size for axis, size in enumerate(shape))


def time_checked(x: torch.Tensor, axis: int, options: argparse.Namespace) -> float:
    for found, expected in zip(sorus.sort(x, axis), eager(x, axis)(), strict=True):
        if not torch.equal(found, expected.view_as(found)):
            raise SystemExit(f"WRONG result for {x.dtype} of shape {tuple(x.shape)} on axis {axis}")
    return timing.microseconds(partial(sorus.sort, x, axis), options.device, options.seconds)


def table(options: argparse.Namespace) -> None:
    print(f"{'microseconds':36} {'sorus':>9} {'floor':>8} {'cub':>8} {'best peer':>18} {'ratio':>6}")
    for nominal, axis, dtype in TABLE:
        shape = tuple(map(timing.size_changer(f"{nominal} {dtype}"), scaled(nominal, options.divisor)))
        x = draw(shape, dtype, options.device)
        ours = time_checked(x, axis, options)
        floor = timing.floor_microseconds(2 * x.nbytes + 8 * x.numel(), options.device)
        calls = ((name, PEERS[name](x, axis)) for name in {"torch", *options.peers})
        times = {
            name: timing.microseconds(call, options.device, options.seconds) for name, call in calls if call
        }
        cub = times.pop("cub", None)
        best = min(times, key=times.__getitem__)
        margin = LONG_ROW_MARGIN if nominal[0] == 1 and nominal[1] >= LONG_ROW else timing.PEER_MARGIN
        is_fast = ours * margin <= times[best] or ours <= timing.FLOOR_MARGIN * floor
        holds = is_fast and (cub is None or ours <= CUB_MARGIN * cub + CUB_SLACK)
        print(
            f"{f'{shape} axis {axis} {dtype}':36} {ours:9.1f} {floor:8.1f} {f'{cub:.0f}' if cub else '':>8} "
            f"{times[best]:9.1f} {best:8} {times[best] / ours:5.1f}x  {'holds' if holds else 'short'}"
        )


def lengths(options: argparse.Namespace) -> None:
    """Each power of two, and the length after it, where padding costs the most."""
    count = 2**26 // options.divisor
    elements = draw((count,), "float32", options.device)
    powers = [2**exponent for exponent in range(1, count.bit_length())]
    curves: dict[str, list[tuple[float, float]]] = {"sorus.sort": [], "torch.sort": []}
    print(f"{'length':>9} {'sorus':>9} {'torch':>9} {'ratio':>6}   (elements in a nanosecond)")
    for length in sorted({*powers, *(power + 1 for power in powers[:-1])}):
        rows = max(count // 4 // length, 1)
        x = elements[: rows * length].view(rows, length)
        ours = x.numel() / 1e3 / time_checked(x, 1, options)
        theirs = x.numel() / 1e3 / timing.microseconds(eager(x, 1), options.device, options.seconds)
        curves["sorus.sort"].append((length, ours))
        curves["torch.sort"].append((length, theirs))
        print(f"{length:9} {ours:9.3f} {theirs:9.3f} {ours / theirs:5.1f}x")
    if options.plot:
        title = f"Stable sort of float32 with int64 indices, {device_name(options.device)}"
        options.plot.write_text(plot.log_log_svg(curves, title, "row length", "elements in a nanosecond"))


def spreads(options: argparse.Namespace) -> None:
    print(f"{'':20} {'random, us':>12}", *(f"{name:>12}" for name in SPREADS))
    for shape in (shape for shape, axis, dtype in TABLE if axis == 1 and dtype == "float32"):
        x = draw(scaled(shape, options.divisor), "float32", options.device)
        random = time_checked(x, 1, options)
        costs = (time_checked(spread(x), 1, options) / random for spread in SPREADS.values())
        print(f"{tuple(x.shape)!s:20} {random:12.1f}", *(f"{cost:12.2f}" for cost in costs))


def device_name(device: str) -> str:
    return sorus.devices()["cpu" if device == "cpu" else "cuda:0"].name


def main() -> None:
    parts = {part.__name__: part for part in (table, lengths, spreads)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument(
        "--device", choices=("cpu", "cuda"), default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="numpy is CuPy on the GPU")
    parser.add_argument("--seconds", type=float, default=0.25, help="spent on each figure")
    parser.add_argument("--plot", type=Path, help="the SVG file for lengths")
    parser.add_argument("--divisor", type=int, help="of the largest axis: 16 on the CPU and 1 on a GPU")
    options = parser.parse_args()
    options.divisor = options.divisor or (16 if options.device == "cpu" else 1)
    torch.manual_seed(0)
    torch.set_num_threads(sorus.num_threads())
    seed = os.environ.get("SHAPE_SEED")
    print(
        device_name(options.device),
        f"{sorus.num_threads()} threads",
        torch.__version__,
        f"seed {seed}",
        sep=", ",
    )
    for part in options.parts:
        parts[part](options)


if __name__ == "__main__":
    main()
