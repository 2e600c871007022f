"""NumPy, PyTorch, CuPy, JAX and any other exporter of DLPack. None of them is imported here."""

import sys
from operator import attrgetter, methodcaller
from typing import Any

from ._abi import DLPACK_FLAG_BITMASK_IS_COPIED, DLPACK_VERSION
from ._errors import SorusTypeError, SorusValueError
from ._framework import Allocators, Array, Capsule, Framework, Hooks, Recipe, Shape, is_versioned, tensor_in
from ._tensor import adopt, default_stream


def _derives_from(array_type: type, module: str, name: str) -> bool:
    base = getattr(sys.modules.get(module), name, None)
    return base is not None and issubclass(array_type, base)


def _dtype(module: Any, name: str) -> Any:
    try:
        return module.dtype(name)
    except TypeError:
        raise SorusTypeError(f"{module.__name__} has no element type {name} for a result") from None


def _export(array: Array, stream: int | None = None) -> Capsule:
    """With no stream, a GPU array is ready for the legacy default one."""
    try:
        return array.__dlpack__(stream=stream, max_version=DLPACK_VERSION)
    except TypeError:  # It predates DLPack 1.0.
        return array.__dlpack__(stream=stream)


class NumPy(Framework):
    def __init__(self) -> None:
        self._numpy = sys.modules["numpy"]
        self._exports_read_only = is_versioned(_export(self._numpy.empty(0)))
        keywords = {"max_version": DLPACK_VERSION} if self._exports_read_only else {}
        export = methodcaller("__dlpack__", **keywords)
        self.hooks = Hooks(None, export, default_stream, Allocators(self._recipe), False, None)

    @classmethod
    def claims(cls, array_type: type) -> bool:
        return _derives_from(array_type, "numpy", "ndarray")

    def is_ordinary(self, array_type: type) -> bool:
        return not _derives_from(array_type, "numpy.ma", "MaskedArray")

    def export_checked(self, array: Array, is_output: bool) -> Capsule:
        if not self.is_ordinary(type(array)):
            raise SorusTypeError("expected a plain array, found a masked one, whose mask would be ignored")
        if not (self._exports_read_only or array.flags.writeable or is_output):
            array = array.copy()
        return self.hooks.export(array)

    def _recipe(self, gpu: int | None, dtype: str, shape: Shape) -> Recipe:
        if gpu is not None:
            raise SorusValueError("NumPy cannot hold a result on a GPU; pass a GPU array first")
        return self._numpy.empty, (shape, _dtype(self._numpy, dtype))


class PyTorch(Framework):
    def __init__(self) -> None:
        self._torch = torch = sys.modules["torch"]
        self.hooks = Hooks(
            exchange_api=getattr(torch.Tensor, "__dlpack_c_exchange_api__", None),
            # Unlike __dlpack__, this takes a tensor that requires grad or is not on the current GPU.
            export=torch.utils.dlpack.to_dlpack,
            current_stream=lambda gpu: torch.cuda.current_stream(gpu).cuda_stream,
            allocators=Allocators(self._recipe),
            lends_scratch=True,
            adopt=None,
            is_negated=torch.Tensor.is_neg,
            is_conjugated=torch.Tensor.is_conj,
            storage_offset=torch.Tensor.storage_offset,
            needs_care_as_output=attrgetter("requires_grad"),
            mark_written=torch.autograd.graph.increment_version,
        )

    @classmethod
    def claims(cls, array_type: type) -> bool:
        return _derives_from(array_type, "torch", "Tensor")

    def is_ordinary(self, array_type: Any) -> bool:
        """A subclass that intercepts kernels, such as a fake tensor, may keep its values anywhere."""
        return array_type.__torch_dispatch__ is self._torch.Tensor.__torch_dispatch__

    def export_checked(self, array: Array, is_output: bool) -> Capsule:
        torch = self._torch
        if not self.is_ordinary(type(array)):
            raise SorusTypeError(f"expected a tensor with memory of its own, found a {type(array).__name__}")
        if array.layout != torch.strided or array.is_nested:
            raise SorusTypeError(
                f"expected a dense tensor, found a {'nested' if array.is_nested else 'sparse'} one"
            )
        if array.numel() and array.data_ptr() in {0, array.storage_offset() * array.element_size()}:
            raise SorusValueError("expected a tensor with memory, found one without")
        if not is_output:
            return self.hooks.export(array.detach().resolve_conj().resolve_neg())
        if array.is_neg() or array.is_conj():
            raise SorusValueError("cannot write to a lazily negated or conjugated view")
        if array.requires_grad and torch.is_grad_enabled():
            raise SorusValueError("cannot write to a tensor that requires grad, except under torch.no_grad()")
        return self.hooks.export(array.detach())

    def _recipe(self, gpu: int | None, dtype: str, shape: Shape) -> Recipe:
        torch = self._torch
        if not hasattr(torch, dtype):
            raise SorusTypeError(f"torch has no element type {dtype} for a result")
        strides = [1] * len(shape)
        for axis in reversed(range(1, len(shape))):
            strides[axis - 1] = strides[axis] * max(shape[axis], 1)
        arguments = (shape, tuple(strides), getattr(torch, dtype))
        # Compiled PyTorch code allocates through these, in a quarter of the time of torch.empty. They are
        # private, and know only the current GPU.
        guards = getattr(getattr(torch._C, "_dynamo", None), "guards", None)
        quick = getattr(guards, "_empty_strided_cpu" if gpu is None else "_empty_strided_cuda", None)
        if quick and (gpu is None or torch.cuda.device_count() == 1):
            return quick, arguments

        def allocate() -> Array:
            if quick and torch.cuda.current_device() == gpu:
                return quick(*arguments)
            return torch.empty(shape, dtype=arguments[2], device="cpu" if gpu is None else f"cuda:{gpu}")

        return allocate, ()


