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


def require_channels(module: object, x: Tensor, channels: int) -> None:
    if not isinstance(x, Tensor):
        raise SorusTypeError(f"{type(module).__name__}: x: expected a tensor, found {type(x).__name__}")
    if x.dim() < 2 or x.shape[1] != channels:
        raise SorusValueError(
            f"{type(module).__name__}: x: expected a shape of [batch, {channels}, ...], found {list(x.shape)}"
        )
