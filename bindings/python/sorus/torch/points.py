"""The functions of `sorus.points`, with gradients."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .. import points as plain
from ._operator import Context, Gradients, alike, as_mask, define, fake_gradients, fitted, names_in

__all__ = ["flex_conv", "flex_deconv", "flex_pool", "knn"]

_LAYER = "Tensor features, Tensor positions, Tensor neighbors, Tensor theta, Tensor bias"
_GRADIENTS = ("features", "positions", "theta", "bias")


def _define_flex(
    name: str,
    kernel: Callable[..., Tensor],
    fake: Callable[..., Tensor],
    plain_backward: Callable[..., plain.Gradients],
) -> Any:
    def backward_kernel(*arguments: Any) -> Gradients:
        *inputs, needs = arguments
        found = plain_backward(
            *inputs,
            deterministic=torch.are_deterministic_algorithms_enabled(),
            needs=names_in(needs, _GRADIENTS),
            deferred=inputs[0].is_cuda,
        )
        return found.features, found.positions, found.theta, found.bias

    def backward_fake(*arguments: Any) -> Gradients:
        features, positions, _neighbors, theta, bias, _grad, needs = arguments
        return fake_gradients(needs, features, positions, theta, bias)

    schema = f"{name}_backward({_LAYER}, Tensor grad, int needs) -> (Tensor, Tensor, Tensor, Tensor)"
    backward_operator = define(schema, backward_kernel, backward_fake)

    def save(context: Context, out: Tensor, *inputs: Tensor) -> None:
        context.save_for_backward(*inputs)

    def backward(context: Context, grad: Tensor) -> Gradients:
        needs = as_mask(context.needs_input_grad[:2] + context.needs_input_grad[3:])
        features, positions, theta, bias = backward_operator(*context.saved_tensors, grad, needs)
        return features, positions, None, theta, bias

    return define(f"{name}({_LAYER}) -> Tensor", kernel, fake, save, backward)


def _conv_kernel(*inputs: Tensor) -> Tensor:
    return plain.flex_conv(*inputs, deferred=inputs[0].is_cuda)


def _conv_fake(features: Tensor, positions: Tensor, neighbors: Tensor, theta: Tensor, bias: Tensor) -> Tensor:
    return features.new_empty((features.shape[0], theta.shape[-1], neighbors.shape[-1]))


def _deconv_kernel(*inputs: Tensor) -> Tensor:
    deterministic = torch.are_deterministic_algorithms_enabled()
    return plain.flex_deconv(*inputs, deterministic=deterministic, deferred=inputs[0].is_cuda)


def _deconv_fake(features: Tensor, positions: Tensor, _: Tensor, theta: Tensor, bias: Tensor) -> Tensor:
    return features.new_empty((features.shape[0], theta.shape[-1], features.shape[-1]))


_conv = _define_flex("flex_conv", _conv_kernel, _conv_fake, plain.flex_conv_backward)
_deconv = _define_flex("flex_deconv", _deconv_kernel, _deconv_fake, plain.flex_deconv_backward)


def flex_conv(features: Tensor, positions: Tensor, neighbors: Tensor, theta: Tensor, bias: Tensor) -> Tensor:
    """`sorus.points.flex_conv`, with gradients for all but `neighbors`."""
    return _conv(features, *fitted(features, positions), neighbors, *fitted(features, theta, bias))


def flex_deconv(
    features: Tensor, positions: Tensor, neighbors: Tensor, theta: Tensor, bias: Tensor
) -> Tensor:
    """`sorus.points.flex_deconv`, with gradients for all but `neighbors`."""
    return _deconv(features, *fitted(features, positions), neighbors, *fitted(features, theta, bias))


def _unpool_kernel(winners: Tensor, grad: Tensor, n: int) -> Tensor:
    deterministic = torch.are_deterministic_algorithms_enabled()
    return plain.flex_pool_backward(winners, grad, n, deterministic=deterministic, deferred=grad.is_cuda)


def _unpool_fake(winners: Tensor, grad: Tensor, n: int) -> Tensor:
    return grad.new_empty((*grad.shape[:2], n))


def _pool_kernel(features: Tensor, neighbors: Tensor) -> tuple[Tensor, Tensor]:
    return plain.flex_pool(features, neighbors, deferred=features.is_cuda)


def _pool_fake(features: Tensor, neighbors: Tensor) -> tuple[Tensor, Tensor]:
    shape = (*features.shape[:2], neighbors.shape[-1])
    return features.new_empty(shape), neighbors.new_empty(shape)


def _pool_save(context: Context, result: tuple[Tensor, Tensor], features: Tensor, neighbors: Tensor) -> None:
    context.n = features.shape[-1]
    context.save_for_backward(result[1])


def _pool_backward(context: Context, grad: Tensor, _: None) -> Gradients:
    return (_unpool(*context.saved_tensors, grad, context.n),)


_unpool = define(
    "flex_pool_backward(Tensor winners, Tensor grad, SymInt n) -> Tensor", _unpool_kernel, _unpool_fake
)
_pool = define(
    "flex_pool(Tensor features, Tensor neighbors) -> (Tensor, Tensor)",
    _pool_kernel,
    _pool_fake,
    _pool_save,
    _pool_backward,
)


def flex_pool(features: Tensor, neighbors: Tensor) -> tuple[Tensor, Tensor]:
    """`sorus.points.flex_pool`: the values, whose gradients go to the winners, and the winners."""
    values, winners = _pool(features, neighbors)
    return values, winners


def _knn_kernel(
    positions: Tensor, queries: Tensor | None, lengths: Tensor | None, k: int
) -> tuple[Tensor, Tensor]:
    return plain.knn(positions, k, queries=queries, lengths=lengths, deferred=positions.is_cuda)[::-1]


def _knn_fake(
    positions: Tensor, queries: Tensor | None, lengths: Tensor | None, k: int
) -> tuple[Tensor, Tensor]:
    shape = (positions.shape[0], k, (positions if queries is None else queries).shape[-1])
    real = torch.promote_types(positions.dtype, torch.float32)
    return positions.new_empty(shape, dtype=real), positions.new_empty(shape, dtype=torch.int32)


def _knn_save(
    context: Context, result: tuple[Tensor, Tensor], positions: Tensor, queries: Tensor | None, *_: object
) -> None:
    context.save_for_backward(positions, queries, result[1])


def _knn_backward(context: Context, grad: Tensor, _: None) -> Gradients:
    positions, queries, neighbors = context.saved_tensors
    # A point in front stands for the missing neighbours, which are -1.
    padded = torch.nn.functional.pad(positions.to(grad.dtype), (1, 0))
    places = (neighbors.long() + 1).flatten(1)[:, None].expand(-1, positions.shape[1], -1)
    found = padded.gather(2, places).unflatten(2, neighbors.shape[1:])
    offsets = found - (positions if queries is None else queries)[:, :, None]
    is_missing = neighbors[:, None] < 0
    pulls = 2 * offsets.masked_fill(is_missing, 0) * grad[:, None].masked_fill(is_missing, 0)
    of_points = torch.zeros_like(padded).scatter_add(2, places, pulls.flatten(2))[:, :, 1:]
    of_queries = -pulls.sum(2)
    return (of_points + of_queries,) if queries is None else (of_points, of_queries)


_knn = define(
    "knn(Tensor positions, Tensor? queries, Tensor? lengths, SymInt k) -> (Tensor, Tensor)",
    _knn_kernel,
    _knn_fake,
    _knn_save,
    _knn_backward,
)


def knn(
    positions: Tensor, k: int, *, queries: Tensor | None = None, lengths: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """`sorus.points.knn`. The squared distances have gradients for `positions` and `queries`."""
    if queries is not None:
        positions, queries = alike(positions, queries)
    distances, neighbors = _knn(positions, queries, lengths, k)
    return neighbors, distances
