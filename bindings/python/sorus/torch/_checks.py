"""Checks that the modules share."""

import operator
from typing import Any

from torch import Tensor

from .._errors import SorusTypeError, SorusValueError


def checked_count(module: object, name: str, value: Any, most: int | None = None) -> int:
    label = f"{type(module).__name__}: {name}"
    try:
        count = operator.index(value)
    except TypeError:
        raise SorusTypeError(f"{label}: expected an integer, found {value!r}") from None
    if count < 1 or (most is not None and count > most):
        raise SorusValueError(f"{label}: expected {f'1 to {most}' if most else '1 or more'}, found {count}")
    return count


def require_channels(module: object, name: str, tensor: Tensor, channels: int) -> None:
    if not isinstance(tensor, Tensor):
        found = type(tensor).__name__
        raise SorusTypeError(f"{type(module).__name__}: {name}: expected a tensor, found {found}")
    if tensor.dim() < 2 or tensor.shape[1] != channels:
        expected = f"a shape of [batch, {channels}, ...]"
        raise SorusValueError(
            f"{type(module).__name__}: {name}: expected {expected}, found {list(tensor.shape)}"
        )
