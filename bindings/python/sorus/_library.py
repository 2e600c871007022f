"""Finds and loads libsorus.so, and the shim that lies beside it."""

import ctypes
import os
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import _abi
from ._errors import Error, checked, text

_IN_WHEEL = ".sorus.mesonpy.libs/libsorus.so"
_ADVICE = (
    "Install the package with `pip install .` (not in editable mode), or build it with `make` and set "
    "SORUS_LIBRARY to the path of libsorus.so."
)


def _in_wheel() -> Path:
    beside = Path(__file__).parent.parent / _IN_WHEEL
    # Where a system keeps lib and lib64 apart, pip puts the package in one and the libraries in the other.
    return beside if beside.exists() else Path(sysconfig.get_path("platlib")) / _IN_WHEEL


def _locate() -> Path:
    # Absolute, so that the dynamic loader searches nowhere.
    return Path(os.environ.get("SORUS_LIBRARY") or _in_wheel()).resolve()


def _load(path: Path) -> tuple[ctypes.CDLL, ctypes.PyDLL]:
    library = ctypes.CDLL(str(path))
    for name, (result, *parameters) in _abi.PROTOTYPES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, parameters
    checked(library.sorus_check_abi, _abi.SORUS_ABI_MAJOR, _abi.SORUS_ABI_MINOR)

    shim = ctypes.PyDLL(str(path.with_name("libsorus-python.so")))
    shim.sorus_python_start.restype = ctypes.c_char_p
    shim.sorus_python_builtin.restype = ctypes.py_object
    shim.sorus_python_lanes.restype = ctypes.c_void_p
    if missing := shim.sorus_python_start(ctypes.c_void_p(library._handle)):
        raise Error(f"the symbol {text(missing)} is missing; Sorus needs CPython 3.10 or later")
    return library, shim


try:
    library_path = _locate()
    library, shim = _load(library_path)
except (OSError, AttributeError, Error) as failure:
    raise ImportError(f"cannot load the Sorus library: {failure}. {_ADVICE}") from failure


def builtin(name: str, *bound: object) -> Callable[..., Any]:
    """One of the shim's functions, which Python calls as it does its own builtins."""
    function: Callable[..., Any] = shim.sorus_python_builtin(name.encode(), ctypes.py_object(bound))
    return function
