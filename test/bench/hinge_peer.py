"""Hinge forests in plain PyTorch. Run as it is, this is the reference; compiled, it is the peer.

Spatial axes and leaf axes each come out flattened into one.
"""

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


def backward(
    is_tree: bool, x: Tensor, thresholds: Tensor, ordinals: Tensor, weights: Tensor, grad: Tensor
) -> tuple[Tensor, ...]:
    trees, leaves = weights.shape[:2]
    table = weights.view(trees * leaves, -1)
    leaf, decider, margin = walk(is_tree, x, thresholds, ordinals, leaves)
    upstream = grad.view(*leaf.shape, -1)
    pull = margin.sign() * (upstream * table[leaf]).sum(-1)
    spread = (margin.abs().unsqueeze(-1) * upstream).view(-1, table.shape[1])
    return (
        x.new_zeros(*x.shape[:2], leaf.shape[2]).scatter_add(1, ordinals.view(-1)[decider], pull),
        x.new_zeros(thresholds.numel()).index_add(0, decider.view(-1), -pull.view(-1)),
        torch.zeros_like(table).index_add(0, leaf.view(-1), spread),
    )
