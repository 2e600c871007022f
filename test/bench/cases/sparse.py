"""Sparse tensors, even and skewed, beside torch.sparse."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from cases.case import REALS, Case, Draw

ELEMENTS, DENSE_ELEMENTS = 2e7, 1e8
TYPES = (*REALS, torch.int64, torch.complex64)


@dataclass
class Family:
    """What the operands of one call share."""

    draw: Draw
    entries: int
    sparse: tuple[int, ...]
    dense: tuple[int, ...]
    dtype: Any
    index_type: Any
    is_skewed: bool

    @classmethod
    def drawn(cls, draw: Draw, *, is_matrix: bool = False, fits_dense: bool = False) -> "Family":
        elements = draw.work(ELEMENTS)
        dense = () if is_matrix or draw.random() < 0.6 else (draw.size(2, min(300, elements)),)
        entries = elements // math.prod(dense)
        cells = entries * draw.size(1, 1e6) / 4
        if fits_dense:
            cells = min(cells, 100 * entries, DENSE_ELEMENTS * draw.largest / math.prod(dense))
        axes = 2 if is_matrix else draw.randint(1, 3)
        side = min(cells ** (1 / axes), 1e9)
        sparse = tuple(max(2, round(side * draw.uniform(0.7, 1.4))) for _ in range(axes))
        return cls(
            draw, entries, sparse, dense, draw.choice(TYPES), draw.index_type(), draw.sometimes("skewed")
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.sparse + self.dense

    def indices(self) -> Tensor:
        shares = torch.rand(len(self.sparse), self.entries, dtype=torch.float64, device=self.draw.device)
        extents = shares.new_tensor(self.sparse).view(-1, 1)
        return (extents**shares - 1 if self.is_skewed else extents * shares).to(self.index_type)

    def operand(self, coalesced: bool) -> list[Tensor]:
        indices = self.indices()
        if coalesced:
            marks = torch.ones(self.entries, device=indices.device)
            indices = torch.sparse_coo_tensor(indices, marks, self.sparse).coalesce().indices()
        return [indices.to(self.index_type), self.draw.numbers(self.dtype, indices.shape[1], *self.dense)]

    def tensor(self, indices: Tensor, values: Tensor, coalesced: bool) -> Tensor:
        return torch.sparse_coo_tensor(indices, values, self.shape, is_coalesced=coalesced)

    def cells(self, indices: Tensor) -> Tensor:
        cells = indices[0].long()
        for along, extent in zip(indices[1:], self.sparse[1:], strict=True):
            cells = cells * extent + along
        return cells


def parts(tensor: Tensor) -> Sequence[Tensor]:
    tensor = tensor.coalesce()
    return tensor.indices(), tensor.values()


def unary(draw: Draw, operation: str) -> Case:
    name = operation.removeprefix("sparse.")
    family = Family.drawn(draw, is_matrix=name == "to_csr", fits_dense=name == "to_dense")
    coalesced = name != "coalesce" and draw.random() < 0.5

    def peer(indices: Tensor, values: Tensor) -> Sequence[Tensor]:
        tensor = family.tensor(indices, values, coalesced)
        if name == "to_csr":
            tensor = tensor.to_sparse_csr()
            return tensor.crow_indices(), tensor.col_indices(), tensor.values()
        return [tensor.to_dense()] if name == "to_dense" else parts(tensor)

    return Case(operation, family.operand(coalesced), peer, {"shape": family.shape, "coalesced": coalesced})


def binary(draw: Draw, operation: str) -> Case:
    family = Family.drawn(draw)
    coalesced = draw.random() < 0.7
    combine = torch.add if operation == "sparse.add" else torch.mul

    def peer(*inputs: Tensor) -> Sequence[Tensor]:
        a, b = (family.tensor(inputs[at], inputs[at + 1], coalesced).coalesce() for at in (0, 2))
        return parts(combine(a, b))

    options = {
        "a_shape": family.shape,
        "a_coalesced": coalesced,
        "b_shape": family.shape,
        "b_coalesced": coalesced,
    }
    inputs = family.operand(coalesced) + family.operand(coalesced)

    def matched(indices: Tensor, values: Tensor) -> Sequence[Tensor]:
        """On a GPU, PyTorch's product keeps a zero for each entry that has no match."""
        in_a, in_b = (torch.isin(family.cells(indices), family.cells(inputs[at])) for at in (0, 2))
        return indices[:, in_a & in_b], values[in_a & in_b]

    case = Case(operation, inputs, peer, options)
    return case if combine is torch.add else replace(case, expected=matched)


def add_to(draw: Draw, operation: str) -> Case:
    family = Family.drawn(draw, fits_dense=True)
    coalesced = draw.random() < 0.5

    def peer(dense: Tensor, indices: Tensor, values: Tensor) -> Sequence[Tensor]:
        return [dense.view(-1, *family.dense).index_add_(0, family.cells(indices), values)]

    inputs = [draw.numbers(family.dtype, *family.shape), *family.operand(coalesced)]
    return Case(operation, inputs, peer, {"shape": family.shape, "coalesced": coalesced}, in_place=True)


def gather(draw: Draw, operation: str) -> Case:
    family = Family.drawn(draw, fits_dense=True)
    source = draw.maybe_strided(draw.numbers(family.dtype, *family.shape))
    return Case(operation, [source, family.indices()], lambda source, indices: [source[tuple(indices)]])


def gather_coo(draw: Draw, operation: str) -> Case:
    family = Family.drawn(draw)

    def peer(source_indices: Tensor, values: Tensor, indices: Tensor) -> Sequence[Tensor]:
        held, wanted = family.cells(source_indices), family.cells(indices)
        places = torch.searchsorted(held, wanted).clamp_(max=len(held) - 1)
        return [values[places] * (held[places] == wanted).view(-1, *(1 for _ in family.dense))]

    inputs = [*family.operand(coalesced=True), family.indices()]
    return Case(operation, inputs, peer, {"shape": family.shape, "coalesced": True})


def compressed(draw: Draw, operation: str) -> Case:
    family = Family.drawn(draw, is_matrix=True)
    (rows, columns), values = family.operand(coalesced=True)
    starts = torch.searchsorted(rows, torch.arange(family.shape[0] + 1, device=draw.device)).to(rows.dtype)
    options = {"shape": family.shape}
    if operation == "sparse.from_csr":
        return Case(
            operation,
            [starts, columns, values],
            lambda *inputs: parts(torch.sparse_csr_tensor(*inputs, family.shape).to_sparse_coo()),
            options,
        )

    def peer(*inputs: Tensor) -> Sequence[Tensor]:
        torch.sparse_csr_tensor(*inputs, values, family.shape, check_invariants=True)
        return ()

    return Case(operation, [starts, columns], peer, options)


DRAWERS = {
    f"sparse.{name}": drawer
    for drawer, names in {
        unary: ("coalesce", "to_dense", "to_csr"),
        binary: ("add", "multiply"),
        add_to: ("add_to",),
        gather: ("gather",),
        gather_coo: ("gather_coo",),
        compressed: ("from_csr", "validate"),
    }.items()
    for name in names
}
