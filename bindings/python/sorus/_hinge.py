"""Hinge trees and ferns."""

from collections.abc import Iterable
from functools import cached_property

from ._dispatch import run
from ._errors import SorusTypeError
from ._framework import Array
from ._hinge_gradients import Gradients, Out, encode_sparse, run_sparse
from ._hinge_tools import ForestTools
from ._operations import Operation


class Forest(ForestTools):
    """The functions of `sorus.tree` and `sorus.fern`.

    For T trees of depth D, with N = 2**D - 1 nodes in a tree and N = D in a fern:

        x                     [B, C, S...]    any number of spatial axes S
        thresholds, ordinals  [T, N]          an ordinal is a channel of x
        weights               [T, 2**D, E...] any number of leaf axes E
        linear, bias          [O, T], [O]
        y, grad               [B, T, S..., E...], or [B, O, S..., E...] with `linear`

    A walk that reaches an ordinal out of range raises an IndexError. With `deferred` the call does not
    wait for that: the values it affects are NaN or -1, and a later call or `sorus.synchronize` raises.
    """

    def __repr__(self) -> str:
        return f"sorus.{self._kind}"

    def __reduce__(self) -> tuple[type, tuple[str]]:
        # The addresses of its operations mean nothing in another process.
        return Forest, (self._kind,)

    # Found on first use, so that a plugin that does not load costs only its own operations.
    @cached_property
    def _forward(self) -> Operation:
        return self._find("forward")

    @cached_property
    def _backward(self) -> Operation:
        return self._find("backward")

    @cached_property
    def _linear_forward(self) -> Operation:
        return self._find("linear_forward")

    @cached_property
    def _linear_backward(self) -> Operation:
        return self._find("linear_backward")

    @cached_property
    def _sparse_backward(self) -> Operation:
        return self._find("sparse_backward")

    def forward(
        self,
        x: Array,
        thresholds: Array,
        ordinals: Array,
        weights: Array,
        *,
        linear: Array | None = None,
        bias: Array | None = None,
        out: Array | None = None,
        deferred: bool = False,
    ) -> Array:
        """For each tree, the weights of the leaf reached, times the smallest |margin| on the way.

        With `linear`, output o is `bias[o]` plus the sum of `linear[o, t]` times the output of tree t,
        and the trees' own outputs never reach memory.
        """
        outputs = None if out is None else (out,)
        if linear is not None:
            address = self._linear_forward.address
            return run(address, None, 0, deferred, outputs, x, thresholds, ordinals, weights, linear, bias)[0]
        if bias is not None:
            raise SorusTypeError(f"{self._kind}.forward: bias: expected it with linear, found it alone")
        return run(self._forward.address, None, 0, deferred, outputs, x, thresholds, ordinals, weights)[0]

    def backward(
        self,
        x: Array,
        thresholds: Array,
        ordinals: Array,
        weights: Array,
        grad: Array,
        *,
        linear: Array | None = None,
        sparse: bool | Iterable[str] = False,
        deterministic: bool = False,
        needs: Iterable[str] | None = None,
        out: Out | None = None,
        deferred: bool = False,
    ) -> Gradients:
        """The gradients of `x`, `thresholds` and `weights`, or of those in `needs`, given that of y.

        With `linear` there are also those of `linear` and `bias`.

        `sparse` is True, or some of the first three names. Each of those gradients is then a coalesced
        `sorus.sparse.Coo` of the cells that walks touched, at a cost that does not grow with the
        parameters. Such a call waits for the GPU once, to learn their sizes.

        `deterministic` gives the same bits on every run. Arrays in `out`, which holds only dense
        gradients, are overwritten, and the other gradients are allocated.
        """
        operation = self._backward if linear is None else self._linear_backward
        options = None if deterministic is False else operation.encode_options((deterministic,))
        mask = 0 if needs is None else operation.encode_needs(needs)
        outputs = None if out is None else operation.encode_gradients(out, Gradients)
        if sparse is not False and (sparse_mask := encode_sparse(operation, sparse)):
            mask = mask or (1 << len(operation.outputs)) - 1
            inputs = x, thresholds, ordinals, weights, grad, linear
            return run_sparse(
                self._sparse_backward, sparse_mask, options and options[0], mask, deferred, outputs, *inputs
            )
        address = operation.address
        if linear is None:
            results = run(address, options, mask, deferred, outputs, x, thresholds, ordinals, weights, grad)
        else:
            inputs = x, thresholds, ordinals, weights, grad, linear
            results = run(address, options, mask, deferred, outputs, *inputs)
        return Gradients(*results)


tree = Forest("tree")
fern = Forest("fern")
