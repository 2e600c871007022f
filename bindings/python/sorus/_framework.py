"""What Sorus needs from an array framework, and how arrays of several are borrowed together."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

from . import _abi
from ._abi import DLDevice, DLTensor, SorusTensor
from ._errors import Error, SorusTypeError, SorusValueError, checked
from ._library import library

Array = Any
Capsule = Any
Shape = tuple[int, ...]
# A function, and the arguments with which it makes a new array.
Recipe = tuple[Callable[..., Array], tuple[Any, ...]]

DEFAULT_STREAM = 0


class Hooks(NamedTuple):
    """What the shim calls, in the order of its enum Hook."""

    exchange_api: Capsule | None
    export: Callable[[Array], Capsule]
    current_stream: Callable[[int], int]
    allocators: "Allocators | None"
    lends_scratch: bool
    adopt: Callable[[Capsule], Array] | None
    # The shim leaves an array to `Framework.export_checked` when these show that it is unusual.
    is_negated: Callable[[Array], bool] | None = None
    is_conjugated: Callable[[Array], bool] | None = None
    storage_offset: Callable[[Array], int] | None = None
    needs_care_as_output: Callable[[Array], bool] | None = None
    mark_written: Callable[[Array], object] | None = None


class Allocators(dict[bytes, Recipe]):
    """Recipes by GPU (None for the CPU), element type and shape, which the shim packs into the key."""

    LIMIT = 1024

    def __init__(self, recipe_for: Callable[[int | None, str, Shape], Recipe]) -> None:
        self._recipe_for = recipe_for

    def __missing__(self, key: bytes) -> Recipe:
        if len(self) >= self.LIMIT:
            self.clear()
        gpu, code, bits, *shape = memoryview(key).cast("q")
        recipe = self._recipe_for(gpu if gpu >= 0 else None, _abi.dtype_name(code, bits), tuple(shape))
        return self.setdefault(key, recipe)


class Framework:
    """A family of array types. An array belongs to the first subclass that claims its type.

    Its results are allocated by `hooks.allocators`, or else by the library and passed to `hooks.adopt`.
    """

    # Whether Sorus knows the stream on which the framework writes and frees its GPU arrays.
    knows_stream: ClassVar[bool] = True
    hooks: Hooks

    @classmethod
    def claims(cls, array_type: type) -> bool:
        raise NotImplementedError

    def is_ordinary(self, array_type: type) -> bool:
        """Whether the shim may take arrays of this type without `export_checked`."""
        return self.knows_stream

    def export_checked(self, array: Array, is_output: bool) -> Capsule:
        """A capsule of the array's values, which are ready for work on the current stream."""
        return self.hooks.export(array)


HOOKS_BY_TYPE: dict[type, Hooks] = {}
_instances: dict[type[Framework], Framework] = {}
_by_type: dict[type, Framework] = {}


def framework_of(array_type: type) -> Framework:
    if array_type not in _by_type:
        claimant = next((each for each in Framework.__subclasses__() if each.claims(array_type)), None)
        if claimant is None:
            raise SorusTypeError(f"expected an array with __dlpack__, found {array_type.__name__}")
        framework = _instances.get(claimant) or _instances.setdefault(claimant, claimant())
        if framework.is_ordinary(array_type):
            HOOKS_BY_TYPE[array_type] = framework.hooks
        _by_type[array_type] = framework
    return _by_type[array_type]


_is_capsule = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_capsule_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def is_versioned(capsule: Capsule) -> bool:
    return bool(_is_capsule(capsule, b"dltensor_versioned"))


def tensor_in(capsule: Capsule) -> SorusTensor:
    """What a capsule describes. It is valid while the capsule lives."""
    if is_versioned(capsule):
        tensor = SorusTensor.from_address(_capsule_address(capsule, b"dltensor_versioned"))
        if tensor.version.major != _abi.DLPACK_VERSION[0]:
            found = f"{tensor.version.major}.{tensor.version.minor}"
            raise SorusValueError(f"expected DLPack version {_abi.DLPACK_VERSION[0]}, found {found}")
        return tensor
    if _is_capsule(capsule, b"dltensor"):
        legacy = DLTensor.from_address(_capsule_address(capsule, b"dltensor"))
        return SorusTensor(version=_abi.DLPACK_VERSION, dl_tensor=legacy)
    raise SorusTypeError(f"expected __dlpack__ to return an unused DLPack capsule, found {capsule!r}")


class Loan:
    """An array that is exported for one call. `label` names it in errors."""

    def __init__(self, label: str, array: Array, *, is_output: bool = False) -> None:
        try:
            self.framework = framework_of(type(array))
            self.capsule = self.framework.export_checked(array, is_output)
            self.tensor = tensor_in(self.capsule)
        except Error as error:
            raise type(error)(f"{label}: {error}") from None
        except Exception as error:
            reason = str(error).partition("\n")[0]  # PyTorch appends a C++ backtrace.
            raise SorusTypeError(f"{label}: cannot use this {type(array).__name__}: {reason}") from error
        device = self.tensor.dl_tensor.device
        self.gpu: int | None = (
            device.device_id if device.device_type in {_abi.CUDA, _abi.CUDA_MANAGED} else None
        )


def order_streams(gpu: int, waiter: int, producer: int) -> None:
    checked(library.sorus_stream_order, DLDevice(_abi.CUDA, gpu), waiter, producer)


@contextmanager
def on_stream(loans: Sequence[Loan], leader: Framework) -> Iterator[int]:
    """Yields the leader's current stream, ordered both ways with the streams of the arrays' frameworks.

    Afterwards each framework may read what was written, and may free and reuse what was read.
    """
    # The call then runs on the CPU, or is refused before it does any work.
    if not loans or any(loan.gpu is None for loan in loans):
        yield DEFAULT_STREAM
        return
    # Managed memory suits any GPU, so it chooses one only if nothing else does.
    devices = [loan.tensor.dl_tensor.device for loan in loans]
    gpu = min(devices, key=lambda device: device.device_type == _abi.CUDA_MANAGED).device_id
    stream = leader.hooks.current_stream(gpu)
    frameworks = {loan.framework for loan in loans}
    others = {framework.hooks.current_stream(gpu) for framework in frameworks} - {stream}
    for other in others:
        order_streams(gpu, stream, other)
    yield stream
    if all(framework.knows_stream for framework in frameworks):
        for other in others:
            order_streams(gpu, other, stream)
    else:
        checked(library.sorus_synchronize, DLDevice(_abi.CUDA, gpu), stream)
