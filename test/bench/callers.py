"""Makes a case's call from C and from Julia."""

import ctypes
import json
import os
import subprocess
import tempfile
from ctypes import byref, c_int64, c_void_p
from pathlib import Path
from typing import Any

import torch

import sorus
from cases.case import Case
from sorus._abi import SorusError, SorusValue

JULIA_TYPES = {
    "bfloat16": "Core.BFloat16",
    "complex64": "ComplexF32",
    "uint8": "UInt8",
}
INDEX_INPUTS = ("ordinals", "neighbors", "winners", "compressed", "plain", "indices")

_open_capsule = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def type_name(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


class CCall:
    """Needs the build target test/librepeat_call.so."""

    def __init__(self, case: Case) -> None:
        folder = Path(os.environ["SORUS_LIBRARY"]).parent
        self._repeat = ctypes.CDLL(str(folder / "test" / "librepeat_call.so")).repeat_call
        operation = sorus.operations()[case.operation]
        self._capsules = [each.__dlpack__(max_version=(1, 0)) for each in case.inputs]
        tensors = [_open_capsule(capsule, b"dltensor_versioned") for capsule in self._capsules]
        values, given = (SorusValue * len(operation.options))(), 0
        for index, option in enumerate(operation.options):
            if (value := case.options.get(option.name)) is not None:
                fields = (
                    (len(value), 0, (c_int64 * len(value))(*value)) if option.kind == "ints" else (value,)
                )
                values[index] = SorusValue(*fields)
                given |= 1 << index
        first_output = c_void_p(tensors[0] if case.in_place else None)
        inputs = (c_void_p * len(tensors))(*tensors)
        self._arguments = (c_void_p(operation.address), inputs, len(tensors), first_output, values, given)

    def repeat(self, calls: int, peak_scratch: Any = None) -> None:
        error = SorusError()
        if self._repeat(*self._arguments, c_int64(calls), peak_scratch, byref(error)):
            raise RuntimeError(error.message.decode())

    def peak_scratch(self) -> int:
        peak = c_int64()
        self.repeat(1, byref(peak))
        return peak.value


class Julia:
    """A process of serve_calls.jl, which gets each case's inputs in files."""

    def __init__(self, command: list[str], device: str) -> None:
        script = Path(__file__).with_name("serve_calls.jl")
        pipe = subprocess.PIPE
        self._process = subprocess.Popen([*command, script, device], stdin=pipe, stdout=pipe, text=True)

    def microseconds(self, case: Case) -> float:
        assert self._process.stdin
        assert self._process.stdout
        declared = sorus.operations()[case.operation].inputs
        with tempfile.TemporaryDirectory() as folder:
            inputs = [
                self._stored(tensor, Path(folder, argument.name))
                for tensor, argument in zip(case.inputs, declared, strict=False)
            ]
            options = [f"{name}={json.dumps(value)}" for name, value in case.options.items()]
            call = f'"{case.operation}", {json.dumps(case.in_place)}, {", ".join(inputs + options)}'
            print(f"time_call({call})", file=self._process.stdin, flush=True)
            return float(self._process.stdout.readline())

    @staticmethod
    def _stored(tensor: torch.Tensor, path: Path) -> str:
        """Writes the tensor as Julia would hold it, and gives the expression that reads it."""
        axes = tensor.dim()
        order = sorted(range(axes), key=tensor.stride, reverse=True)
        order = list(range(axes)) if tensor.is_contiguous() else order
        step = 1 if tensor.permute(order).is_contiguous() else 2
        if path.name.endswith(INDEX_INPUTS):
            tensor = (tensor.flip(0) if path.name.endswith("indices") else tensor) + 1
        stored = tensor.permute(order).repeat_interleave(step, -1)
        stored.flatten().view(torch.uint8).cpu().numpy().tofile(path)
        element = JULIA_TYPES.get(type_name(tensor), type_name(tensor).title())
        permutation = [axes - order.index(axis) for axis in reversed(range(axes))]
        return f"load({json.dumps(str(path))}, {element}, {list(stored.shape[::-1])}, {step}, {permutation})"
