"""Sorts of every type along any of three axes, beside torch.sort."""

import torch

from cases.case import REALS, Case, Draw

ELEMENTS = 3.3e7
TYPES = (*REALS, torch.int64, torch.int32, torch.int16, torch.uint8)


def sort(draw: Draw, operation: str) -> Case:
    count = draw.work(ELEMENTS)
    length = draw.size(2, count)
    inner = draw.choice((1, 1, draw.size(1, count / length)))
    x = draw.numbers(draw.choice(TYPES), max(1, count // length // inner), length, inner)
    if draw.sometimes("few values", 0.15):
        x = (x % 5).floor()
    elif draw.sometimes("sorted", 0.15):
        x = x.sort(1).values
    descending = draw.random() < 0.3
    return Case(
        operation,
        [draw.maybe_strided(x)],
        lambda x: torch.sort(x, dim=1, descending=descending, stable=True),
        {"axis": 1, "descending": descending},
    )


DRAWERS = {"sort": sort}
