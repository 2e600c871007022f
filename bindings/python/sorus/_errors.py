"""Exceptions. Their messages come from the library."""

from collections.abc import Callable
from typing import NoReturn

from ._abi import SorusError


class Error(Exception):
    """Anything that Sorus refuses or fails to do.

    Where one fits, it is also a ValueError, TypeError, IndexError or MemoryError.
    """

    position: tuple[int, ...] = ()
    """Where a bad index lies in its tensor."""


class SorusValueError(Error, ValueError):
    """A wrong shape, layout, device or option."""


class SorusTypeError(Error, TypeError):
    """A wrong element type, or an argument that is missing or is no array."""


class SorusIndexError(Error, IndexError):
    """A bad index inside a tensor."""


class SorusMemoryError(Error, MemoryError):
    """Out of host or device memory."""


class SorusStructureError(SorusIndexError, ValueError):
    """Compressed indices that break a rule: see sorus.sparse.validate."""

    rule: str
    batch: int
    row: int
    position: int  # type: ignore[assignment]


_RULES = ("start", "end", "step", "range", "order")

_CLASS_OF_CODE: dict[int, type[Error]] = {
    1: SorusValueError,
    2: SorusTypeError,
    3: SorusIndexError,
    4: SorusMemoryError,
    8: SorusStructureError,
}


def text(raw: bytes | None) -> str:
    # A message may have been cut in the middle of a character.
    return (raw or b"").decode(errors="replace")


def _exception(error: SorusError) -> Error:
    exception = _CLASS_OF_CODE.get(error.code, Error)(text(error.message))
    exception.position = tuple(error.position[: error.position_axes])
    if isinstance(exception, SorusStructureError):
        rule, exception.batch, exception.row, exception.position = error.position
        exception.rule = _RULES[rule]
    return exception


def checked(function: Callable[..., int], *arguments: object) -> None:
    """Calls a function of the C API, adding its last argument."""
    error = SorusError()
    if function(*arguments, error):
        raise _exception(error)


def raise_error(address: int, cause: BaseException | None) -> NoReturn:
    """For the shim. `cause` is what a framework raised when it was asked for memory."""
    if cause is not None and (isinstance(cause, Error) or not isinstance(cause, Exception)):
        raise cause
    raise _exception(SorusError.from_address(address)) from cause
