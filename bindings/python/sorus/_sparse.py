"""The operations of sorus.sparse."""

import numbers
from collections.abc import Iterable
from typing import Any, NoReturn

from ._coo import Coo, checked_shape, coalesced_coo
from ._dispatch import run
from ._errors import SorusTypeError, SorusValueError
from ._framework import Array
from ._operations import find


def refuse(name: str, **operands: object) -> NoReturn:
    label, found = next((label, each) for label, each in operands.items() if not isinstance(each, Coo))
    raise SorusTypeError(
        f"sparse.{name}: {label}: expected a sorus.sparse.Coo, found {type(found).__name__}; "
        "from_torch, from_scipy and from_cupy convert other sparse arrays"
    )


def alpha_parts(name: str, alpha: Any) -> tuple[float, float]:
    if type(alpha) is float:
        return alpha, 0.0
    try:
        if type(alpha) is int or isinstance(alpha, numbers.Complex):
            return float(alpha.real), float(alpha.imag)
    except OverflowError:
        raise SorusValueError(f"sparse.{name}: alpha: expected a number that float64 holds") from None
    raise SorusTypeError(f"sparse.{name}: alpha: expected a number, found {type(alpha).__name__}")


def coalesce(a: Coo, *, drop_zeros: bool = False, deferred: bool = False) -> Coo:
    """Sorts the entries and sums those that share a cell, with the same bits on every run.

    Reals add up in float64, integers wrap, and bools are or-ed. Zeros stay, unless `drop_zeros` removes the
    entries whose values are all zero.
    """
    if not isinstance(a, Coo):
        refuse("coalesce", a=a)
    options = (a.shape, a.coalesced, bool(drop_zeros))
    indices, values, _ = run(find("sparse.coalesce").address, options, 0, deferred, None, a.indices, a.values)
    return coalesced_coo(indices, values, a.shape)


def add(a: Coo, b: Coo, *, alpha: complex = 1, drop_zeros: bool = False, deferred: bool = False) -> Coo:
    """`a + alpha * b`, on the union of their cells. They must have one shape and one type of value."""
    if not (isinstance(a, Coo) and isinstance(b, Coo)):
        refuse("add", a=a, b=b)
    options = (a.shape, a.coalesced, b.shape, b.coalesced, *alpha_parts("add", alpha), bool(drop_zeros))
    address = find("sparse.add").address
    indices, values, _ = run(address, options, 0, deferred, None, a.indices, a.values, b.indices, b.values)
    return coalesced_coo(indices, values, a.shape)


def multiply(a: Coo, b: Coo, *, deferred: bool = False) -> Coo:
    """`a * b`, on the intersection of their cells alone: a NaN that meets no entry leaves nothing."""
    if not (isinstance(a, Coo) and isinstance(b, Coo)):
        refuse("multiply", a=a, b=b)
    options = (a.shape, a.coalesced, b.shape, b.coalesced)
    address = find("sparse.multiply").address
    indices, values, _ = run(address, options, 0, deferred, None, a.indices, a.values, b.indices, b.values)
    return coalesced_coo(indices, values, a.shape)


def add_to(
    dense: Array, a: Coo, *, alpha: complex = 1, deterministic: bool = False, deferred: bool = False
) -> Array:
    """`dense += alpha * a`, in place and through any strides. Returns `dense`.

    A bad index raises an IndexError and leaves `dense` untouched. With `deferred` the call does not wait for
    that: it skips the entry, and a later call or `sorus.synchronize` raises. With `deterministic`, entries
    that share a cell are summed as `coalesce` sums them; otherwise they may be added in any order.
    """
    if not isinstance(a, Coo):
        refuse("add_to", a=a)
    options = (a.shape, a.coalesced, *alpha_parts("add_to", alpha), bool(deterministic))
    return run(find("sparse.add_to").address, options, 0, deferred, (dense,), dense, a.indices, a.values)[0]


def to_dense(a: Coo, *, out: Array | None = None, deferred: bool = False) -> Array:
    """The values of `coalesce(a)` in their cells, and zeros in the rest."""
    if not isinstance(a, Coo):
        refuse("to_dense", a=a)
    options = (a.shape, a.coalesced)
    return run(find("sparse.to_dense").address, options, 0, deferred, (out,), a.indices, a.values)[0]


def gather(source: Array | Coo, indices: Array, *, out: Array | None = None, deferred: bool = False) -> Array:
    """The values [Q, dense...] of a dense or COO source at `indices` [M, Q], and zero where it has none.

    In a `deferred` call, a bad index gives NaN or -1.
    """
    if not isinstance(source, Coo):
        return run(find("sparse.gather").address, None, 0, deferred, (out,), source, indices)[0]
    address, options = find("sparse.gather_coo").address, (source.shape, source.coalesced)
    return run(address, options, 0, deferred, (out,), source.indices, source.values, indices)[0]


def to_csr(a: Coo, *, layout: str = "csr", deferred: bool = False) -> tuple[Array, Array, Array]:
    """A matrix as (compressed, plain, values), coalesced. `layout` is "csr" or "csc"."""
    if not isinstance(a, Coo):
        refuse("to_csr", a=a)
    operation = find("sparse.to_csr")
    options = operation.encode_options((a.shape, a.coalesced, layout))
    compressed, plain, values, _ = run(operation.address, options, 0, deferred, None, a.indices, a.values)
    return compressed, plain, values


def from_csr(
    compressed: Array,
    plain: Array,
    values: Array,
    shape: Iterable[int],
    *,
    layout: str = "csr",
    deferred: bool = False,
) -> Coo:
    """The coalesced form of a "csr" or "csc" matrix, whose rows may be unsorted and hold duplicates.

    Indices that break another rule raise as in `validate`.
    """
    operation = find("sparse.from_csr")
    shape = checked_shape("sparse.from_csr: shape", shape)
    options = operation.encode_options((shape, layout))
    indices, summed, _ = run(operation.address, options, 0, deferred, None, compressed, plain, values)
    return coalesced_coo(indices, summed, shape)


def validate(
    compressed: Array,
    plain: Array,
    shape: Iterable[int],
    *,
    layout: str = "csr",
    blocksize: Iterable[int] | None = None,
    nnz: int | None = None,
    sorted_distinct: bool = True,
    deferred: bool = False,
) -> None:
    """Checks "csr", "csc", "bsr" or "bsc" indices, with any batch axes, and raises the first fault.

    `compressed` is [batch..., rows + 1] and `plain` is [batch..., nnz]; `shape` has the batch axes, and
    counts elements, not blocks. The error's `rule` is the first of these that the first bad `batch` breaks:

        "shape"  shapes, types and `nnz` fit; the error then has no batch, row or position
        "start"  `compressed` starts at 0
        "end"    it ends at nnz
        "step"   it never falls, and no row has more entries than there are columns
        "range"  each plain index names a column
        "order"  they strictly increase within a row

    `row` is the row, or the column in "csc" and "bsc", and `position` is the place in the batch's
    `compressed` or `plain`. Without `sorted_distinct`, rows may be in any order and of any length.
    """
    operation = find("sparse.validate")
    try:
        shape = checked_shape("sparse.validate: shape", shape)
        options = operation.encode_options((shape, layout, blocksize, nnz, sorted_distinct))
        run(operation.address, options, 0, deferred, None, compressed, plain)
    except (SorusTypeError, SorusValueError) as error:
        vars(error).update(rule="shape", batch=None, row=None, position=None)
        raise
