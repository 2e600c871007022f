"""The other ways to do the point-cloud operations: factorised PyTorch, compiled, and k-d trees."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

Function = Callable[..., torch.Tensor]
MOST_POINTS_FOR_ALL_PAIRS = 8192

torch._dynamo.config.recompile_limit = 256


# The cores take a row for each point of all the clouds.
def _offsets(positions: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
    delta = positions[ids] - positions[ids[:, :1]]
    return torch.cat((torch.ones_like(delta[..., :1]), delta), -1)


def flex_conv(
    rows: torch.Tensor, ids: torch.Tensor, positions: torch.Tensor, theta: torch.Tensor, bias: torch.Tensor
) -> torch.Tensor:
    moments = (_offsets(positions, ids)[..., None] * rows[ids][:, :, None]).sum(1).flatten(1)
    return moments @ torch.cat((bias[None], theta)).flatten(0, 1)


def flex_deconv(
    rows: torch.Tensor, ids: torch.Tensor, positions: torch.Tensor, theta: torch.Tensor, bias: torch.Tensor
) -> torch.Tensor:
    weights = torch.cat((bias[None], theta)).transpose(0, 1).flatten(1)
    mixed = (rows[ids[:, 0]] @ weights).unflatten(1, (len(theta) + 1, -1))
    sent = (_offsets(positions, ids)[..., None] * mixed[:, None]).sum(2)
    return sent.new_zeros(len(rows), sent.shape[-1]).index_add(0, ids.flatten(), sent.flatten(0, 1))


def flex_pool(rows: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
    return rows[ids].max(1)[0]


CORES: dict[str, Function] = {core.__name__: core for core in (flex_pool, flex_deconv, flex_conv)}


def in_rows(core: Function) -> Function:
    """Runs a core on point-major copies, which gather far faster than [B, D, N]."""

    def turned(table: torch.Tensor) -> torch.Tensor:
        return table.transpose(1, 2).contiguous().flatten(0, 1)

    def run(features: torch.Tensor, neighbors: torch.Tensor, *rest: torch.Tensor) -> torch.Tensor:
        clouds, _, points = features.shape
        firsts = points * torch.arange(clouds, device=features.device, dtype=torch.int32)
        others = (turned(rest[0]), *rest[1:]) if rest else ()
        out = core(turned(features), turned(neighbors + firsts[:, None, None]), *others)
        return out.unflatten(0, (clouds, points)).transpose(1, 2).contiguous()

    return run


def compiled(name: str) -> dict[str, Function]:
    """Both ways to compile an operation: which is faster depends on the size."""
    jit = partial(torch.compile, dynamic=False)
    return {"compiled core": in_rows(jit(CORES[name])), "compiled": jit(in_rows(CORES[name]))}


def searches(
    positions: torch.Tensor, k: int, lengths: list[int] | None = None
) -> dict[str, Callable[[], Any]]:
    """Each gives the distances, not squared, as a [N, k] array for each cloud. The k-d tree comes first.

    With `lengths`, only so many of each cloud's points can be neighbours.
    """
    clouds = positions.transpose(1, 2).contiguous()
    if positions.is_cuda:
        name, arrays = "cupy", list(map(importlib.import_module("cupy").from_dlpack, clouds))
        tree, keywords = importlib.import_module("cupyx.scipy.spatial").KDTree, {}
    else:
        name, arrays = "scipy", list(clouds.numpy())
        tree, keywords = importlib.import_module("scipy.spatial").KDTree, {"workers": torch.get_num_threads()}
    pairs = [(cloud[: lengths[at]] if lengths else cloud, cloud) for at, cloud in enumerate(arrays)]
    found: dict[str, Callable[[], Any]] = {
        name: lambda: [tree(part).query(cloud, k=k, **keywords)[0] for part, cloud in pairs]
    }
    if not lengths and positions.shape[2] <= MOST_POINTS_FOR_ALL_PAIRS:
        found["torch"] = lambda: torch.cdist(clouds, clouds).topk(k, largest=False)[0]
    return found
