"""One rank of test_distributed.py. Arguments: a folder that the ranks share, the rank and the device."""

import gc
import sys
from itertools import product
from pathlib import Path

import torch
import torch.distributed as dist

from layers import new_forest
from sorus.torch.distributed import average_gradients

RANKS = 2
# The module, whether it is sparse, and whether it has the hook.
CASES = list(product(("RandomHingeForest", "RandomHingeFernFusedLinear"), (False, True), (False, True)))
# How many of each batch's ten samples go to rank 0.
SPLITS = (5, 2, 10, 0)


def trained(name, sparse, hooked, device, rank=None):
    """The parameters after a few steps: of one rank on its share of each batch, or of one process on all."""
    forest = new_forest(name, sparse=sparse)
    model = forward = torch.nn.Sequential(torch.nn.Linear(3, 6), forest).to(device, torch.float64)
    batches, rate = torch.randn(len(SPLITS), 10, 3, dtype=torch.float64).to(device), 0.001
    if rank is not None:
        if rank > 0:
            forest.reset_parameters()  # which DistributedDataParallel must undo, the ordinals included
        forward, rate = torch.nn.parallel.DistributedDataParallel(model), rate * RANKS
        batches = [batch.tensor_split([split])[rank] for batch, split in zip(batches, SPLITS, strict=True)]
        if hooked:
            forward.register_comm_hook(None, average_gradients)
    optimizer = torch.optim.SGD(model.parameters(), rate)
    with torch.autograd.profiler.profile() as profile:
        for batch in batches:
            optimizer.zero_grad()
            forward(batch).square().sum().backward()
            assert forest.weights.grad.is_sparse == forest.thresholds.grad.is_sparse == sparse
            optimizer.step()
    reduced_sparse = any(event.name == "gloo:sparse_all_reduce" for event in profile.function_events)
    assert reduced_sparse == (rank is not None and sparse and not hooked)
    return model.state_dict()


def serial_gloo(store, rank, size, timeout):
    """With one worker, the cases without the hook cannot meet the race that `average_gradients` avoids."""
    options = dist.ProcessGroupGloo._Options()
    options._devices = [dist.ProcessGroupGloo.create_device(interface="lo")]
    options._threads, options._timeout = 1, timeout
    return dist.ProcessGroupGloo(store, rank, size, options)


if __name__ == "__main__":
    folder, rank, device = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
    dist.Backend.register_backend("serial_gloo", serial_gloo, devices=["cpu", "cuda"])
    dist.init_process_group("serial_gloo", (folder / "store").as_uri(), rank=rank, world_size=RANKS)
    torch.save([trained(*each, device, rank) for each in CASES], folder / f"{rank}.pt")
    gc.collect()  # PyTorch can deadlock if a model is what frees a gloo group.
    dist.destroy_process_group()
