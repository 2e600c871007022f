"""Hinge forests in plain PyTorch. Run as it is, this is the reference; compiled, it is the peer.

Spatial axes and leaf axes each come out flattened into one.
"""

from collections.abc import Callable

import torch
from torch import Tensor


def walk(is_tree: bool, x: Tensor, thresholds: Tensor, ordinals: Tensor, leaves: int) -> tuple[Tensor, ...]:
    """The leaf, the deciding node and its margin, each [batch, trees, positions]. Indices span the forest."""
    features = x.reshape(x.shape[0], x.shape[1], -1)
    trees, nodes = thresholds.shape
    tree = torch.arange(trees, device=x.device).view(1, trees, 1)
    root = tree * nodes
    step = torch.zeros(len(x), trees, features.shape[2], dtype=torch.int64, device=x.device)
    path = decider = step
    for level in range(leaves.bit_length() - 1):
        here = root + step
        margin = torch.gather(features, 1, ordinals.view(-1)[here]) - thresholds.view(-1)[here]
        if level == 0:
            least = margin
        else:
            is_less = margin.abs() < least.abs()
            least, decider = torch.where(is_less, margin, least), torch.where(is_less, step, decider)
        right = (margin > 0).to(torch.int64)
        path = path + (right << level)
        step = 2 * step + 1 + right if is_tree else step + 1
    return tree * leaves + path, root + decider, least


def forward(
    is_tree: bool, x: Tensor, thresholds: Tensor, ordinals: Tensor, weights: Tensor
) -> tuple[Tensor, ...]:
    trees, leaves = weights.shape[:2]
    leaf, _, margin = walk(is_tree, x, thresholds, ordinals, leaves)
    return (margin.abs().unsqueeze(-1) * weights.view(trees * leaves, -1)[leaf],)


def terms(
    is_tree: bool, x: Tensor, thresholds: Tensor, ordinals: Tensor, weights: Tensor, grad: Tensor
) -> tuple[Tensor, ...]:
    """Each walk's leaf and deciding node, and what it adds to that node's feature and to that leaf."""
    trees, leaves = weights.shape[:2]
    table = weights.view(trees * leaves, -1)
    leaf, decider, margin = walk(is_tree, x, thresholds, ordinals, leaves)
    upstream = grad.reshape(*leaf.shape, -1)
    pull = margin.sign() * (upstream * table[leaf]).sum(-1)
    return leaf, decider, pull, (margin.abs().unsqueeze(-1) * upstream).reshape(-1, table.shape[1])


def backward(
    is_tree: bool, x: Tensor, thresholds: Tensor, ordinals: Tensor, weights: Tensor, grad: Tensor
) -> tuple[Tensor, ...]:
    leaf, decider, pull, spread = terms(is_tree, x, thresholds, ordinals, weights, grad)
    return (
        x.new_zeros(*x.shape[:2], leaf.shape[2]).scatter_add(1, ordinals.view(-1)[decider], pull),
        x.new_zeros(thresholds.numel()).index_add(0, decider.view(-1), -pull.reshape(-1)),
        torch.zeros_like(weights).view(-1, spread.shape[1]).index_add(0, leaf.view(-1), spread),
    )


def fused_forward(
    is_tree: bool,
    x: Tensor,
    thresholds: Tensor,
    ordinals: Tensor,
    weights: Tensor,
    linear: Tensor,
    bias: Tensor,
) -> tuple[Tensor, ...]:
    (y,) = forward(is_tree, x, thresholds, ordinals, weights)
    return (torch.einsum("ot,btse->bose", linear, y) + bias.view(-1, 1, 1),)


def fused_backward(
    is_tree: bool,
    x: Tensor,
    thresholds: Tensor,
    ordinals: Tensor,
    weights: Tensor,
    grad: Tensor,
    linear: Tensor,
) -> tuple[Tensor, ...]:
    (y,) = forward(is_tree, x, thresholds, ordinals, weights)
    mixed = grad.view(len(y), -1, *y.shape[2:])
    inner = backward(is_tree, x, thresholds, ordinals, weights, torch.einsum("ot,bose->btse", linear, mixed))
    return *inner, torch.einsum("btse,bose->ot", y, mixed), mixed.sum((0, 2, 3))


def sparse_backward(
    terms_of: Callable[..., tuple[Tensor, ...]],
    is_tree: bool,
    x: Tensor,
    thresholds: Tensor,
    ordinals: Tensor,
    weights: Tensor,
    grad: Tensor,
) -> tuple[Tensor, ...]:
    """With one flat sparse axis. `terms_of` is `terms`, which alone can be compiled."""
    leaf, decider, pull, spread = terms_of(is_tree, x, thresholds, ordinals, weights, grad)
    positions = leaf.shape[2]
    first_channel = x.shape[1] * torch.arange(len(x), device=x.device).view(-1, 1, 1)
    feature = (first_channel + ordinals.view(-1)[decider]) * positions + torch.arange(
        positions, device=x.device
    )

    def summed(cells: Tensor, values: Tensor, count: int) -> Tensor:
        shape = (count, *values.shape[1:])
        return torch.sparse_coo_tensor(cells.view(1, -1), values, shape, check_invariants=False).coalesce()

    return (
        summed(feature, pull.view(-1), x.numel()),
        summed(decider, -pull.view(-1), thresholds.numel()),
        summed(leaf, spread, weights.shape[0] * weights.shape[1]),
    )
