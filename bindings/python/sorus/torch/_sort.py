"""A differentiable stable sort."""

import torch
from torch import Tensor

from .. import _sort as plain
from .._errors import SorusValueError
from ._operator import Context, Gradients, define

_ARGUMENTS = "Tensor x, int axis, bool descending, str index_dtype, bool nan_last, bool signed_zeros"
_OPTIONS = ("axis", "descending", "index_dtype", "nan_last", "signed_zeros")


def _sort_kernel(x: Tensor, *options: object) -> tuple[Tensor, Tensor]:
    return plain.sort(x, **dict(zip(_OPTIONS, options, strict=True)))  # type: ignore[arg-type]


def _argsort_kernel(x: Tensor, *options: object) -> Tensor:
    return plain.argsort(x, **dict(zip(_OPTIONS, options, strict=True)))  # type: ignore[arg-type]


def _argsort_fake(x: Tensor, axis: int, descending: bool, index_dtype: str, *_: object) -> Tensor:
    return x.new_empty(x.shape, dtype=torch.int32 if index_dtype == "int32" else torch.int64)


def _sort_fake(x: Tensor, *options: Tensor) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape), _argsort_fake(x, *options)


def _save(context: Context, result: tuple[Tensor, Tensor], x: Tensor, axis: int, *_: object) -> None:
    context.axis = axis
    context.save_for_backward(result[1])


def _backward(context: Context, grad: Tensor, _: None) -> Gradients:
    (indices,) = context.saved_tensors
    return (grad.new_zeros(grad.shape).scatter_(context.axis, indices.long(), grad),)


_sort = define(f"sort({_ARGUMENTS}) -> (Tensor, Tensor)", _sort_kernel, _sort_fake, _save, _backward)
_argsort = define(f"argsort({_ARGUMENTS}) -> Tensor", _argsort_kernel, _argsort_fake)


def _name_of(index_dtype: str | torch.dtype) -> str:
    if index_dtype in ("int64", torch.int64):
        return "int64"
    if index_dtype in ("int32", torch.int32):
        return "int32"
    raise SorusValueError(f"sort: option index_dtype: expected int64 or int32, found {index_dtype!r}")


def sort(
    x: Tensor,
    axis: int = -1,
    *,
    descending: bool = False,
    index_dtype: str | torch.dtype = "int64",
    nan_last: bool = False,
    signed_zeros: bool = False,
) -> tuple[Tensor, Tensor]:
    """`sorus.sort`, whose values carry gradients back to their places in x."""
    values, indices = _sort(x, axis, descending, _name_of(index_dtype), nan_last, signed_zeros)
    return values, indices


def argsort(
    x: Tensor,
    axis: int = -1,
    *,
    descending: bool = False,
    index_dtype: str | torch.dtype = "int64",
    nan_last: bool = False,
    signed_zeros: bool = False,
) -> Tensor:
    """`sorus.argsort`, in a form that torch.compile can trace."""
    return _argsort(x, axis, descending, _name_of(index_dtype), nan_last, signed_zeros)
