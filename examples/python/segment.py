"""Trains a small network to find the parts of chairs in point clouds, and draws what it finds.

The network sees only the offsets between neighbouring points. It convolves the cloud, pools it to a quarter
of its points, convolves those, and deconvolves back. PyTorch holds the arrays and runs the optimiser.
"""

import argparse
import math
from pathlib import Path

import torch
from torch import Tensor

from sorus import points

COLOURS = {"seat": "#0072b2", "back": "#e69f00", "legs": "#009e73", "arms": "#cc79a7"}
SEAT, BACK, LEGS, ARMS = range(len(COLOURS))
FINE, COARSE, NEIGHBORS = 1024, 256, 12
CHANNELS, BATCH, RATE = 24, 4, 0.01


def draw_chair() -> tuple[Tensor, Tensor]:
    """Positions [3, FINE] in random order and their parts, for a chair of any proportions and heading."""
    width, depth, legs, back = (0.35 + 0.3 * torch.rand(4)).tolist()
    # Each piece is a part, its share of the points, and the middle and the size of its box.
    pieces = [
        (SEAT, 12, (0, 0, 0), (width, depth, 0.02)),
        (BACK, 10, (0, depth / 2, back / 2), (width, 0.02, back)),
    ]
    has_arms = torch.rand(()) < 0.6
    for x in (-width / 2, width / 2):
        pieces += [(LEGS, 2, (x, y, -legs / 2), (0.03, 0.03, legs)) for y in (-depth / 2, depth / 2)]
        if has_arms:
            pieces += [(ARMS, 2, (x, 0, 0.2), (0.05, depth, 0.02))]
            pieces += [(ARMS, 1, (x, -depth / 2, 0.1), (0.03, 0.03, 0.2))]
    parts, shares, middles, sizes = map(torch.tensor, zip(*pieces, strict=True))
    chosen = torch.multinomial(shares.float(), FINE, replacement=True)
    x, y, z = (middles[chosen] + sizes[chosen] * (torch.rand(FINE, 3) - 0.5)).T
    turned = torch.complex(x, y) * torch.exp(2j * math.pi * torch.rand(()))
    return torch.stack((turned.real, turned.imag, z)), parts[chosen]


def draw_batch(count: int, device: str) -> tuple[Tensor, Tensor]:
    positions, parts = zip(*(draw_chair() for _ in range(count)), strict=True)
    return torch.stack(positions).to(device), torch.stack(parts).to(device)


class Layer:
    """A flex convolution or deconvolution, and then a ReLU unless it is the last."""

    def __init__(self, inputs: int, outputs: int, device: str, name: str = "flex_conv", last: bool = False):
        self.apply, self.undo, self.last = getattr(points, name), getattr(points, f"{name}_backward"), last
        self.theta = torch.randn(3, inputs, outputs, device=device) / math.sqrt(inputs)
        self.bias = torch.randn(inputs, outputs, device=device) / math.sqrt(inputs) / 4

    def forward(self, features: Tensor, positions: Tensor, neighbors: Tensor) -> Tensor:
        self.inputs = features, positions, neighbors, self.theta, self.bias
        self.out = self.apply(*self.inputs, deferred=True) / NEIGHBORS
        return self.out if self.last else self.out.relu()

    def backward(self, grad: Tensor) -> Tensor:
        grad = grad if self.last else grad * (self.out > 0)
        gradients = self.undo(*self.inputs, grad / NEIGHBORS, deferred=True)
        self.theta.grad, self.bias.grad = gradients.theta, gradients.bias
        return gradients.features


