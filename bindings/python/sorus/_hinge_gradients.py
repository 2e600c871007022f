"""The results of a hinge backward pass, and the call that makes some of them sparse."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields

from ._coo import coalesced_coo
from ._dispatch import run
from ._errors import SorusValueError
from ._framework import Array, Loan, Shape
from ._operations import Operation


@dataclass(slots=True, eq=False)
class Gradients:
    """The results of `backward`, with None for those that were not needed. A sparse one is a `Coo`."""

    x: Array = None
    thresholds: Array = None
    weights: Array = None
    linear: Array = None
    bias: Array = None


Out = Gradients | Mapping[str, Array]

# In `sparse_backward`, the outputs that hold indices follow the gradients.
_FIRST_INDICES = len(fields(Gradients))
_MAY_BE_SPARSE = ("x", "thresholds", "weights")
_ALL_SPARSE = 0b111


def encode_sparse(operation: Operation, sparse: bool | Iterable[str]) -> int:
    """A bit for each gradient that is to be sparse."""
    if isinstance(sparse, bool):
        return _ALL_SPARSE if sparse else 0
    mask = 0
    for name in (sparse,) if isinstance(sparse, str) or not hasattr(sparse, "__iter__") else sparse:
        if not isinstance(name, str) or name not in _MAY_BE_SPARSE:
            expected = f"True, False or names among {', '.join(map(repr, _MAY_BE_SPARSE))}"
            raise SorusValueError(f"{operation.name}: sparse: expected {expected}, found {name!r}")
        mask |= 1 << _MAY_BE_SPARSE.index(name)
    return mask


def _shape_of(array: Array) -> Shape:
    if hasattr(array, "shape"):
        return tuple(array.shape)
    loan = Loan("array", array)
    return tuple(loan.tensor.dl_tensor.shape[: loan.tensor.dl_tensor.ndim])


def run_sparse(
    operation: Operation,
    sparse: int,
    deterministic: object,
    needs: int,
    deferred: bool,
    outputs: tuple[Array | None, ...] | None,
    *inputs: Array | None,
) -> Gradients:
    """`sparse` and `needs` have a bit for each gradient."""
    sparse &= needs
    for index, given in enumerate(outputs or ()):
        if given is not None and sparse >> index & 1:
            raise SorusValueError(
                f"{operation.name}: out: expected no array for the sparse gradient of "
                f"{_MAY_BE_SPARSE[index]}, whose size depends on the data"
            )
    options = (deterministic, not sparse & 1, not sparse & 2, not sparse & 4)
    results = run(operation.address, options, needs | sparse << _FIRST_INDICES, deferred, outputs, *inputs)
    gradients = list(results[:_FIRST_INDICES])
    for index, argument in enumerate((inputs[0], inputs[1], inputs[3])):
        if sparse >> index & 1:
            indices = results[_FIRST_INDICES + index]
            gradients[index] = coalesced_coo(indices, results[index], _shape_of(argument))
    return Gradients(*gradients)
