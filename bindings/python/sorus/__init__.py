"""Irregular tensor operations on the arrays of NumPy, PyTorch, CuPy, JAX and any other DLPack exporter.

Results come back in the first input's framework, on its device and its current stream.
"""

from . import points, sparse
from ._devices import Device, devices, memory_usage, num_threads, set_num_threads, synchronize, trim_memory
from ._errors import Error
from ._hinge import fern, tree
from ._hinge_gradients import Gradients
from ._library import library as _c_api
from ._operations import Argument, Operation, Option, Plugin, call, load_plugin, operations, plugins
from ._sort import argsort, sort
from ._tensor import Tensor

__version__ = _c_api.sorus_version().decode()

__all__ = [
    "Argument",
    "Device",
    "Error",
    "Gradients",
    "Operation",
    "Option",
    "Plugin",
    "Tensor",
    "argsort",
    "call",
    "devices",
    "fern",
    "load_plugin",
    "memory_usage",
    "num_threads",
    "operations",
    "plugins",
    "points",
    "set_num_threads",
    "sort",
    "sparse",
    "synchronize",
    "tree",
    "trim_memory",
]