class Network:
    def __init__(self, device: str) -> None:
        self.fine = [Layer(1, CHANNELS, device), Layer(CHANNELS, CHANNELS, device)]
        self.coarse = [Layer(CHANNELS, CHANNELS, device) for _ in range(2)]
        self.up = Layer(CHANNELS, CHANNELS, device, "flex_deconv")
        self.head = Layer(CHANNELS, len(COLOURS), device, last=True)

    def parameters(self) -> list[Tensor]:
        layers = *self.fine, *self.coarse, self.up, self.head
        return [parameter for layer in layers for parameter in (layer.theta, layer.bias)]

    def forward(self, positions: Tensor) -> Tensor:
        """The score of each part at each point."""
        # In these units neighbours lie about 1 apart. The first points are a fair sample of the cloud.
        positions = positions * 40
        sample = positions[..., :COARSE] / 2
        near, _ = points.knn(positions, NEIGHBORS)
        near_in_sample, _ = points.knn(sample, NEIGHBORS)
        around_sample, _ = points.knn(positions, 2 * NEIGHBORS, queries=positions[..., :COARSE])

        detail = torch.ones_like(positions[:, :1])
        for layer in self.fine:
            detail = layer.forward(detail, positions, near)
        context, self.winners = points.flex_pool(detail, near[..., :COARSE], deferred=True)
        for layer in self.coarse:
            context = layer.forward(context, sample, near_in_sample)
        # A deconvolution reads the features of its centres alone.
        context = torch.nn.functional.pad(context, (0, FINE - COARSE))
        return self.head.forward(detail + self.up.forward(context, positions, around_sample), positions, near)

    def backward(self, grad: Tensor) -> None:
        detail = self.head.backward(grad)
        context = self.up.backward(detail)[..., :COARSE]
        for layer in reversed(self.coarse):
            context = layer.backward(context)
        detail = detail + points.flex_pool_backward(self.winners, context, FINE, deferred=True)
        for layer in reversed(self.fine):
            detail = layer.backward(detail)


def train(steps: int, device: str) -> Network:
    network = Network(device)
    optimiser = torch.optim.Adam(network.parameters())
    for step in range(steps):
        positions, parts = draw_batch(BATCH, device)
        scores = network.forward(positions).requires_grad_()
        torch.nn.functional.cross_entropy(scores, parts).backward()
        network.backward(scores.grad)
        optimiser.param_groups[0]["lr"] = RATE * (1 - step / steps)
        optimiser.step()
    return network


def picture(positions: Tensor, parts: Tensor) -> str:
    """The clouds side by side, seen from a little above, as SVG."""
    side, scale = 220, 150
    elements = ['<rect width="100%" height="100%" fill="white"/>']
    across = side * (torch.arange(len(positions))[:, None] + 0.5) + scale * positions[:, 0]
    down = 0.55 * side - scale * (0.92 * positions[:, 2] + 0.39 * positions[:, 1])
    for part, (name, colour) in enumerate(COLOURS.items()):
        dots = "".join(
            f"M{x:.0f} {y:.0f}h0" for x, y in torch.stack((across, down), -1)[parts == part].tolist()
        )
        elements += [f'<path d="{dots}" stroke="{colour}" stroke-width="3" stroke-linecap="round"/>']
        elements += [f'<text x="{20 + 50 * part}" y="{side + 35}" fill="{colour}">{name}</text>']
    frame = f'viewBox="0 0 {side * len(positions)} {side + 45}" font-family="sans-serif" font-size="14"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *elements, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--device", choices=("cpu", "cuda"), default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--picture", type=Path, default=Path("chairs.svg"), help="the SVG file to write")
    options = parser.parse_args()
    torch.manual_seed(0)
    if options.device == "cpu":
        torch.set_num_threads(1)  # Its idle threads would spin on the cores that Sorus uses.
    positions, parts = draw_batch(32, options.device)
    found = train(options.steps, options.device).forward(positions).argmax(1)
    options.picture.write_text(picture(positions[:4].cpu(), found[:4].cpu()))
    print(f"Accuracy {(found == parts).float().mean():.1%} on {len(parts)} new chairs; see {options.picture}")


if __name__ == "__main__":
    main()
