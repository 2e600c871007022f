"""Times sorus.points on uniform 3-D clouds in random order, after checking each result.

  table    Each operation beside its best peer, as deferred calls and as calls that wait.
  spreads  kNN at several k, and the cost of other spreads of points as a multiple of that of uniform ones.
  forms    The flex operations in other layouts and types, on hubs, and with the gradient of the positions.
  memory   The most memory that a forward and a backward pass take on ten million points. GPU only.

On the CPU the number of points is divided by 16. SHAPE_SEED=n varies the table's sizes.
"""

import argparse
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import torch

import points_peers
import sorus
import timing
from points_peers import CORES, in_rows

# B, N, K and D.
SHAPES = {"small": (8, 4096, 9, 64), "large": (1, 1_000_000, 8, 64)}
CHECKED_QUERIES = 200
TOLERANCE = 1e-5


def clustered(positions: torch.Tensor) -> torch.Tensor:
    """A hundred blobs whose widths span three decades, and one point in twenty left between them."""
    blobs = torch.randint(100, positions.shape[2:], device=positions.device)
    widths = torch.logspace(-5, -2, 100, device=positions.device)[blobs]
    gathered = positions[..., blobs % positions.shape[2]] + widths * torch.randn_like(positions)
    return torch.where(torch.rand_like(positions[:, :1]) < 0.05, positions, gathered)


SPREADS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "clustered": clustered,
    "planar": lambda p: torch.cat((p[:, :2], (p[:, :1] + p[:, 1:2]) / 2), 1),
    "sphere": lambda p: torch.nn.functional.normalize(p - 0.5, dim=1),
    "repeated": lambda p: (p * 4).floor(),
    "all-equal": torch.ones_like,
    "outliers": lambda p: torch.where(p[:, :1] < 0.3, 1e9, p),
}


@dataclass
class Layer:
    features: torch.Tensor
    positions: torch.Tensor
    neighbors: torch.Tensor
    theta: torch.Tensor
    bias: torch.Tensor
    grad: torch.Tensor

    @classmethod
    def drawn(cls, clouds: int, points: int, k: int, channels: int, device: str) -> "Layer":
        new = partial(torch.randn, device=device)
        positions = torch.rand(clouds, 3, points, device=device)
        neighbors, _ = sorus.points.knn(positions, k)
        features, grad = new(clouds, channels, points), new(clouds, channels, points)
        return cls(features, positions, neighbors, new(3, channels, channels), new(channels, channels), grad)

    def ours(
        self, name: str, backward: bool, deferred: bool = True, **keywords: object
    ) -> list[torch.Tensor]:
        if name == "flex_pool":
            values, winners = sorus.points.flex_pool(self.features, self.neighbors, deferred=deferred)
            undo = getattr(sorus.points, f"{name}_backward")
            return [values, undo(winners, self.grad, deferred=deferred, **keywords)] if backward else [values]
        inputs = self.features, self.positions, self.neighbors, self.theta, self.bias
        out = getattr(sorus.points, name)(*inputs, deferred=deferred)
        if not backward:
            return [out]
        found = getattr(sorus.points, f"{name}_backward")(*inputs, self.grad, deferred=deferred, **keywords)
        return [out, found.features, found.theta, found.bias]

    def theirs(self, name: str, backward: bool, peer: points_peers.Function) -> list[torch.Tensor]:
        leaves = [self.features] if name == "flex_pool" else [self.features, self.theta, self.bias]
        if backward:
            leaves = [leaf.detach().requires_grad_() for leaf in leaves]
        rest = [self.positions, *leaves[1:]] if len(leaves) > 1 else []
        out = peer(leaves[0], self.neighbors, *rest)
        return [out, *torch.autograd.grad(out, leaves, self.grad)] if backward else [out]

    def check(self, name: str, backward: bool) -> None:
        exact = Layer(*(each.double() if each.is_floating_point() else each for each in vars(self).values()))
        tolerance = max(TOLERANCE, torch.finfo(self.features.dtype).eps)
        expected = exact.theirs(name, backward, in_rows(CORES[name]))
        for found, right in zip(self.ours(name, backward), expected, strict=True):
            if not (found - right).norm() <= tolerance * right.norm():
                raise SystemExit(f"WRONG result of {name} for features of shape {tuple(self.features.shape)}")


def time_search(positions: torch.Tensor, k: int, options: argparse.Namespace) -> float:
    """Checks some queries of the last cloud against all pairs."""
    neighbors, distances = (result[-1] for result in sorus.points.knn(positions, k))
    cloud = positions[-1].double()
    for query in torch.randint(cloud.shape[1], (CHECKED_QUERIES,)).tolist():
        pairs = (cloud - cloud[:, query, None]).square().sum(0)
        right = pairs.topk(min(k, len(pairs)), largest=False)[0]
        found = torch.stack((distances[: len(right), query], pairs[neighbors[: len(right), query]]))
        if not torch.allclose(found, right, rtol=TOLERANCE, atol=0):
            raise SystemExit(f"WRONG neighbours in positions of shape {tuple(positions.shape)}")
    return float(options.clock(partial(sorus.points.knn, positions, k)))


def layers(options: argparse.Namespace, vary: bool = False) -> Iterator[tuple[str, Layer]]:
    for label in options.shapes:
        clouds, points, k, channels = SHAPES[label]
        sizes = clouds, points // options.divisor, k, channels
        clouds, points, k, channels = map(timing.size_changer(label) if vary else int, sizes)
        yield (
            f"B={clouds} N={points} K={k} D={channels}",
            Layer.drawn(clouds, points, k, channels, options.device),
        )


