"""sorus.Tensor: an array in Sorus's own memory."""

from ctypes import c_void_p
from typing import Any

from . import _abi
from ._abi import DLDevice, DLTensor
from ._devices import device_name, parse_device
from ._errors import SorusValueError, checked
from ._framework import (
    DEFAULT_STREAM,
    Array,
    Capsule,
    Framework,
    Hooks,
    Loan,
    framework_of,
    on_stream,
    order_streams,
    tensor_in,
)
from ._library import builtin, library

_own = builtin("own")
_share = builtin("share")

# Two of the numbers that __dlpack__ takes in place of a stream's handle.
_NO_ORDERING, _LEGACY_DEFAULT_STREAM = -1, 1


class Tensor:
    """A compact copy of any array, on `device` ("cpu", "cuda" or "cuda:N"; by default the array's own).

    It has no arithmetic. Hand it to Sorus, or to any framework's `from_dlpack`, which shares its memory.
    On a GPU, its work is ordered on the legacy default stream.
    """

    __slots__ = ("__weakref__", "_owner")
    _owner: Capsule

    def __init__(self, array: Array, device: object = None) -> None:
        source = Loan("Tensor: array", array)
        view = source.tensor.dl_tensor
        home = DLDevice(_abi.CPU, 0) if source.gpu is None else DLDevice(_abi.CUDA, source.gpu)
        target = home if device is None else parse_device(device)
        prototype = DLTensor(device=target, ndim=view.ndim, dtype=view.dtype, shape=view.shape)
        created = c_void_p()
        checked(library.sorus_tensor_create, prototype, DEFAULT_STREAM, created)
        self._owner = _own(created.value)
        with on_stream([source], framework_of(Tensor)) as stream:
            checked(library.sorus_copy, created, source.tensor, stream)

    def _view(self) -> DLTensor:
        # The shape belongs to the owner, so a copy of the struct outlives the capsule.
        capsule = _share(self._owner, 0)
        return DLTensor.from_buffer_copy(tensor_in(capsule).dl_tensor)

    @property
    def shape(self) -> tuple[int, ...]:
        view = self._view()
        return tuple(view.shape[axis] for axis in range(view.ndim))

    @property
    def dtype(self) -> str:
        dtype = self._view().dtype
        return _abi.dtype_name(dtype.code, dtype.bits)

    @property
    def device(self) -> str:
        return device_name(self._view().device)

    def __repr__(self) -> str:
        return f"sorus.Tensor(shape={self.shape}, dtype={self.dtype}, device={self.device})"

    def __copy__(self) -> "Tensor":
        return Tensor(self)

    def __deepcopy__(self, memo: object) -> "Tensor":
        return Tensor(self)

    def __dlpack_device__(self) -> tuple[int, int]:
        device = self._view().device
        return device.device_type, device.device_id

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Capsule:
        """Exports the tensor as the array API standard describes, ready for work on `stream`."""
        home = self.__dlpack_device__()
        device_type, index = target = home if dl_device is None else tuple(dl_device)
        if device_type not in {_abi.CPU, _abi.CUDA} or (target != home and copy is False):
            raise BufferError(f"cannot export a tensor on {self.device} to DLPack device {target} ({copy=})")
        exported = Tensor(self, device_name(DLDevice(*target))) if copy or target != home else self
        if stream not in {None, _NO_ORDERING}:
            if device_type == _abi.CPU or not isinstance(stream, int) or stream < 0:
                raise SorusValueError(f"stream: {stream!r} is no stream of {exported.device}")
            if stream not in {DEFAULT_STREAM, _LEGACY_DEFAULT_STREAM}:
                order_streams(index, stream, DEFAULT_STREAM)
        if max_version is None or max_version[0] < 1:
            return _share(exported._owner, None)
        return _share(exported._owner, 0 if exported is self else _abi.DLPACK_FLAG_BITMASK_IS_COPIED)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """Keeps numpy.asarray from making an array of one object. Only NumPy calls this."""
        import numpy

        if self.device != "cpu":
            raise SorusValueError(f"a tensor on {self.device} needs sorus.Tensor(tensor, device='cpu') first")
        array = numpy.from_dlpack(self)
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))


def adopt(owner: Capsule) -> Tensor:
    tensor = Tensor.__new__(Tensor)
    tensor._owner = owner
    return tensor


def default_stream(gpu: int) -> int:
    return DEFAULT_STREAM


class Own(Framework):
    def __init__(self) -> None:
        self.hooks = Hooks(None, lambda tensor: _share(tensor._owner, 0), default_stream, None, False, adopt)

    @classmethod
    def claims(cls, array_type: type) -> bool:
        return issubclass(array_type, Tensor)
