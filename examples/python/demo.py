"""Trains a hinge forest on scikit-learn's handwritten digits, on the GPU if there is one.

The forest's forward and backward passes run on the device. The loss and the update are NumPy, on the host.
"""

import argparse
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits

import sorus

Array = NDArray[Any]

TREES, DEPTH, CLASSES = 100, 5, 10
LEAF_STD, LEARNING_RATE, BATCH = 0.01, 0.1, 32


def load() -> tuple[Array, Array, Array, Array]:
    """Training images and labels, then every fourth row for testing."""
    images, labels = load_digits(return_X_y=True)
    held_out = np.arange(len(images)) % 4 == 0
    mean, std = images[~held_out].mean(axis=0), images[~held_out].std(axis=0)
    images = ((images - mean) / np.where(std > 0, std, 1)).astype(np.float32)
    return images[~held_out], labels[~held_out], images[held_out], labels[held_out]


class Parameter:
    """An array that AdaGrad trains."""

    def __init__(self, values: Array) -> None:
        self.values = values.astype(np.float32)
        self.squares = np.zeros_like(self.values)

    def step(self, gradient: Array) -> None:
        self.squares += gradient**2
        self.values -= LEARNING_RATE * gradient / (np.sqrt(self.squares) + 1e-10)


class Classifier:
    """A class's score is the sum of its outputs over the trees."""

    def __init__(self, channels: int, device: str, random: np.random.Generator) -> None:
        nodes = (TREES, 2**DEPTH - 1)
        self.device = device
        self.ordinals = self.send(random.integers(channels, size=nodes))
        self.thresholds = Parameter(random.uniform(-1, 1, nodes))
        self.weights = Parameter(random.normal(0, LEAF_STD, (TREES, 2**DEPTH, CLASSES)))

    def send(self, array: Array) -> Any:
        return array if self.device == "cpu" else sorus.Tensor(array, device=self.device)

    def fetch(self, array: Any) -> Array:
        return np.asarray(array if self.device == "cpu" else sorus.Tensor(array, device="cpu"))

    def inputs(self, images: Array) -> tuple[Any, Any, Any, Any]:
        return (
            self.send(images),
            self.send(self.thresholds.values),
            self.ordinals,
            self.send(self.weights.values),
        )

    def accuracy(self, images: Array, labels: Array) -> float:
        scores = self.fetch(sorus.tree.forward(*self.inputs(images))).sum(axis=1)
        return float(np.mean(scores.argmax(axis=1) == labels))

    def train(self, images: Array, labels: Array) -> float:
        """Takes one step, and returns the batch's cross-entropy."""
        inputs = self.inputs(images)
        scores = self.fetch(sorus.tree.forward(*inputs)).sum(axis=1)
        scores -= scores.max(axis=1, keepdims=True)
        log_odds = scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))
        truth = np.eye(CLASSES, dtype=np.float32)[labels]
        score_gradient = (np.exp(log_odds) - truth) / len(labels)

        grad = np.broadcast_to(score_gradient[:, None], (len(labels), TREES, CLASSES))
        gradients = sorus.tree.backward(*inputs, self.send(grad), needs=("thresholds", "weights"))
        self.thresholds.step(self.fetch(gradients.thresholds))
        self.weights.step(self.fetch(gradients.weights))
        return float(-(log_odds * truth).sum() / len(labels))


def main() -> None:
    devices = sorus.devices()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=devices, default="cuda:0" if "cuda:0" in devices else "cpu")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    images, labels, test_images, test_labels = load()
    random = np.random.default_rng(options.seed)
    classifier = Classifier(images.shape[1], options.device, random)
    print(f"Sorus {sorus.__version__} on {options.device} ({devices[options.device].name})")
    print(
        f"{TREES} hinge trees of depth {DEPTH}; {len(images)} digits to train on, {len(test_images)} to test"
    )

    start = time.perf_counter()
    for epoch in range(1, options.epochs + 1):
        batches = np.split(random.permutation(len(images)), range(BATCH, len(images), BATCH))
        loss = np.mean([classifier.train(images[batch], labels[batch]) for batch in batches])
        accuracy = classifier.accuracy(test_images, test_labels)
        print(f"epoch {epoch:2}  loss {loss:.4f}  test accuracy {accuracy:.1%}", flush=True)
    accuracy = classifier.accuracy(test_images, test_labels)
    print(f"Accuracy {accuracy:.1%} in {time.perf_counter() - start:.2f} s on {options.device}")


if __name__ == "__main__":
    main()
