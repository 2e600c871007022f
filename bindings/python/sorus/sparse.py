"""Sparse tensors: the algebra of the coordinate form, conversions, and checks of compressed indices.

Every Coo that is returned is coalesced, and holds exactly its entries. So the call waits once for a GPU, to
learn their number, and raises a bad index at once even if it is `deferred`.
"""

from ._coo import Coo
from ._sparse import add, add_to, coalesce, from_csr, gather, multiply, to_csr, to_dense, validate
from ._sparse_converters import from_cupy, from_scipy, from_torch, to_cupy, to_scipy, to_torch

__all__ = [
    "Coo",
    "add",
    "add_to",
    "coalesce",
    "from_csr",
    "from_cupy",
    "from_scipy",
    "from_torch",
    "gather",
    "multiply",
    "to_csr",
    "to_cupy",
    "to_dense",
    "to_scipy",
    "to_torch",
    "validate",
]
