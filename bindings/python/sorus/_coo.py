"""sorus.sparse.Coo."""

import operator
from collections.abc import Iterable

from ._abi import SORUS_MAX_AXES
from ._errors import SorusTypeError, SorusValueError
from ._framework import Array, Shape


def checked_shape(label: str, shape: Iterable[int]) -> Shape:
    try:
        lengths = tuple(map(operator.index, shape))
    except TypeError:
        raise SorusTypeError(f"{label}: expected a sequence of integers, found {shape!r}") from None
    if len(lengths) > SORUS_MAX_AXES or not all(-(2**63) <= length < 2**63 for length in lengths):
        raise SorusValueError(f"{label}: expected at most {SORUS_MAX_AXES} 64-bit integers, found {shape!r}")
    return lengths


class Coo:
    """A sparse tensor in coordinate form. It is a view: nothing is copied, or checked before it is used.

        indices  [M, nnz]            int32 or int64, with any strides
        values   [nnz, dense...]     real, integer, bool or complex
        shape    M sparse axes, and then the dense ones

    Entries that share a cell add up. `coalesced` claims that none do, and that they are in row-major order;
    that saves a sort, and a false claim raises an IndexError.
    """

    __slots__ = ("_shape", "coalesced", "indices", "values")

    def __init__(self, indices: Array, values: Array, shape: Iterable[int], coalesced: bool = False) -> None:
        self.indices = indices
        self.values = values
        self.shape = shape
        self.coalesced = bool(coalesced)

    @property
    def shape(self) -> Shape:
        return self._shape

    @shape.setter
    def shape(self, shape: Iterable[int]) -> None:
        self._shape = checked_shape("Coo: shape", shape)

    def __repr__(self) -> str:
        return f"Coo({self.indices!r}, {self.values!r}, shape={self.shape}, coalesced={self.coalesced})"


def coalesced_coo(indices: Array, values: Array, shape: Shape) -> Coo:
    """A result of the library's, whose shape needs no check."""
    coo = Coo.__new__(Coo)
    coo.indices = indices
    coo.values = values
    coo._shape = shape
    coo.coalesced = True
    return coo
