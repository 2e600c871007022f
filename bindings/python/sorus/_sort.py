"""Stable sorting."""

from collections.abc import Iterable, Mapping, Sequence

from ._dispatch import run
from ._errors import SorusTypeError
from ._framework import Array
from ._operations import find

_INDICES_ONLY = 0b10


def _options(
    axis: int, descending: bool, index_dtype: str, nan_last: bool, signed_zeros: bool
) -> tuple[object, ...]:
    # The usual call needs no conversion, which would take as long as a small sort.
    is_plain = type(axis) is int and -64 < axis < 64 and type(descending) is bool
    if is_plain and type(index_dtype) is str and index_dtype == "int64" and nan_last is signed_zeros is False:
        return axis, descending
    if axis is None:  # In NumPy it means the flattened array, so it must not pass for the default.
        raise SorusTypeError("sort: option axis: expected a 64-bit integer, found None")
    return find("sort").encode_options((axis, descending, index_dtype, nan_last, signed_zeros))


def sort(
    x: Array,
    axis: int = -1,
    *,
    descending: bool = False,
    index_dtype: str = "int64",
    nan_last: bool = False,
    signed_zeros: bool = False,
    needs: Iterable[str] | None = None,
    out: Sequence[Array | None] | Mapping[str, Array] | None = None,
) -> tuple[Array, Array]:
    """Sorts along `axis`, and returns the values and the index that each had on that axis.

    Ties keep their order in both directions. NaNs tie and are largest, unless `nan_last` puts them last
    when descending too. -0 ties with +0, unless `signed_zeros` makes it less. Values keep their bits.
    `index_dtype` is "int64" or "int32".

    `needs` may name only "values" or "indices"; the other is then None. Arrays in `out` are overwritten,
    and the values may be `x` itself. The call never waits for the GPU.
    """
    operation = find("sort")
    options = _options(axis, descending, index_dtype, nan_last, signed_zeros)
    mask = 0 if needs is None else operation.encode_needs(needs)
    outputs = None if out is None else operation.encode_outputs(out)
    return run(operation.address, options, mask, False, outputs, x)


def argsort(
    x: Array,
    axis: int = -1,
    *,
    descending: bool = False,
    index_dtype: str = "int64",
    nan_last: bool = False,
    signed_zeros: bool = False,
    out: Array | None = None,
) -> Array:
    """The indices that `sort` gives, without the values."""
    options = _options(axis, descending, index_dtype, nan_last, signed_zeros)
    return run(find("sort").address, options, _INDICES_ONLY, False, (None, out), x)[1]
