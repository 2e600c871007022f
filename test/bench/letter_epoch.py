"""Times an epoch of examples/python/letter.py, and the same with the compiled peer in Sorus's place."""

import argparse
import runpy
import statistics
import time
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import hinge_peer

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples/python/letter.py"))


def summed_forward(*model: Tensor) -> Tensor:
    return hinge_peer.forward(True, *model)[0].sum((1, 2))


def summed_backward(grad: Tensor, *model: Tensor) -> tuple[Tensor, ...]:
    x, thresholds, ordinals, weights = model
    of_each_tree = grad[:, None].expand(-1, len(weights), -1)
    found = hinge_peer.backward(True, x, thresholds, ordinals, weights, of_each_tree)
    return tuple(each.view_as(like) for each, like in zip(found, (x, thresholds, weights), strict=True))


compiled_forward = torch.compile(summed_forward, dynamic=False)
compiled_backward = torch.compile(summed_backward, dynamic=False)


class Summed(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *model: Tensor) -> Tensor:
        context.save_for_backward(*model)
        return compiled_forward(*model)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, thresholds, weights = compiled_backward(grad, *context.saved_tensors)
        return x, thresholds, None, weights


class Peer(nn.Module):
    def __init__(self, forest: nn.Module) -> None:
        super().__init__()
        self.forest = forest

    def forward(self, x: Tensor) -> Tensor:
        return Summed.apply(x, self.forest.thresholds, self.forest.ordinals, self.forest.weights)


class NoForest(nn.Module):
    """What the rest of a step costs: Adam still updates the forest, by gradients that are never computed."""

    def __init__(self, forest: nn.Module) -> None:
        super().__init__()
        self.forest = forest
        self.zeros = [(each, torch.zeros_like(each)) for each in (forest.thresholds, forest.weights)]

    def forward(self, x: Tensor) -> Tensor:
        for parameter, zeros in self.zeros:
            parameter.grad = zeros
        return x


LAYERS = {"Sorus": lambda forest: forest, "compiled peer": Peer, "no forest": NoForest}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path)
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--epochs", type=int, default=5, help="how many to time, after a first that is not")
    options = parser.parse_args()
    rows, _ = EXAMPLE["split"]([each.to(options.device) for each in EXAMPLE["read"](options.csv)])

    print(
        torch.cuda.get_device_name() if options.device == "cuda" else "CPU", "with PyTorch", torch.__version__
    )
    for use_graph in (False, True) if options.device == "cuda" else (False,):
        for name, layer in LAYERS.items():
            torch.manual_seed(0)
            model = EXAMPLE["new_model"]().to(options.device)
            model[-1] = layer(model[-1])
            trainer = EXAMPLE["Trainer"](model, rows, use_graph)
            # Printed, to show that Sorus and the peer train alike.
            first_loss = trainer.epoch(EXAMPLE["LEARNING_RATE"])
            seconds = []
            for _ in range(options.epochs):
                start = time.perf_counter()
                trainer.epoch(EXAMPLE["LEARNING_RATE"])
                seconds.append(time.perf_counter() - start)
            label = f"{name}, {'one graph' if use_graph else 'eager'}"
            print(
                f"{label:26} {statistics.median(seconds) * 1e3:8.1f} ms an epoch; first loss {first_loss:.3f}"
            )


if __name__ == "__main__":
    main()
