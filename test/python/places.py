"""Where tests run: each framework on each of its devices, and fresh interpreters."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sorus

ROOT = Path(__file__).parents[2]
LIBRARY = Path(os.environ["SORUS_LIBRARY"]).resolve()
BUILD = LIBRARY.parent
PROBE = BUILD / "test/plugins/libsorus_probe.so"


def run(*command, **environment):
    """What a program prints. It must exit with 0."""
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_python(*arguments, **environment):
    return run(sys.executable, *arguments, **environment)


class Foreign:
    """An array of no framework that Sorus knows."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **keywords):
        return self.array.__dlpack__(**keywords)


class Legacy(Foreign):
    """One that predates DLPack 1.0."""

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


@functools.cache
def torch_for(device):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return torch


def send_to_jax(array, device):
    jax = pytest.importorskip("jax")
    try:
        target = jax.devices(device)[0]
    except RuntimeError:
        pytest.skip(f"this JAX has no {device}")
    with jax.enable_x64(True):
        return jax.device_put(array, target)


SENDERS = {
    "numpy": lambda array, device: array,
    "torch": lambda array, device: torch_for(device).from_numpy(array).to(device),
    "cupy": lambda array, device: pytest.importorskip("cupy").asarray(array),
    "jax": send_to_jax,
    "sorus": sorus.Tensor,
    "foreign": lambda array, device: Foreign(array if device == "cpu" else sorus.Tensor(array, device)),
}


class Place:
    def __init__(self, name):
        self.framework, self.device = name.split("-")

    def send(self, array):
        return SENDERS[self.framework](np.array(array, order="C"), self.device)

    def send_all(self, arrays):
        return [self.send(array) for array in arrays]

    def holds(self, result):
        """Whether a result is of this framework and on this device."""
        expected = sorus.Tensor if self.framework == "foreign" else type(self.send(np.zeros(1, np.float32)))
        return type(result) is expected and result.__dlpack_device__()[0] == (
            1 if self.device == "cpu" else 2
        )


def fetch(array):
    """The values as a NumPy array, by the framework's own means."""
    if isinstance(array, Foreign):
        return fetch(array.array)
    if isinstance(array, sorus.Tensor):
        return np.from_dlpack(sorus.Tensor(array, device="cpu"))
    if hasattr(array, "detach"):
        return array.detach().cpu().numpy()
    return array.get() if hasattr(array, "get") else np.asarray(array)


def marked(names):
    """Parameters, of which those that name CUDA are skipped without a GPU."""
    return [pytest.param(name, marks=[pytest.mark.gpu] if "cuda" in name else []) for name in names]


WRITABLE = [
    *(f"{framework}-cpu" for framework in ("numpy", "torch", "sorus", "foreign")),
    *(f"{framework}-cuda" for framework in ("torch", "cupy", "sorus", "foreign")),
]
EVERYWHERE = [*WRITABLE, "jax-cpu", "jax-cuda"]
