import contextlib
import gc
import importlib
import os

import pytest

import sorus
from places import EVERYWHERE, PROBE, WRITABLE, Place, marked, torch_for

# JAX would otherwise take most of the card when it starts.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and "cuda:0" not in sorus.devices():
        pytest.skip("no GPU")


def pytest_collection_finish():
    # Tests that count references collect often, and need not walk all that the frameworks have imported.
    for name in ("torch", "jax"):
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    gc.freeze()


@pytest.fixture(autouse=True)
def _no_fault_is_left_behind():
    yield
    sorus.synchronize()


@pytest.fixture(params=marked(EVERYWHERE))
def place(request):
    return Place(request.param)


@pytest.fixture(params=marked(WRITABLE))
def writable_place(request):
    return Place(request.param)


@pytest.fixture(params=marked(["cpu", "cuda"]))
def device(request):
    return request.param


@pytest.fixture
def torch_place(device):
    return Place(f"torch-{device}")


@pytest.fixture
def torch():
    return torch_for("cpu")


@pytest.fixture
def deterministic(torch):
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.fixture(params=["tree", "fern"])
def kind(request):
    return request.param


@pytest.fixture(scope="session")
def probe():
    """Loads the plugin whose operations use every feature of a declaration."""
    sorus.load_plugin(PROBE)
    return PROBE