class CuPy(Framework):
    def __init__(self) -> None:
        self._cupy = sys.modules["cupy"]
        # Its pool lends no scratch, as it would hand out again what a captured graph still uses.
        self.hooks = Hooks(None, self._export, self._current_stream, Allocators(self._recipe), False, None)

    @classmethod
    def claims(cls, array_type: type) -> bool:
        return _derives_from(array_type, "cupy", "ndarray")

    @staticmethod
    def _export(array: Array) -> Capsule:
        capsule = _export(array, stream=-1)
        if not array.flags.c_contiguous:
            # CuPy divides its strides as unsigned numbers, and drops any remainder.
            strides = tensor_in(capsule).dl_tensor.strides
            for axis, stride in enumerate(array.strides):
                strides[axis], remainder = divmod(stride, array.itemsize)
                if remainder and array.shape[axis] > 1:
                    raise SorusValueError(f"expected strides of whole elements, found {array.strides} bytes")
        return capsule

    def _current_stream(self, gpu: int) -> int:
        return int(self._cupy.cuda.get_current_stream(gpu).ptr)

    def _recipe(self, gpu: int | None, dtype: str, shape: Shape) -> Recipe:
        cupy = self._cupy

        def allocate(dtype: Any) -> Array:
            with cupy.cuda.Device(gpu):
                return cupy.empty(shape, dtype)

        return allocate, (_dtype(cupy, dtype),)


class Jax(Framework):
    knows_stream = False

    def __init__(self) -> None:
        self._jax = sys.modules["jax"]
        self.hooks = Hooks(None, _export, default_stream, None, False, self._adopt)

    @classmethod
    def claims(cls, array_type: type) -> bool:
        # jax.Array answers isinstance, but not issubclass, for its tracers.
        return any(base.__module__.partition(".")[0] in {"jax", "jaxlib"} for base in array_type.__mro__)

    def export_checked(self, array: Array, is_output: bool) -> Capsule:
        if isinstance(array, self._jax.core.Tracer):
            raise SorusTypeError(
                "expected an array, found a JAX tracer; call Sorus outside jit, grad and vmap"
            )
        if is_output:
            raise SorusValueError("cannot write to a JAX array, which is immutable")
        return self.hooks.export(array)

    def _adopt(self, owner: Capsule) -> Array:
        jax, tensor = self._jax, adopt(owner)
        if tensor.dtype not in {"int64", "uint64", "float64", "complex128"}:
            return jax.dlpack.from_dlpack(tensor)
        # JAX would otherwise cut the values to 32 bits.
        with (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True):
            return jax.dlpack.from_dlpack(tensor)


class Foreign(Framework):
    """Any other exporter. Its results are sorus.Tensors."""

    knows_stream = False

    def __init__(self) -> None:
        self.hooks = Hooks(None, _export, default_stream, None, False, adopt)

    @classmethod
    def claims(cls, array_type: type) -> bool:
        return hasattr(array_type, "__dlpack__")

    def export_checked(self, array: Array, is_output: bool) -> Capsule:
        capsule = self.hooks.export(array)
        if is_output and not is_versioned(capsule):
            raise SorusValueError(
                "cannot write to an array that does not say, by DLPack 1.0, that it is writable"
            )
        if is_output and tensor_in(capsule).flags & DLPACK_FLAG_BITMASK_IS_COPIED:
            raise SorusValueError("cannot write to an array that exports a copy of itself")
        return capsule
