"""Averages sparse gradients between the ranks of DistributedDataParallel."""

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

from .. import sparse

__all__ = ["average_gradients"]


def _joined(part: Tensor, counts: list[int], group: dist.ProcessGroup | None) -> Tensor:
    """Every rank's part, end to end along the first axis."""
    padded = part.new_zeros((max(counts), *part.shape[1:]))
    padded[: len(part)] = part
    parts = [torch.empty_like(padded) for _ in counts]
    dist.all_gather(parts, padded, group)
    return torch.cat([each[:count] for each, count in zip(parts, counts, strict=True)])


def average_gradients(
    group: dist.ProcessGroup | None, bucket: dist.GradBucket
) -> torch.futures.Future[Tensor]:
    """A hook for `model.register_comm_hook(group, average_gradients)`, where None is the default group.

    It sends a sparse gradient as plain tensors. In PyTorch 2.8 to 2.15, gloo's own sparse all-reduce corrupts
    the heap if it ends at the same moment as another collective.
    """
    gradient = bucket.buffer()
    if not gradient.is_sparse:
        return allreduce_hook(group, bucket)

    own, ranks = sparse.from_torch(gradient), dist.get_world_size(group)
    counts = _joined(own.indices.new_tensor([len(own.values)]), [1] * ranks, group).tolist()
    indices = _joined(own.indices.T, counts, group).T
    values = _joined(own.values / ranks, counts, group)
    mean: torch.futures.Future[Tensor] = torch.futures.Future()
    mean.set_result(sparse.to_torch(sparse.coalesce(sparse.Coo(indices, values, own.shape))))
    return mean
