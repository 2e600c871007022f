"""What the Python benchmarks share: the clock, varied shapes, the verdict and the report."""

import json
import os
import random
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import torch

LOOPS = 5
MOST_CALLS_IN_A_LOOP = 200
# After a PyTorch operation its OpenMP threads spin for up to 200 ms, on cores that the next contender needs.
SETTLING_SECONDS = 0.25
PEER_MARGIN = 2.0
FLOOR_MARGIN = 1.35

# Bytes read plus bytes written in a second, by a copy within the card.
H100_BANDWIDTH = 3.0e12
H200_BANDWIDTH = 4.2e12


def microseconds(call: Callable[[], object], device: str, seconds: float = 0.25) -> float:
    """The median time of a call in back-to-back loops that take about `seconds` in all."""

    def now() -> float:
        if device != "cpu":
            torch.cuda.synchronize()
        return time.perf_counter()

    def loop(calls: int) -> float:
        start = now()
        for _ in range(calls):
            _result = call()  # Held until the next call returns, as a caller would.
        return (now() - start) / calls

    if device == "cpu" and seconds > 0:
        time.sleep(SETTLING_SECONDS)
    loop(2)
    calls = max(1, min(MOST_CALLS_IN_A_LOOP, int(seconds / LOOPS / loop(1))))
    return statistics.median(loop(calls) for _ in range(LOOPS)) * 1e6


def floor_microseconds(traffic: int, device: str) -> float:
    """The time of a copy that reads and writes `traffic` bytes in all."""
    if device != "cpu":
        return traffic / (H200_BANDWIDTH if "H200" in torch.cuda.get_device_name() else H100_BANDWIDTH) * 1e6
    source = torch.ones(traffic // 8 + 1, dtype=torch.float32)
    destination = torch.zeros_like(source)
    return microseconds(lambda: destination.copy_(source), device, seconds=0.05)


def size_changer(label: str) -> Callable[[int], int]:
    """With SHAPE_SEED set, moves sizes by up to 40% and makes them odd, alike on every run of `label`."""
    seed = os.environ.get("SHAPE_SEED")
    generator = random.Random(f"{seed} {label}")
    return lambda size: size if seed is None or size == 1 else int(size * generator.uniform(0.6, 1.4)) | 1


@dataclass
class Row:
    """Times are in microseconds."""

    name: str
    shape: str
    floor: float
    sorus: float
    waiting: float
    peer: float | None = None
    failure: str | None = None
    allowance: float | None = None  # where the peer is Sorus too: how many times as long the row may take

    @property
    def verdict(self) -> str:
        if self.failure:
            return self.failure
        if self.allowance and self.peer:
            share = self.sorus / self.peer
            return (
                f"{'holds' if share <= self.allowance else 'short'}: takes {share:.2f} of {self.allowance:g}"
            )
        if self.sorus <= FLOOR_MARGIN * self.floor or (self.peer and self.sorus * PEER_MARGIN <= self.peer):
            return "holds"
        return "short" if self.peer else "no peer"

    def __str__(self) -> str:
        peer = f"{self.peer:10.1f} {self.peer / self.sorus:6.1f}x" if self.peer else f"{'':18}"
        return (
            f"{self.name:46} {self.sorus:10.1f} {self.waiting:10.1f} {self.floor:9.1f} {peer}  {self.verdict}"
        )


HEADING = f"{'microseconds':46} {'deferred':>10} {'waiting':>10} {'floor':>9} {'peer':>10} {'ratio':>7}"


def write_json(path: Path, setting: dict[str, object], rows: Sequence[Row]) -> None:
    described = [asdict(row) | {"verdict": row.verdict} for row in rows]
    path.write_text(json.dumps(setting | {"rows": described}, indent=1) + "\n")
