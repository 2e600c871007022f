"""Trains hinge trees of depth 20, a million leaves each, to tell the turns of a spiral apart.

Sparse gradients hold only the cells that a batch touched, and `add_to` updates only those, so a step's
cost follows the depth and not the number of leaves. PyTorch holds the arrays and computes the loss.
"""

import argparse
import time

import torch
from torch import Tensor

import sorus

CHANNELS, BATCH = 3, 1024
LEAF_RATE, THRESHOLD_RATE = 2000.0, 0.01


def draw_batch(count: int, device: str) -> tuple[Tensor, Tensor]:
    """Points in a cube, labelled 0 or 1 by the arm of a spiral that twists along the last axis."""
    x = torch.rand(count, CHANNELS, device=device) * 2 - 1
    phase = torch.atan2(x[:, 0], x[:, 1]) + 6 * x[:, :2].norm(dim=1) + x[:, 2]
    return x, (phase.sin() > 0).float().unsqueeze(1)


class Forest:
    """The log-odds of a sample is the mean of its trees' outputs."""

    def __init__(self, trees: int, depth: int, device: str) -> None:
        nodes = (trees, 2**depth - 1)
        self.thresholds = torch.empty(nodes, device=device).uniform_(-1, 1)
        self.ordinals = torch.randint(CHANNELS, nodes, dtype=torch.int32, device=device)
        self.weights = torch.zeros(trees, 2**depth, device=device)
        self.mean = torch.full((1, trees), 1 / trees, device=device)

    def log_odds(self, x: Tensor) -> Tensor:
        return sorus.tree.forward(
            x, self.thresholds, self.ordinals, self.weights, linear=self.mean, deferred=True
        )

    def step(self, x: Tensor, labels: Tensor) -> None:
        """One step of gradient descent on the cross-entropy."""
        grad = (self.log_odds(x).sigmoid() - labels) / len(x)
        gradients = sorus.tree.backward(
            x,
            self.thresholds,
            self.ordinals,
            self.weights,
            grad,
            linear=self.mean,
            sparse=True,
            needs=("thresholds", "weights"),
            deferred=True,
        )
        # Each tree has only its share of the mean, so its steps are scaled back up.
        trees = len(self.weights)
        sorus.sparse.add_to(
            self.thresholds, gradients.thresholds, alpha=-THRESHOLD_RATE * trees, deferred=True
        )
        sorus.sparse.add_to(self.weights, gradients.weights, alpha=-LEAF_RATE * trees, deferred=True)


def train(trees: int, depth: int, steps: int, device: str) -> None:
    forest = Forest(trees, depth, device)
    print(f"{trees} trees of depth {depth} on {device}: {forest.weights.numel():,} leaves")
    test_x, test_labels = draw_batch(10_000, device)
    for _ in range(steps):
        forest.step(*draw_batch(BATCH, device))
    accuracy = ((forest.log_odds(test_x) > 0) == test_labels).float().mean()
    changed = forest.weights.count_nonzero()
    print(f"Accuracy {accuracy:.1%} after {steps} steps, which changed {changed:,} leaves")


def step_microseconds(trees: int, depth: int, steps: int, device: str) -> float:
    """On batches that are drawn beforehand, after as many steps again to warm up."""
    forest = Forest(trees, depth, device)
    batches = [draw_batch(BATCH, device) for _ in range(steps)]
    for _ in range(2):
        sorus.synchronize()
        start = time.perf_counter()
        for batch in batches:
            forest.step(*batch)
    sorus.synchronize()
    return (time.perf_counter() - start) / steps * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--device", choices=("cpu", "cuda"), default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--trees", type=int, default=32)
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--time", action="store_true", help="time a step at depths 10 and 20")
    options = parser.parse_args()
    torch.manual_seed(0)
    if not options.time:
        train(options.trees, 20, options.steps, options.device)
        return
    for depth in (10, 20):
        microseconds = step_microseconds(options.trees, depth, options.steps, options.device)
        print(f"depth {depth}: {microseconds:.1f} us a step")


if __name__ == "__main__":
    main()
