"""Point clouds, uniform and flattened, beside the formulations in points_peers."""

from collections.abc import Sequence

import torch
from torch import Tensor

import points_peers
import sorus
from cases.case import REALS, Case, Draw

POINTS, GATHERED = 1e6, 1e8  # the peers hold four times all the features that they gather


def clouds(draw: Draw, points: int, k: int) -> Tensor:
    count = draw.choice((1, draw.size(1, min(64, points / k))))
    positions = torch.rand(count, draw.choice((2, 3, 3, 3)), max(k, points // count), device=draw.device)
    return positions**8 if draw.sometimes("skewed") else positions


def knn(draw: Draw, operation: str) -> Case:
    k = draw.size(2, 64)
    positions = draw.maybe_strided(clouds(draw, draw.work(POINTS), k))
    inputs, lengths = [positions], None
    if operation.endswith("ragged"):
        lengths = [draw.randint(k, positions.shape[2]) for _ in positions]
        inputs += [positions, torch.tensor(lengths, device=draw.device, dtype=draw.index_type())]
    search = next(iter(points_peers.searches(positions, k, lengths).values()))
    return Case(
        operation,
        inputs,
        lambda *_: [torch.stack(list(map(torch.from_dlpack, search())))],
        {"k": k},
        lambda _, distances: [distances.sqrt().transpose(1, 2)],
    )


def flex(draw: Draw, operation: str) -> Case:
    name = operation.removeprefix("points.").removesuffix("_backward")
    k, channels, others = draw.size(2, 32), draw.size(1, 256), draw.size(1, 256)
    positions = clouds(draw, max(1, draw.work(GATHERED) // k // max(channels, others)), k)
    count, axes, points = positions.shape
    neighbors = sorus.points.knn(positions, k)[0]
    dtype = draw.choice(REALS)
    features = draw.maybe_strided(draw.numbers(dtype, count, channels, points))
    core = points_peers.in_rows(points_peers.CORES[name])
    if operation == "points.flex_pool":
        return Case(operation, [features, neighbors], lambda *inputs: [core(*inputs)], {}, lambda y, _: [y])
    if operation == "points.flex_pool_backward":
        winners = sorus.points.flex_pool(features, neighbors)[1]
        return Case(
            operation,
            [winners, features],
            lambda winners, grad: [torch.zeros_like(grad).scatter_add_(2, winners.long(), grad)],
            {"n": points},
        )

    weights = [draw.numbers(dtype, *lead, channels, others) / channels for lead in ((axes,), ())]
    grad = [draw.numbers(dtype, count, others, points)] if operation.endswith("backward") else []

    def peer(features: Tensor, positions: Tensor, neighbors: Tensor, *rest: Tensor) -> Sequence[Tensor]:
        leaves = [leaf.detach().requires_grad_(bool(grad)) for leaf in (features, *rest[:2])]
        out = core(leaves[0], neighbors, positions, *leaves[1:])
        gradients: Sequence[Tensor] = torch.autograd.grad(out, leaves, rest[2]) if grad else [out]
        return gradients

    return Case(operation, [features, positions.to(dtype), neighbors, *weights, *grad], peer)


DRAWERS = {"points.knn": knn, "points.knn_ragged": knn} | {
    f"points.{name}{suffix}": flex for name in points_peers.CORES for suffix in ("", "_backward")
}
