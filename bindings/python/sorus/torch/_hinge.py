"""Differentiable hinge trees and ferns."""

from typing import Literal

import torch
from torch import Tensor

from .. import _hinge as plain
from .._errors import SorusValueError
from .._hinge_gradients import Gradients as PlainGradients
from ._operator import Context, Gradients, as_mask, define, fake_gradients, fitted, names_in

Reduce = Literal["sum", "mean"] | None

PLAIN_FORESTS = {"tree": plain.tree, "fern": plain.fern}
_GRADIENTS = ("x", "thresholds", "weights", "linear", "bias")
_SPARSE_GRADIENTS = ("thresholds", "weights")
_MODEL = "Tensor x, Tensor thresholds, Tensor ordinals, Tensor weights, Tensor? linear"


def _gradients(
    x: Tensor,
    thresholds: Tensor,
    ordinals: Tensor,
    weights: Tensor,
    linear: Tensor | None,
    grad: Tensor,
    kind: str,
    needs: int,
    *,
    sparse: bool | tuple[str, ...] = False,
) -> PlainGradients:
    return PLAIN_FORESTS[kind].backward(
        x,
        thresholds,
        ordinals,
        weights,
        grad,
        linear=linear,
        sparse=sparse,
        deterministic=torch.are_deterministic_algorithms_enabled(),
        needs=names_in(needs, _GRADIENTS),
        deferred=x.is_cuda,
    )


def _dense_kernel(*arguments: Tensor) -> Gradients:
    found = _gradients(*arguments)
    return found.x, found.thresholds, found.weights, found.linear, found.bias


def _dense_fake(
    x: Tensor,
    thresholds: Tensor,
    ordinals: Tensor,
    weights: Tensor,
    linear: Tensor | None,
    grad: Tensor,
    kind: str,
    needs: int,
) -> Gradients:
    bias = None if linear is None else linear.new_empty(linear.shape[0])
    return fake_gradients(needs, x, thresholds, weights, linear, bias)


def _sparse_kernel(*arguments: Tensor) -> Gradients:
    found = _gradients(*arguments, sparse=_SPARSE_GRADIENTS)
    indices, values = zip(
        *((coo.indices, coo.values) if coo else (None, None) for coo in (found.thresholds, found.weights)),
        strict=True,
    )
    return found.x, *values, found.linear, found.bias, *indices


def _sparse_fake(*arguments: Tensor) -> Gradients:
    def entries(dense: Tensor | None) -> Gradients:
        if dense is None:
            return None, None
        count = torch.library.get_ctx().new_dynamic_size()
        return dense.new_empty((2, count), dtype=torch.int64), dense.new_empty((count, *dense.shape[2:]))

    x, thresholds, weights, linear, bias = _dense_fake(*arguments)
    indices, values = zip(entries(thresholds), entries(weights), strict=True)
    return x, *values, linear, bias, *indices


_dense_backward = define(
    f"hinge_backward({_MODEL}, Tensor grad, str kind, int needs) -> ({', '.join(['Tensor'] * 5)})",
    _dense_kernel,
    _dense_fake,
)
# The last two results are the indices of the second and third.
_sparse_backward = define(
    f"hinge_sparse_backward({_MODEL}, Tensor grad, str kind, int needs) -> ({', '.join(['Tensor'] * 7)})",
    _sparse_kernel,
    _sparse_fake,
)


def _kernel(
    x: Tensor,
    thresholds: Tensor,
    ordinals: Tensor,
    weights: Tensor,
    linear: Tensor | None,
    bias: Tensor | None,
    kind: str,
    sparse: bool,
) -> Tensor:
    forest = PLAIN_FORESTS[kind]
    return forest.forward(x, thresholds, ordinals, weights, linear=linear, bias=bias, deferred=x.is_cuda)