def table(options: argparse.Namespace) -> None:
    def report(
        name: str, traffic: int, ours: float, waiting: float, peers: list[Callable[[], object]]
    ) -> None:
        best = min(map(options.clock, peers), default=None) if options.peers else None
        print(
            timing.Row(name, "", timing.floor_microseconds(traffic, options.device), ours, waiting, best),
            flush=True,
        )

    for shape, layer in layers(options, vary=True):
        print(shape, timing.HEADING, sep="\n")
        graph, k = layer.positions.nbytes + layer.neighbors.nbytes, layer.neighbors.shape[1]
        if "knn" in options.operations:
            ours = time_search(layer.positions, k, options)
            peers = points_peers.searches(layer.positions, k) if options.peers else {}
            report("knn", graph, ours, ours, list(peers.values()))
        for name in (name for name in CORES if name in options.operations):
            for backward in (False,) if name == "flex_pool" else (False, True):
                layer.check(name, backward)
                report(
                    f"{name} forward+backward" if backward else f"{name} forward",
                    (1 + backward) * graph + (2 + 3 * backward) * layer.features.nbytes,
                    options.clock(partial(layer.ours, name, backward)),
                    options.clock(partial(layer.ours, name, backward, deferred=False)),
                    [
                        partial(layer.theirs, name, backward, peer)
                        for peer in points_peers.compiled(name).values()
                    ],
                )


def spreads(options: argparse.Namespace) -> None:
    print(f"{'knn':24} {'uniform, us':>12}", *(f"{name:>10}" for name in SPREADS))
    for label in options.shapes:
        clouds, points, usual, _ = SHAPES[label]
        positions = torch.rand(clouds, 3, points // options.divisor, device=options.device)
        for k in (usual, 30):
            uniform = time_search(positions, k, options)
            costs = (time_search(spread(positions), k, options) / uniform for spread in SPREADS.values())
            name = f"B={clouds} N={positions.shape[2]} K={k}"
            print(f"{name:24} {uniform:12.1f}", *(f"{cost:10.2f}" for cost in costs), flush=True)


def forms(options: argparse.Namespace) -> None:
    for shape, layer in layers(options):
        turned = [each.transpose(1, 2).contiguous().transpose(1, 2) for each in (layer.features, layer.grad)]
        narrow = {name: getattr(layer, name).bfloat16() for name in ("features", "theta", "bias", "grad")}
        hubs, _ = sorus.points.knn(SPREADS["repeated"](layer.positions), layer.neighbors.shape[1])
        variants = {
            "float32": layer,
            "point-major": replace(layer, features=turned[0], grad=turned[1]),
            "bfloat16": replace(layer, **narrow),
            "repeated points": replace(layer, neighbors=hubs),
        }
        print(f"{shape:30}", *(f"{name:>12} {'+backward':>10}" for name in CORES))
        for label, variant in variants.items():
            times = []
            for name in CORES:
                variant.check(name, backward=name != "flex_pool")
                times += [options.clock(partial(variant.ours, name, backward)) for backward in (False, True)]
            print(f"{label:30}", *(f"{time:11.1f}" for time in times), flush=True)
        extras: dict[str, dict[str, object]] = {
            "deterministic": {"deterministic": True},
            "with positions": {"needs": ("features", "theta", "bias", "positions")},
        }
        for label, keywords in extras.items():
            calls = {name: partial(layer.ours, name, True, True, **keywords) for name in CORES}
            if "needs" in keywords:
                del calls["flex_pool"]
            print(
                f"{label:30}",
                *(f"{options.clock(calls[name]):23.1f}" if name in calls else " " * 23 for name in CORES),
            )


def memory(options: argparse.Namespace) -> None:
    if options.device == "cpu":
        return
    layer = Layer.drawn(1, 10_000_000, 8, 64, options.device)
    for name in ("flex_deconv", "flex_conv"):
        torch.cuda.reset_peak_memory_stats()
        time = options.clock(lambda name=name: len(layer.ours(name, backward=True)))
        gigabytes = torch.cuda.max_memory_allocated() / 1e9
        print(f"{name} forward+backward N=10000000: {time:.0f} us, {gigabytes:.1f} GB with its inputs")


def main() -> None:
    parts = {part.__name__: part for part in (table, spreads, forms, memory)}
    operations = ("knn", *CORES)
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument(
        "--device", choices=("cpu", "cuda"), default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument(
        "--operations", nargs="+", choices=operations, default=operations, help="of the table"
    )
    parser.add_argument("--no-peers", dest="peers", action="store_false")
    parser.add_argument("--seconds", type=float, default=0.25, help="spent on each figure")
    parser.add_argument("--divisor", type=int, help="of the number of points: 16 on the CPU and 1 on a GPU")
    options = parser.parse_args()
    options.divisor = options.divisor or (16 if options.device == "cpu" else 1)
    options.clock = partial(timing.microseconds, device=options.device, seconds=options.seconds)
    torch.manual_seed(0)
    torch.set_num_threads(sorus.num_threads())
    device = sorus.devices()["cpu" if options.device == "cpu" else "cuda:0"].name
    seed = os.environ.get("SHAPE_SEED")
    print(device, f"{sorus.num_threads()} threads", torch.__version__, f"seed {seed}", sep=", ")
    for part in options.parts:
        parts[part](options)


if __name__ == "__main__":
    main()
