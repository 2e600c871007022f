"""Point clouds: exact nearest neighbours, and flex convolution, deconvolution and pooling.

For B clouds of N points in P dimensions, with Q neighbourhoods of K points each:

    features   [B, Din, N]      fastest as a transposed view of a [B, N, Din] array
    positions  [B, P, N]
    neighbors  [B, K, Q]        the first of each neighbourhood is its centre
    theta      [P, Din, Dout]
    bias       [Din, Dout]

A neighbour j of the centre c has weights `W = bias + sum(theta[p] * (positions[p, j] - positions[p, c]))`.
A neighbour of -1 is skipped, and so is a whole neighbourhood whose centre is -1. Any other index out of range
raises an IndexError. With `deferred` the call does not wait for that: the values it affects are NaN, and a
later call or `sorus.synchronize` raises. Arrays in `out` are overwritten, and may have any strides.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ._dispatch import run
from ._errors import SorusTypeError, SorusValueError
from ._framework import Array
from ._operations import Operation, find

__all__ = [
    "Gradients",
    "flex_conv",
    "flex_conv_backward",
    "flex_deconv",
    "flex_deconv_backward",
    "flex_pool",
    "flex_pool_backward",
    "knn",
]

_Outputs = Sequence[Array | None] | Mapping[str, Array] | None


@dataclass(slots=True, eq=False)
class Gradients:
    """The results of `flex_conv_backward` or `flex_deconv_backward`, with None for those not needed."""

    features: Array = None
    theta: Array = None
    bias: Array = None
    positions: Array = None


def _determinism(operation: Operation, deterministic: bool) -> tuple[object, ...] | None:
    return None if deterministic is False else operation.encode_options((deterministic,))


def knn(
    positions: Array,
    k: int,
    *,
    queries: Array | None = None,
    lengths: Array | None = None,
    needs: Iterable[str] | None = None,
    out: _Outputs = None,
    deferred: bool = False,
) -> tuple[Array, Array]:
    """The k nearest points to each of `queries` [B, P, Q]: int32 neighbors and squared distances, [B, k, Q].

    They are exact, and ordered by distance and then by index, with NaN last. Without `queries`, each point is
    a query and its own first neighbour. `lengths` [B] says how many points of each cloud are real. Missing
    neighbours, and those of a point past its cloud's length, are -1 at infinite distance.

    `needs` may name only "neighbors" or "distances". The call waits for the GPU only to check `lengths`, and
    then only if it is not `deferred`.
    """
    operation = find("points.knn" if lengths is None else "points.knn_ragged")
    if k is None:
        raise SorusTypeError(f"{operation.name}: option k: expected a 64-bit integer, found None")
    options = operation.encode_options((k,))
    mask = 0 if needs is None else operation.encode_needs(needs)
    outputs = None if out is None else operation.encode_outputs(out)
    if lengths is None:
        return run(operation.address, options, mask, False, outputs, positions, queries)
    return run(operation.address, options, mask, deferred, outputs, positions, queries, lengths)


def flex_conv(
    features: Array,
    positions: Array,
    neighbors: Array,
    theta: Array,
    bias: Array,
    *,
    out: Array | None = None,
    deferred: bool = False,
) -> Array:
    """For each neighbourhood, the sum over its points j of `W.T @ features[:, j]`: [B, Dout, Q]."""
    address, outputs = find("points.flex_conv").address, None if out is None else (out,)
    return run(address, None, 0, deferred, outputs, features, positions, neighbors, theta, bias)[0]


def flex_deconv(
    features: Array,
    positions: Array,
    neighbors: Array,
    theta: Array,
    bias: Array,
    *,
    deterministic: bool = False,
    out: Array | None = None,
    deferred: bool = False,
) -> Array:
    """Each centre c adds `W.T @ features[:, c]` to each of its neighbours: [B, Dout, N].

    `deterministic` promises the same bits on every run.
    """
    operation, outputs = find("points.flex_deconv"), None if out is None else (out,)
    inputs = features, positions, neighbors, theta, bias
    return run(operation.address, _determinism(operation, deterministic), 0, deferred, outputs, *inputs)[0]


def _backward(
    name: str,
    inputs: tuple[Array, ...],
    deterministic: bool,
    needs: Iterable[str] | None,
    out: Gradients | Mapping[str, Array] | None,
    deferred: bool,
) -> Gradients:
    operation = find(name)
    mask = 0 if needs is None else operation.encode_needs(needs)
    outputs = None if out is None else operation.encode_gradients(out, Gradients)
    options = _determinism(operation, deterministic)
    return Gradients(*run(operation.address, options, mask, deferred, outputs, *inputs))


def flex_conv_backward(
    features: Array,
    positions: Array,
    neighbors: Array,
    theta: Array,
    bias: Array,
    grad: Array,
    *,
    deterministic: bool = False,
    needs: Iterable[str] | None = None,
    out: Gradients | Mapping[str, Array] | None = None,
    deferred: bool = False,
) -> Gradients:
    """The gradients of `features`, `theta` and `bias`, or of those in `needs`, given that of `flex_conv`.

    That of `positions` is computed only if `needs` or `out` names it. `deterministic` promises the same bits
    on every run.
    """
    inputs = features, positions, neighbors, theta, bias, grad
    return _backward("points.flex_conv_backward", inputs, deterministic, needs, out, deferred)


def flex_deconv_backward(
    features: Array,
    positions: Array,
    neighbors: Array,
    theta: Array,
    bias: Array,
    grad: Array,
    *,
    deterministic: bool = False,
    needs: Iterable[str] | None = None,
    out: Gradients | Mapping[str, Array] | None = None,
    deferred: bool = False,
) -> Gradients:
    """Like `flex_conv_backward`, given the gradient of `flex_deconv`."""
    inputs = features, positions, neighbors, theta, bias, grad
    return _backward("points.flex_deconv_backward", inputs, deterministic, needs, out, deferred)


def flex_pool(
    features: Array,
    neighbors: Array,
    *,
    needs: Iterable[str] | None = None,
    out: _Outputs = None,
    deferred: bool = False,
) -> tuple[Array, Array]:
    """The largest value of each channel in each neighbourhood, and the point that has it: [B, D, Q] each.

    The first wins a tie, and NaN propagates. A neighbourhood without points gives 0 and the winner -1.
    Winners have the type of `neighbors`. `needs` may name only "values" or "winners".
    """
    operation = find("points.flex_pool")
    mask = 0 if needs is None else operation.encode_needs(needs)
    outputs = None if out is None else operation.encode_outputs(out)
    return run(operation.address, None, mask, deferred, outputs, features, neighbors)


def flex_pool_backward(
    winners: Array,
    grad: Array,
    n: int | None = None,
    *,
    deterministic: bool = False,
    out: Array | None = None,
    deferred: bool = False,
) -> Array:
    """The gradient of `flex_pool`'s features, [B, D, n]: each element of `grad` goes to its winner.

    `n` is the number of points in a cloud, by default that of the neighbourhoods. The results are in the
    framework of `winners`. On a GPU the last bits of the sums vary from run to run, unless `deterministic`.
    """
    operation, outputs = find("points.flex_pool_backward"), None if out is None else (out,)
    options = operation.encode_options((n, deterministic))
    if options[0] == -1:  # which the library would take for the default
        raise SorusValueError(f"{operation.name}: n: expected the points of a cloud, found -1")
    return run(operation.address, options, 0, deferred, outputs, winners, grad)[0]
