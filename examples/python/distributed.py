"""Trains a hinge forest in several processes, on one machine or many, with DistributedDataParallel.

torchrun --standalone --nproc-per-node=2 examples/python/distributed.py [--sparse]
"""

import argparse
import gc
import os

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from sorus.torch import RandomHingeForest
from sorus.torch.distributed import average_gradients

CHANNELS, TREES, DEPTH, CLASSES = 32, 32, 6, 3
BATCH, LEARNING_RATE = 128, 0.02


def draw(count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Points of a plane, and the ring about the origin in which each lies."""
    points = torch.randn(count, 2, device=device)
    return points, (points.norm(dim=1) / 0.8).long().clamp(max=CLASSES - 1)


def train(steps: int, sparse: bool, device: torch.device) -> None:
    # Each rank draws its own batches. Its first model is replaced by rank 0's, the ordinals included.
    torch.manual_seed(dist.get_rank())
    forest = RandomHingeForest(CHANNELS, TREES, DEPTH, CLASSES, reduce="sum", sparse=sparse)
    projection = nn.Linear(2, CHANNELS)
    model = DistributedDataParallel(nn.Sequential(projection, forest).to(device))
    if sparse:
        model.register_comm_hook(None, average_gradients)

    forest_optimizer = torch.optim.SparseAdam if sparse else torch.optim.Adam
    optimizers = [
        torch.optim.Adam(projection.parameters(), LEARNING_RATE),
        forest_optimizer(forest.parameters(), LEARNING_RATE),
    ]
    for _ in range(steps):
        points, rings = draw(BATCH, device)
        model.zero_grad()
        nn.functional.cross_entropy(model(points), rings).backward()
        for optimizer in optimizers:
            optimizer.step()

    points, rings = draw(4096, device)
    with torch.no_grad():
        accuracy = (model(points).argmax(1) == rings).float().mean()
    dist.all_reduce(accuracy)
    if dist.get_rank() == 0:
        ranks = dist.get_world_size()
        print(f"Accuracy {accuracy / ranks:.1%} with {ranks} ranks on {dist.get_backend()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sparse", action="store_true", help="send only the cells that a batch touched")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu"
    )
    options = parser.parse_args()
    if "LOCAL_RANK" not in os.environ:
        parser.error("start this with torchrun")

    device = torch.device("cpu")
    if options.device == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    # NCCL cannot reduce sparse tensors.
    dist.init_process_group("nccl" if options.device == "cuda" and not options.sparse else "gloo")
    train(options.steps, options.sparse, device)
    # The model must be gone by now: PyTorch can deadlock if it is what frees a gloo group.
    gc.collect()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
