"""The problems that sparse.py times: each with its peers, its fewest bytes and a check of its result."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from sorus import sparse

Call = Callable[[], Any]

SIDE = 1_000_003
WIDTH = 64


@dataclass
class Setting:
    device: str
    divisor: int  # of the largest axis
    vary: Callable[[int], int]


@dataclass
class Problem:
    name: str
    traffic: int  # the fewest bytes that must be read and written
    ours: Call
    peers: dict[str, Call]
    is_right: Callable[[], bool]
    waiting: Call | None = None  # if `ours` is deferred


def coo(indices: torch.Tensor, shape: tuple[int, int]) -> torch.Tensor:
    """No sum or product of its values is zero."""
    values = 1 + torch.rand(indices.shape[1], *shape[len(indices) :], device=indices.device)
    return torch.sparse_coo_tensor(indices, values, shape, check_invariants=False)


def bytes_in(*tensors: torch.Tensor) -> int:
    return sum(each._indices().nbytes + each._values().nbytes for each in tensors)


def without_zeros(matrix: torch.Tensor) -> torch.Tensor:
    """On a GPU, PyTorch's product keeps a zero for each entry that has no match."""
    kept = matrix.values() != 0
    return torch.sparse_coo_tensor(matrix.indices()[:, kept], matrix.values()[kept], matrix.shape).coalesce()


def agrees(call: Call, expected: torch.Tensor) -> bool:
    found = call()
    has_cells = bool(torch.equal(found.indices, expected.indices()))
    return has_cells and bool(torch.allclose(found.values, expected.values().float(), rtol=1e-6, atol=1e-6))


def exact_problem(name: str, inputs: int, ours: Call, expected: torch.Tensor, **peers: Call) -> Problem:
    traffic = inputs + bytes_in(expected.float())
    return Problem(name, traffic, ours, peers, partial(agrees, ours, expected))


def matrices(nominal: int, setting: Setting) -> Iterator[Problem]:
    """A tenth of the raw entries repeat others, and the two operands share half of their cells."""
    sizes = (SIDE, nominal // setting.divisor) if nominal >= 10**6 else (SIDE // setting.divisor, nominal)
    (side, count), device = map(setting.vary, sizes), setting.device
    shape = (side, side)
    pool = torch.randint(side, (2, count + count // 2), device=device)
    raw = coo(pool[:, torch.randperm(count, device=device) % (count - count // 10)], shape)
    a, b = coo(pool[:, :count], shape).coalesce(), coo(pool[:, -count:], shape).coalesce()
    csr_a, csr_b = a.to_sparse_csr(), b.to_sparse_csr()
    coalescers: dict[str, Call] = {"torch": raw.coalesce}
    adders: dict[str, Call] = {"torch": lambda: (a + b).coalesce(), "torch csr": lambda: csr_a + csr_b}
    multipliers: dict[str, Call] = {"torch": lambda: (a * b).coalesce()}
    if device == "cpu":
        unsummed, x, y = (sparse.to_scipy(sparse.from_torch(each)) for each in (raw, a, b))
        x, y = x.tocsr(), y.tocsr()
        coalescers["scipy csr"] = unsummed.tocsr
        adders["scipy csr"] = lambda: x + y
        multipliers["scipy csr"] = lambda: x.multiply(y)

    ours = partial(sparse.coalesce, sparse.from_torch(raw))
    yield exact_problem(f"coalesce {nominal:,}", bytes_in(raw), ours, raw.double().coalesce(), **coalescers)
    for operation, peers in ((sparse.add, adders), (sparse.multiply, multipliers)):
        ours = partial(operation, sparse.from_torch(a), sparse.from_torch(b))
        name = f"{operation.__name__} {nominal:,}"
        yield exact_problem(name, bytes_in(a, b), ours, without_zeros(peers["torch"]()), **peers)


def update(name: str, table: torch.Tensor, rows: torch.Tensor, summed: torch.Tensor) -> Problem:
    ours, ids, values = sparse.from_torch(rows), rows._indices()[0], rows._values()

    def is_right() -> bool:
        expected = table.double().index_add_(0, summed.indices()[0], summed.values()).float()
        return bool(torch.allclose(sparse.add_to(table, ours, deferred=True), expected, rtol=1e-3, atol=1e-2))

    return Problem(
        name,
        bytes_in(rows) + 2 * len(summed.values()) * table[0].nbytes,
        partial(sparse.add_to, table, ours, deferred=True),
        {"torch": partial(table.add_, rows), "index_add": partial(table.index_add_, 0, ids, values)},
        is_right,
        waiting=partial(sparse.add_to, table, ours),
    )


def embeddings(nominal: int, setting: Setting) -> Iterator[Problem]:
    """Gradients of an embedding table. Under Zipf's law, one entry in 20 is for its first row."""
    (side, count), device = map(setting.vary, [nominal // setting.divisor] * 2), setting.device
    for law in ("uniform", "zipf"):
        share = torch.rand(1, count, device=device, dtype=torch.float64)
        rows = coo((side * share if law == "uniform" else side**share - 1).long(), (side, WIDTH))
        summed = rows.double().coalesce()
        label = f"{nominal:,} rows, {law}"
        ours = partial(sparse.coalesce, sparse.from_torch(rows))
        yield exact_problem(f"coalesce {label}", bytes_in(rows), ours, summed, torch=rows.coalesce)
        for state, entries in (("coalesced", summed.float()), ("raw", rows)):
            yield update(f"add_to {label}, {state}", torch.randn(side, WIDTH, device=device), entries, summed)


def validation(name: str, lengths: torch.Tensor, columns: int) -> Problem:
    pointers = torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
    plain = torch.arange(int(pointers[-1]), device=lengths.device)
    plain -= pointers[:-1].repeat_interleave(lengths)
    shape = (len(lengths), columns)
    waiting = partial(sparse.validate, pointers, plain, shape)

    def is_right() -> bool:
        waiting()
        spoiled, place = plain.clone(), int(pointers[len(lengths) // 2]) + 1
        spoiled[place] = 0
        try:
            sparse.validate(pointers, spoiled, shape)
        except IndexError as error:
            return f"plain[{place}]" in str(error)
        return False

    theirs = partial(torch._validate_compressed_sparse_indices, True, pointers, plain, *shape, len(plain))
    ours = partial(waiting, deferred=True)
    return Problem(name, pointers.nbytes + plain.nbytes, ours, {"torch": theirs}, is_right, waiting)


def row_pointers(nominal: int, setting: Setting) -> Iterator[Problem]:
    """Rows of 64 entries, or rows whose length is inversely proportional to their number."""
    ranks = torch.arange(1, setting.vary(nominal // setting.divisor) + 1, device=setting.device)
    columns = 4 * len(ranks)
    yield validation(f"validate {nominal:,} even rows", torch.full_like(ranks, 64), columns)
    yield validation(f"validate {nominal:,} power-law rows", columns // ranks, columns)
