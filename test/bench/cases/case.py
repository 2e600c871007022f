"""A call to time, and the seeded choices that make one."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

Function = Callable[..., Sequence[Tensor]]
REALS = (torch.float32, torch.float32, torch.float64, torch.float16, torch.bfloat16)


@dataclass
class Case:
    """`peer` takes the inputs. Its results, through `expected`, must be ours through `comparable`."""

    operation: str
    inputs: list[Tensor]
    peer: Function | None
    options: dict[str, Any] = field(default_factory=dict)
    comparable: Function = lambda *results: results
    expected: Function = lambda *results: results
    in_place: bool = False  # the first output is the first input


class Draw(random.Random):
    """`notes` collects the choices that the shapes and types do not show."""

    def __init__(self, seed: str, device: str, largest: float) -> None:
        super().__init__(seed)
        torch.manual_seed(self.getrandbits(32))
        self.device = device
        self.largest = largest
        self.notes: list[str] = []

    def size(self, least: float, most: float) -> int:
        """Each decade is as likely as the next."""
        return round(math.exp(self.uniform(math.log(least), math.log(max(least, most)))))

    def work(self, usual: float) -> int:
        """From a few units to `largest` times the usual benchmark's. Half lie in the top two decades."""
        most = usual * self.largest
        return self.size(self.choice((8, max(8, most / 100))), most)

    def sometimes(self, note: str, chance: float = 0.25) -> bool:
        happens = self.random() < chance
        self.notes += [note] * happens
        return happens

    def numbers(self, dtype: torch.dtype, *shape: int) -> Tensor:
        if dtype.is_floating_point or dtype.is_complex:
            return torch.randn(shape, dtype=dtype, device=self.device)
        least, most = (0, 2) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
        return torch.randint(least, most, shape, dtype=dtype, device=self.device)

    def index_type(self) -> Any:
        return self.choice((torch.int64, torch.int64, torch.int32))

    def maybe_strided(self, tensor: Tensor) -> Tensor:
        if tensor.dim() > 1 and self.sometimes("axis 1 turned", 0.2):
            other = -1 if tensor.dim() > 2 else 0
            return tensor.movedim(1, other).contiguous().movedim(other, 1)
        if self.sometimes("gaps", 0.1):
            return tensor.repeat_interleave(2, -1)[..., ::2]
        return tensor
