"""Trains a hinge forest on UCI Letter Recognition (David J. Slate, 1991), on the GPU if there is one.

The first four fifths of the rows are for training, and the rest for one test after the last epoch.
"""

import argparse
import math
import re
import string
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from sorus.torch import RandomHingeFern, RandomHingeForest

FEATURES, CHANNELS, TREES, DEPTH, CLASSES = 16, 100, 100, 10, 26
LEARNING_RATE, BATCH, EPOCHS = 5e-3, 53, 60
OPENML_ID = 6
LETTERS = tuple(string.ascii_uppercase)

Rows = tuple[Tensor, Tensor]


def number_or_nan(field: str) -> float:
    try:
        return float(field)
    except ValueError:
        return math.nan


def read(path: Path) -> Rows:
    """Rows of 16 numbers with their letter first or last, below any title or header."""
    features: list[list[float]] = []
    labels = []
    for line_number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
        fields = re.findall(r"""[^\s,;|"']+""", line)
        numbers = [number for number in map(number_or_nan, fields) if math.isfinite(number)]
        letters = [field for field in map(str.upper, fields[:1] + fields[-1:]) if field in LETTERS]
        if len(fields) == FEATURES + 1 and len(numbers) == FEATURES and letters:
            features.append(numbers)
            labels.append(LETTERS.index(letters[0]))
        elif fields and (features or len(numbers) > FEATURES // 2):
            raise ValueError(f"line {line_number}: expected a letter and {FEATURES} numbers, found {line!r}")
    if len(labels) < 2 * BATCH:
        raise ValueError(
            f"expected {2 * BATCH} or more rows of a letter and its numbers, found {len(labels)}"
        )
    return torch.tensor(features), torch.tensor(labels)


def fetch() -> Rows:
    from sklearn.datasets import fetch_openml

    features, letters = fetch_openml(data_id=OPENML_ID, return_X_y=True, as_frame=False, parser="liac-arff")
    return torch.tensor(features, dtype=torch.float32), torch.tensor([*map(LETTERS.index, letters)])


def split(rows: Rows) -> tuple[Rows, Rows]:
    features, labels = rows
    cut = len(labels) * 4 // 5
    return (features[:cut], labels[:cut]), (features[cut:], labels[cut:])


def new_model(ferns: bool = False) -> nn.Sequential:
    projection = nn.Linear(FEATURES, CHANNELS, bias=False)
    nn.init.normal_(projection.weight)
    kind = RandomHingeFern if ferns else RandomHingeForest
    forest = kind(CHANNELS, TREES, DEPTH, extra_outputs=CLASSES, reduce="sum")
    return nn.Sequential(projection, nn.BatchNorm1d(CHANNELS, affine=False), forest)


class Trainer:
    """Adam on shuffled batches. Every epoch reads and writes the same tensors, so it can be a graph."""

    def __init__(self, model: nn.Module, rows: Rows, use_graph: bool) -> None:
        self.model, (self.features, self.labels) = model, rows
        device = self.features.device
        self.order = torch.arange(len(self.labels), device=device)
        self.rate = torch.tensor(LEARNING_RATE, device=device)
        self.loss = torch.zeros((), device=device)
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.optimizer = torch.optim.Adam(trained, self.rate, fused=True)
        self.run: Callable[[], None] = self.run_and_capture if use_graph else self.run_steps

    def run_steps(self) -> None:
        used = self.order[: len(self.order) // BATCH * BATCH]
        losses = []
        for features, labels in zip(
            self.features[used].split(BATCH), self.labels[used].split(BATCH), strict=True
        ):
            self.optimizer.zero_grad()
            loss = nn.functional.cross_entropy(self.model(features), labels)
            loss.backward()
            self.optimizer.step()
            losses.append(loss.detach())
        self.loss.copy_(torch.stack(losses).mean())

    def run_and_capture(self) -> None:
        """The first epoch sets up the optimizer's state, which a graph must find in place."""
        self.run_steps()
        self.optimizer.param_groups[0]["capturable"] = True
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            self.run_steps()
        self.run = graph.replay

    def epoch(self, rate: float) -> float:
        """Returns the mean loss."""
        self.order.copy_(torch.randperm(len(self.order)))
        self.rate.fill_(rate)
        self.run()
        return float(self.loss)


def scheduled_rate(epoch: int, epochs: int) -> float:
    return LEARNING_RATE * (1 + math.cos(math.pi * epoch / epochs)) / 2


def error_of(model: nn.Module, rows: Rows) -> float:
    features, labels = rows
    with torch.no_grad():
        return float((model.eval()(features).argmax(1) != labels).float().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "csv", nargs="?", type=Path, help="by default scikit-learn fetches the set from OpenML"
    )
    parser.add_argument("--ferns", action="store_true", help="use ferns instead of trees")
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument(
        "--validate", action="store_true", help="test on a fifth of the training rows instead"
    )
    options = parser.parse_args()

    try:
        features, labels = read(options.csv) if options.csv else fetch()
    except (OSError, ImportError, ValueError) as error:
        raise SystemExit(f"{options.csv or 'No CSV was named, and the fetch failed'}: {error}") from None
    training, held_out = split((features.to(options.device), labels.to(options.device)))
    if options.validate:
        training, held_out = split(training)
    print(f"{len(training[1])} rows to train on and {len(held_out[1])} held out, on {options.device}")

    torch.manual_seed(options.seed)
    model = new_model(options.ferns).to(options.device)
    trainer = Trainer(model, training, use_graph=options.device == "cuda")
    for epoch in range(options.epochs):
        start = time.perf_counter()
        loss = trainer.epoch(scheduled_rate(epoch, options.epochs))
        print(f"epoch {epoch + 1:3}  loss {loss:.5f}  {time.perf_counter() - start:.3f} s", flush=True)
    print(f"{'Validation' if options.validate else 'Test'} error {error_of(model, held_out):.2%}")


if __name__ == "__main__":
    main()
