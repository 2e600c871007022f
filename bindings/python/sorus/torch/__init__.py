"""Sorus for PyTorch 2.4 or later: differentiable functions under the names that `sorus` has, and modules.

They are PyTorch operators, so they work under autocast, torch.compile and CUDA graphs, and follow
`torch.use_deterministic_algorithms`. On a GPU they do not wait to learn of a bad index: the values that it
affects are NaN, and a later call or `sorus.synchronize` raises.
"""

from . import points, sparse
from ._flex_modules import FlexConv, FlexDeconv, FlexPool
from ._hinge import fern, tree
from ._hinge_modules import (
    RandomHingeFern,
    RandomHingeFernFusedLinear,
    RandomHingeForest,
    RandomHingeForestFusedLinear,
)
from ._sort import argsort, sort

__all__ = [
    "FlexConv",
    "FlexDeconv",
    "FlexPool",
    "RandomHingeFern",
    "RandomHingeFernFusedLinear",
    "RandomHingeForest",
    "RandomHingeForestFusedLinear",
    "argsort",
    "fern",
    "points",
    "sort",
    "sparse",
    "tree",
]
