"""Other libraries' stable sorts. Each function prepares a call, or gives None if it does not apply.

NumPy and CuPy compute no values, and JAX and CUB give int32 indices: all of that favours them.
"""

import ctypes
import importlib
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch._inductor.config

Call = Callable[[], Any]
LONGEST_COMPILED = 256  # for longer rows the compiler calls the eager kernel


def _module(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def _without_unit_axis(x: torch.Tensor, axis: int) -> tuple[torch.Tensor, int]:
    """Several libraries have a faster path for a vector."""
    return (x.flatten(), 0) if x.numel() == x.shape[axis] else (x, axis)


def eager(x: torch.Tensor, axis: int) -> Call:
    x, axis = _without_unit_axis(x, axis)
    return partial(torch.sort, x, dim=axis, stable=True)


def compiled(x: torch.Tensor, axis: int) -> Call | None:
    if not x.is_cuda or x.shape[axis] > LONGEST_COMPILED:
        return None
    # Kernels that were tuned while other processes used the card would make a weaker peer.
    torch._inductor.config.autotune_local_cache = False
    return partial(torch.compile(lambda array: torch.sort(array, dim=axis, stable=True), dynamic=False), x)


def numpy_like(x: torch.Tensor, axis: int) -> Call | None:
    module = _module("cupy" if x.is_cuda else "numpy")
    if not module or x.dtype == torch.bfloat16:
        return None
    x, axis = _without_unit_axis(x, axis)
    return partial(module.from_dlpack(x).argsort, axis=axis, **({} if x.is_cuda else {"kind": "stable"}))


def xla(x: torch.Tensor, axis: int) -> Call | None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if not x.is_cuda or not (jax := _module("jax")):
        return None
    jax.config.update("jax_enable_x64", True)
    x, axis = _without_unit_axis(x, axis)

    def sort(keys: Any) -> Any:
        positions = jax.lax.broadcasted_iota("int32", keys.shape, axis)
        return jax.lax.sort_key_val(keys, positions, dimension=axis, is_stable=True)

    call = partial(jax.jit(sort), jax.numpy.from_dlpack(x))
    return lambda: call()[1].block_until_ready()


def cub(x: torch.Tensor, axis: int) -> Call | None:
    """Needs the build target test/libcub_peer.so."""
    path = Path(os.environ.get("SORUS_LIBRARY", "")).parent / "test" / "libcub_peer.so"
    if not (x.is_cuda and x.dtype == torch.float32 and axis == 1 and path.exists()):
        return None
    rows, length = x.shape
    counting = partial(torch.arange, dtype=torch.int32, device=x.device)
    positions = counting(length).repeat(rows)
    tensors = (x, torch.empty_like(x), positions, torch.empty_like(positions), counting(rows + 1) * length)
    sort_rows = ctypes.CDLL(str(path)).sort_rows
    scratch_bytes = ctypes.c_size_t()

    def call(scratch: torch.Tensor | None) -> None:
        head = (ctypes.c_void_p(None if scratch is None else scratch.data_ptr()), ctypes.byref(scratch_bytes))
        if code := sort_rows(*head, *(ctypes.c_void_p(each.data_ptr()) for each in tensors), rows, x.numel()):
            raise RuntimeError(f"CUB failed with CUDA error {code}")

    call(None)
    return partial(call, torch.empty(scratch_bytes.value, dtype=torch.uint8, device=x.device))


PEERS: dict[str, Callable[[torch.Tensor, int], Call | None]] = {
    "torch": eager,
    "compiled": compiled,
    "numpy": numpy_like,
    "jax": xla,
    "cub": cub,
}
