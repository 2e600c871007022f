"""One rank of test_distributed.py. Arguments: a folder that the ranks share, the rank and the device."""

import gc
import sys
from pathlib import Path

import torch
import torch.distributed as dist

from layers import new_forest

RANKS = 2
CASES = [
    (name, sparse) for name in ("RandomHingeForest", "RandomHingeFernFusedLinear") for sparse in (False, True)
]


def trained(name, sparse, device, rank=None):
    """The parameters after a few steps: of one rank on its share of each batch, or of one process on all."""
    forest = new_forest(name, sparse=sparse)
    model = forward = torch.nn.Sequential(torch.nn.Linear(3, 6), forest).to(device, torch.float64)
    batches = torch.randn(4, 10, 3, dtype=torch.float64).to(device)
    if rank is not None:
        if rank > 0:
            forest.reset_parameters()  # which DistributedDataParallel must undo, the ordinals included
        forward, batches = torch.nn.parallel.DistributedDataParallel(model), batches[:, rank::RANKS]
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for batch in batches:
        optimizer.zero_grad()
        forward(batch).square().mean().backward()
        assert forest.weights.grad.is_sparse == forest.thresholds.grad.is_sparse == sparse
        optimizer.step()
    return model.state_dict()


if __name__ == "__main__":
    folder, rank, device = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
    dist.init_process_group("gloo", (folder / "store").as_uri(), rank=rank, world_size=RANKS)
    torch.save([trained(*each, device, rank) for each in CASES], folder / f"{rank}.pt")
    gc.collect()  # PyTorch can deadlock if a model is what frees a gloo group.
    dist.destroy_process_group()