def _fake(
    x: Tensor,
    thresholds: Tensor,
    ordinals: Tensor,
    weights: Tensor,
    linear: Tensor | None,
    bias: Tensor | None,
    kind: str,
    sparse: bool,
) -> Tensor:
    shapes = getattr(getattr(x, "fake_mode", None), "shape_env", None)
    if sparse and shapes and not shapes.allow_dynamic_output_shape_ops:
        # This raises. Here that ends the graph; in the backward pass it would cost the whole function.
        torch.library.get_ctx().new_dynamic_size()
    rows = (weights if linear is None else linear).shape[:1]
    return x.new_empty((*x.shape[:1], *rows, *x.shape[2:], *weights.shape[2:]))


def _save(context: Context, y: Tensor, *arguments: object) -> None:
    *model, _bias, context.kind, context.sparse = arguments
    context.save_for_backward(*model)


def _coalesced(indices: Tensor | None, values: Tensor | None, like: Tensor) -> Tensor | None:
    if values is None:
        return None
    return torch.sparse_coo_tensor(indices, values, like.shape, is_coalesced=True, check_invariants=False)


def _backward(context: Context, grad: Tensor) -> Gradients:
    model, wanted = context.saved_tensors, context.needs_input_grad
    arguments = *model, grad, context.kind, as_mask(wanted[:2] + wanted[3:6])
    if context.sparse:
        x, thresholds, weights, linear, bias, nodes, leaves = _sparse_backward(*arguments)
        thresholds, weights = _coalesced(nodes, thresholds, model[1]), _coalesced(leaves, weights, model[3])
        # Autograd forgets that a gradient is coalesced unless it is shared, and optimizers then sort it.
        context.gradients = None if torch.is_grad_enabled() else (thresholds, weights)
    else:
        x, thresholds, weights, linear, bias = _dense_backward(*arguments)
    return x, thresholds, None, weights, linear, bias


_forward = define(
    f"hinge({_MODEL}, Tensor? bias, str kind, bool sparse) -> Tensor", _kernel, _fake, _save, _backward
)


def checked_reduce(label: str, reduce: Reduce) -> Reduce:
    if reduce not in (None, "sum", "mean"):
        raise SorusValueError(f"{label}: reduce: expected None, 'sum' or 'mean', found {reduce!r}")
    return reduce


class Forest:
    """The differentiable function of `sorus.torch.tree` and `sorus.torch.fern`."""

    def __init__(self, kind: str) -> None:
        self._kind = kind

    def __repr__(self) -> str:
        return f"sorus.torch.{self._kind}"

    def forward(
        self,
        x: Tensor,
        thresholds: Tensor,
        ordinals: Tensor,
        weights: Tensor,
        *,
        linear: Tensor | None = None,
        bias: Tensor | None = None,
        reduce: Reduce = None,
        sparse: bool = False,
    ) -> Tensor:
        """`sorus.tree.forward` or `sorus.fern.forward`, with gradients for all but `ordinals`.

        `reduce` takes the "sum" or "mean" over the trees inside the kernel, and drops their axis. With
        `sparse`, the gradients of `thresholds` and `weights` are sparse COO tensors, and the backward pass
        waits for the GPU once.
        """
        thresholds, weights, linear, bias = fitted(x, thresholds, weights, linear, bias)
        if reduce is None or not isinstance(weights, Tensor):  # which the operator refuses by name
            return _forward(x, thresholds, ordinals, weights, linear, bias, self._kind, sparse)

        checked_reduce(f"{self._kind}.forward", reduce)
        if linear is not None or bias is not None:
            raise SorusValueError(f"{self._kind}.forward: reduce: expected None with linear or bias")
        trees = weights.shape[0]
        divisor = max(trees, 1) if reduce == "mean" else 1
        # 16 bits would round 1 / divisor, so they take a power of two first and the rest afterwards.
        first = 1 << (int(divisor) - 1).bit_length() if weights.dtype.itemsize == 2 else divisor
        linear = weights.new_full((1, trees), 1 / first)
        y = _forward(x, thresholds, ordinals, weights, linear, None, self._kind, sparse).squeeze(1)
        return y if first == divisor else y * (first / divisor)


tree = Forest("tree")
fern = Forest("fern")
