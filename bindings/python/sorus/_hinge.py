"""Hinge trees and ferns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property

from ._dispatch import run
from ._errors import SorusTypeError
from ._framework import Array
from ._operations import Operation, find


@dataclass(slots=True, eq=False)
class Gradients:
    """The results of `backward`, with None for those that were not needed."""

    x: Array = None
    thresholds: Array = None
    weights: Array = None


def _by_name(out: Gradients | Mapping[str, Array]) -> Mapping[str, Array]:
    if isinstance(out, Gradients):
        return {field.name: getattr(out, field.name) for field in fields(out)}
    if not isinstance(out, Mapping):
        raise SorusTypeError(f"out: expected Gradients or a dict by name, found {type(out).__name__}")
    return out


class Forest:
    """The functions of `sorus.tree` and `sorus.fern`.

    For T trees of depth D, with N = 2**D - 1 nodes in a tree and N = D in a fern:

        x                     [B, C, S...]    any number of spatial axes S
        thresholds, ordinals  [T, N]          an ordinal is a channel of x
        weights               [T, 2**D, E...] any number of leaf axes E
        y, grad               [B, T, S..., E...]

    A walk that reaches an ordinal out of range raises an IndexError. With `deferred` the call does not
    wait for that: the values it affects are NaN, and a later call or `sorus.synchronize` raises.
    """

    def __init__(self, kind: str) -> None:
        self._kind = kind

    def __repr__(self) -> str:
        return f"sorus.{self._kind}"

    def __reduce__(self) -> tuple[type, tuple[str]]:
        # The addresses of its operations mean nothing in another process.
        return Forest, (self._kind,)

    # Found on first use, so that a plugin that does not load costs only its own operations.
    @cached_property
    def _forward(self) -> Operation:
        return find(f"{self._kind}.forward")

    @cached_property
    def _backward(self) -> Operation:
        return find(f"{self._kind}.backward")

    def forward(
        self,
        x: Array,
        thresholds: Array,
        ordinals: Array,
        weights: Array,
        *,
        out: Array | None = None,
        deferred: bool = False,
    ) -> Array:
        """For each tree, the weights of the leaf reached, times the smallest |margin| on the way."""
        outputs = None if out is None else (out,)
        return run(self._forward.address, None, 0, deferred, outputs, x, thresholds, ordinals, weights)[0]

    def backward(
        self,
        x: Array,
        thresholds: Array,
        ordinals: Array,
        weights: Array,
        grad: Array,
        *,
        needs: Iterable[str] | None = None,
        out: Gradients | Mapping[str, Array] | None = None,
        deferred: bool = False,
    ) -> Gradients:
        """The gradients of `x`, `thresholds` and `weights`, or of those in `needs`, given that of y.

        Arrays in `out` are overwritten, and the other gradients are allocated.
        """
        operation = self._backward
        mask = 0 if needs is None else operation.encode_needs(needs)
        outputs = None if out is None else operation.encode_outputs(_by_name(out))
        return Gradients(
            *run(operation.address, None, mask, deferred, outputs, x, thresholds, ordinals, weights, grad)
        )


tree = Forest("tree")
fern = Forest("fern")
