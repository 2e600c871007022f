"""Times sorus.sparse on float32 values and int64 indices, after checking each result against PyTorch.

  table    Each problem beside its best peer. It holds at twice the speed, or within 1.35 times the floor.
  scaling  The large problems beside ones of a tenth the size, of which they may take 12 times as long.

On the CPU the largest axis is divided by 16. SHAPE_SEED=n varies the sizes.
"""

import argparse
import os
import warnings
from collections.abc import Callable, Iterator

import torch

import sorus
import timing
from sparse_rows import Problem, Setting, embeddings, matrices, row_pointers

Family = Callable[[int, Setting], Iterator[Problem]]

LARGE: list[tuple[Family, int]] = [(matrices, 10**7), (embeddings, 10**6), (row_pointers, 10**6)]
TABLE = [(matrices, 10**4), *LARGE]
MOST_GROWTH = 12


def checked(family: Family, nominal: int, options: argparse.Namespace) -> Iterator[Problem]:
    setting = Setting(options.device, options.divisor, timing.size_changer(family.__name__))
    for problem in family(nominal, setting):
        if not problem.is_right():
            raise SystemExit(f"WRONG result for {problem.name}")
        yield problem


def table(options: argparse.Namespace) -> None:
    def time(call: Callable[[], object]) -> float:
        return timing.microseconds(call, options.device, options.seconds)

    print(timing.HEADING)
    for family, nominal in TABLE:
        for problem in checked(family, nominal, options):
            ours = time(problem.ours)
            waiting = time(problem.waiting) if problem.waiting else ours
            floor = timing.floor_microseconds(problem.traffic, options.device)
            best, peer = min((time(call), name) for name, call in problem.peers.items())
            print(timing.Row(problem.name, "", floor, ours, waiting, best), f"({peer})")


def scaling(options: argparse.Namespace) -> None:
    def times(family: Family, nominal: int) -> dict[str, float]:
        problems = checked(family, nominal, options)
        return {
            each.name: timing.microseconds(each.ours, options.device, options.seconds) for each in problems
        }

    print(f"{'microseconds':46} {'a tenth':>10} {'all':>10} {'ratio':>7}")
    for family, nominal in LARGE:
        tenths = times(family, nominal // 10).values()
        for tenth, (name, whole) in zip(tenths, times(family, nominal).items(), strict=True):
            verdict = "holds" if whole <= MOST_GROWTH * tenth else "short"
            print(f"{name:46} {tenth:10.1f} {whole:10.1f} {whole / tenth:6.1f}x  {verdict}")


def main() -> None:
    parts = {part.__name__: part for part in (table, scaling)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument(
        "--device", choices=("cpu", "cuda"), default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--seconds", type=float, default=0.25, help="spent on each figure")
    parser.add_argument("--divisor", type=int, help="of the largest axis: 16 on the CPU and 1 on a GPU")
    options = parser.parse_args()
    options.divisor = options.divisor or (16 if options.device == "cpu" else 1)
    warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
    torch.manual_seed(0)
    torch.set_num_threads(sorus.num_threads())
    name = sorus.devices()["cpu" if options.device == "cpu" else "cuda:0"].name
    print(f"{name}, {sorus.num_threads()} threads, {torch.__version__}, seed {os.environ.get('SHAPE_SEED')}")
    for part in options.parts:
        parts[part](options)


if __name__ == "__main__":
    main()
