"""Forests of every shape, beside the formulation in hinge_peer."""

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

import hinge_peer
from cases.case import REALS, Case, Draw

OUTPUTS, PARAMETERS = 3.3e7, 1.3e8  # the most in the usual rows
SETUP_WALKS = 10**5  # these operations run once, on the CPU


def forest(draw: Draw, kind: str, widest: int) -> list[Tensor]:
    """x, thresholds, ordinals and weights."""
    outputs = draw.work(OUTPUTS)
    width = draw.choice((1, draw.size(1, min(widest, outputs))))
    trees = draw.size(1, min(600, outputs / width))
    samples = max(1, min(outputs // width // trees, int(OUTPUTS * draw.largest / 8)))
    channels = draw.size(2, min(8000, OUTPUTS * draw.largest / samples))
    most_leaves = PARAMETERS * min(draw.largest, 1) / width / trees
    depth = draw.randint(1, max(1, min(16, int(math.log2(most_leaves)))))
    side = draw.size(1, math.sqrt(samples))
    spatial = draw.choice(((), (), (side, side)))
    dtype = draw.choice(REALS)
    x = draw.numbers(dtype, samples // math.prod(spatial), channels, *spatial)
    if draw.sometimes("one leaf", 0.15):
        x.fill_(0.25)
    nodes = (trees, 2**depth - 1 if kind == "tree" else depth)
    return [
        draw.maybe_strided(x),
        draw.numbers(dtype, *nodes).uniform_(-1, 1),
        torch.randint(channels, nodes, device=draw.device, dtype=draw.index_type()),
        draw.numbers(dtype, trees, 2**depth, width),
    ]


def layer(draw: Draw, operation: str) -> Case:
    kind, name = operation.split(".")
    inputs = x, _, _, weights = forest(draw, kind, 128)
    rows = trees = len(weights)
    linear = []
    if name.startswith("linear"):
        rows = draw.size(1, min(trees, 32))
        linear = [draw.numbers(x.dtype, rows, trees) / math.sqrt(trees)]
    peer = partial(getattr(hinge_peer, name.replace("linear", "fused")), kind == "tree")
    if name.endswith("forward"):
        return Case(operation, inputs + linear + [draw.numbers(x.dtype, rows) for _ in linear], peer)

    grad = draw.numbers(x.dtype, len(x), rows, *x.shape[2:], weights.shape[2])
    case = Case(operation, [*inputs, grad, *linear], peer)
    if name != "sparse_backward":
        case.options = {"deterministic": draw.random() < 0.25}
        return case
    sparse_peer = partial(hinge_peer.sparse_backward, hinge_peer.terms, kind == "tree")
    case.peer = lambda *inputs: [each.values() for each in sparse_peer(*inputs)]
    case.comparable = lambda *results: results[:3]
    return case


def inspection(draw: Draw, operation: str) -> Case:
    kind, name = operation.split(".")
    *inputs, weights = forest(draw, kind, 1)
    trees, leaves = weights.shape[:2]

    def peer(*inputs: Tensor) -> Sequence[Tensor]:
        leaf, decider, margin = hinge_peer.walk(kind == "tree", inputs[0], inputs[1], inputs[2], leaves)
        if name == "margins":
            return margin, inputs[2].view(-1)[decider]
        return [
            leaf % leaves if name == "leaves" else torch.bincount(leaf.view(-1), minlength=trees * leaves)
        ]

    return Case(operation, inputs, None if name == "paths" else peer)


def setup(draw: Draw, operation: str) -> Case:
    """No other library has these."""
    kind, name = operation.split(".")
    x, thresholds, ordinals, _ = forest(draw, kind, 1)
    if not name.startswith("init"):
        return Case(operation, [thresholds, ordinals], None)
    inputs = [x[: max(1, SETUP_WALKS // len(thresholds) // x[0, 0].numel())], thresholds, ordinals]
    if name == "init_greedy":
        inputs.append(torch.randint_like(inputs[0][:, 0], draw.size(2, 30), dtype=torch.int64).contiguous())
    return Case(operation, inputs, None)


DRAWERS = {
    f"{kind}.{name}": drawer
    for kind in ("tree", "fern")
    for drawer, names in {
        layer: ("forward", "backward", "linear_forward", "linear_backward", "sparse_backward"),
        inspection: ("leaves", "margins", "paths", "leaf_counts"),
        setup: ("check_thresholds", "fix_thresholds", "init_medians", "init_greedy"),
    }.items()
    for name in names
}
