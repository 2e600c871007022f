"""The rows of the hinge benchmark: their shapes, their contenders and the check of their results."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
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
    outputs: int | None = None  # of the linear layer, if there are fused rows


SHAPES = {
    "letter-step": Shape((53, 100), 100, 10, (26,), 1),
    "table-scalar": Shape((65536, 100), 256, 7, (), 10),
    "table-26": Shape((16384, 100), 100, 10, (26,), 1),
    "segment-8x8": Shape((8, 100, 32, 32), 100, 7, (8, 8), 4),
    "pixel-scalar": Shape((8, 64, 256, 256), 64, 6, (), 4),
    "deep-16": Shape((1024, 1024), 128, 16, (16,)),
    "wide-50": Shape((50, 5120), 100, 10, (10,)),
    "wide-4096": Shape((4096, 5120), 100, 10, (10,)),
}
SPARSE_SHAPES = ("letter-step", "deep-16")
PLAIN_FERN_SHAPES = ("table-scalar", "segment-8x8")

CPU_DIVISOR = 16
NODE_BYTES = 12  # a float32 threshold and an int64 ordinal
DETERMINISTIC_ALLOWANCE = 3.0


def passes_of(kind: str, name: str) -> list[str]:
    passes = ["forward", "backward"] if kind == "tree" or name in PLAIN_FERN_SHAPES else []
    passes += ["fused forward", "fused backward"] if SHAPES[name].outputs else []
    passes += ["sparse backward"] if name in SPARSE_SHAPES else []
    return passes + [f"deterministic {each}" for each in passes if each.endswith("backward")]


ROWS = [
    f"{kind}:{name} {each}" for kind in ("tree", "fern") for name in SHAPES for each in passes_of(kind, name)
]


def own_peer_of(row: str) -> tuple[str, float] | None:
    """The other row that this one is measured against, if any, and how many times as long it may take."""
    if "deterministic" in row:
        return row.replace("deterministic ", ""), DETERMINISTIC_ALLOWANCE
    if row.startswith("fern") and ("fused" in row or "sparse" in row):
        return row.replace("fern", "tree"), 1.0
    return None


def shape_of(name: str, device: str) -> Shape:
    shape = SHAPES[name]
    x = list(shape.x)
    if device == "cpu":
        x[x.index(max(x))] //= CPU_DIVISOR
    vary = timing.size_changer(f"tree:{name}")  # Ferns get the same sizes.
    return replace(shape, x=tuple(map(vary, x)), trees=vary(shape.trees), leaf=tuple(map(vary, shape.leaf)))


def densified(gradient: Any) -> Any:
    """All NaN for a sparse one whose entries are not sorted and distinct."""
    if not isinstance(gradient, sorus.sparse.Coo):
        return gradient
    dense = gradient.values.new_zeros(gradient.shape)
    dense[tuple(gradient.indices)] = gradient.values
    offsets = sum(along * stride for along, stride in zip(gradient.indices, dense.stride(), strict=False))
    return dense if (torch.diff(offsets) > 0).all() else dense.fill_(math.nan)


class Problem:
    """The tensors of a row, and its contenders."""

    def __init__(self, row: str, device: str, dtype: str) -> None:
        forest, *self.forms, self.direction = row.split()
        self.kind, name = forest.split(":")
        self.shape = shape = shape_of(name, device)
        torch.manual_seed(0)
        normal = partial(torch.randn, device=device, dtype=getattr(torch, dtype))
        nodes = (shape.trees, 2**shape.depth - 1 if self.kind == "tree" else shape.depth)
        rows = shape.outputs if shape.outputs and "fused" in self.forms else shape.trees
        self.y_shape = (shape.x[0], rows, *shape.x[2:], *shape.leaf)
        self.inputs = [
            normal(shape.x),
            normal(nodes).uniform_(-1, 1),
            torch.randint(shape.x[1], nodes, device=device),
            normal(shape.trees, 2**shape.depth, *shape.leaf),
        ]
        if self.direction == "backward":
            self.inputs.append(normal(self.y_shape))
        self.layer = {"linear": normal(rows, shape.trees)} if "fused" in self.forms else {}
        if self.layer and self.direction == "forward":
            self.layer["bias"] = normal(rows)
        self.reference = getattr(hinge_peer, ("fused_" if self.layer else "") + self.direction)

    def ours(self, *, deferred: bool) -> Callable[[], Any]:
        flags = {form: True for form in self.forms if form != "fused"}
        function = getattr(getattr(sorus, self.kind), self.direction)
        return partial(function, *self.inputs, **self.layer, **flags, deferred=deferred)

    def peer(self) -> Callable[[], Any]:
        torch.compiler.reset()  # A row must not pay for the guards of the rows before it.
        # Kernels that were tuned while other processes used the card would make a weaker peer.
        torch._inductor.config.autotune_local_cache = False
        compiled = partial(torch.compile, dynamic=False, fullgraph=True)
        arguments = (self.kind == "tree", *self.inputs, *self.layer.values())
        if "sparse" in self.forms:
            return partial(hinge_peer.sparse_backward, compiled(hinge_peer.terms), *arguments)
        return partial(compiled(self.reference), *arguments)

    def results(self) -> list[Any]:
        result = self.ours(deferred=False)()
        if self.direction == "forward":
            return [result]
        gradients = (result.x, result.thresholds, result.weights, result.linear, result.bias)
        return [densified(each) for each in gradients if each is not None]

    def worst_error(self) -> float:
        """Of any element of any result, as a share of that result's largest element."""
        arguments = (*self.inputs, *self.layer.values())
        widened = [each.float() if each.element_size() == 2 else each for each in arguments]
        expected = self.reference(self.kind == "tree", *widened)
        found = self.results()
        if "deterministic" in self.forms and not all(map(torch.equal, found, self.results())):
            return math.inf
        errors = [
            (ours.view_as(right) - right).abs().max() / right.abs().max()
            for ours, right in zip(found, expected, strict=True)
        ]
        return float(torch.stack(errors).max())  # Unlike Python's max, this keeps a NaN.

    def traffic(self) -> int:
        """The fewest bytes to read and write. Parameters count only as far as walks can reach them."""
        x, thresholds, ordinals, weights = (each.nbytes for each in self.inputs[:4])
        element = self.inputs[0].element_size()
        y = math.prod(self.y_shape) * element
        walks = math.prod(self.shape.x) // self.shape.x[1] * self.shape.trees
        leaves = min(weights, walks * math.prod(self.shape.leaf) * element)
        read = x + min(thresholds + ordinals, walks * self.shape.depth * NODE_BYTES) + leaves
        if self.direction == "forward":
            return int(read + y)
        return int(read + y + (y if "sparse" in self.forms else x + thresholds + weights))
