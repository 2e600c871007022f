"""The ctypes declarations against the C compiler's view of the headers."""

import ctypes
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from places import ROOT
from sorus import _abi
from sorus._errors import _CLASS_OF_CODE
from sorus._framework import Hooks
from sorus._operations import _OPTION_KINDS


def facts():
    """Pairs of a C expression and the value that Python takes it to have."""
    for name, value in vars(_abi).items():
        if isinstance(value, int) and name.startswith(("SORUS_", "DLPACK_")) and name != "SORUS_ALL_STREAMS":
            yield name, value
        elif (
            isinstance(value, type) and issubclass(value, ctypes.Structure) and value is not ctypes.Structure
        ):
            yield f"sizeof({name})", ctypes.sizeof(value)
            for field, _ in value._fields_:
                yield f"offsetof({name}, {field})", getattr(value, field).offset
                yield f"sizeof((({name}*)0)->{field})", getattr(value, field).size
    yield from {
        "kDLCPU": _abi.CPU,
        "kDLCUDA": _abi.CUDA,
        "kDLCUDAManaged": _abi.CUDA_MANAGED,
        "(intptr_t)SORUS_ALL_STREAMS": _abi.SORUS_ALL_STREAMS,
    }.items()
    for code, exception in _CLASS_OF_CODE.items():
        yield "SORUS_ERROR_" + exception.__name__.removeprefix("Sorus").removesuffix("Error").upper(), code
    for code, kind in enumerate(_OPTION_KINDS):
        yield f"SORUS_OPTION_{kind.upper()}", code
    for index, hook in enumerate(Hooks._fields):
        yield "k" + hook.title().replace("_", ""), index


def test_layouts_and_constants_match_c():
    compiler = shlex.split(os.environ.get("CC", "cc"))
    folders = [ROOT / "capi", ROOT / "bindings/python/shim", Path(sys.prefix) / "include"]
    command = [*compiler, "-fsyntax-only", *(f"-I{folder}" for folder in folders), "-xc", "-"]

    def compile_c(source):
        return subprocess.run(command, input=source, capture_output=True, text=True)

    if not shutil.which(compiler[0]) or compile_c("#include <dlpack/dlpack.h>").returncode:
        pytest.skip("needs a C compiler, and dlpack.h in this environment")
    checks = "".join(
        f'_Static_assert({expression} == {value}, "{expression}");\n' for expression, value in facts()
    )
    compiled = compile_c('#include "shim.h"\n' + checks)
    assert compiled.returncode == 0, compiled.stderr


def test_prototypes_have_the_headers_number_of_parameters():
    declared = dict(re.findall(r"SORUS_EXPORT[^;(]*?(\w+)\(([^)]*)\);", (ROOT / "capi/sorus.h").read_text()))
    for name, (_, *parameters) in _abi.PROTOTYPES.items():
        assert len(parameters) == (0 if declared[name] == "void" else declared[name].count(",") + 1), name
