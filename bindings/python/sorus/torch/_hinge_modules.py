"""Hinge forests as modules, with the interface and checkpoints of HingeTreeForTorch."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from .. import _hinge as plain
from .._errors import SorusValueError
from ._checks import checked_count, require_channels
from ._hinge import PLAIN_FORESTS, Forest, Reduce, checked_reduce
from ._sparse_parameters import SparseParameters

InitType = Literal["random", "sequential"]

_MOST_DEPTH = 30
_THRESHOLD_BOUND = 3.0


class _Forest(nn.Module):
    """The trees or ferns of a module, and all that does not depend on how their outputs are mixed."""

    _kind: ClassVar[str]

    def __init__(
        self,
        in_channels: int,
        trees: int,
        depth: int,
        extra_outputs: int | Iterable[int] | None,
        init_type: InitType,
        sparse: bool,
        leaf_std: float,
        device: torch.device | str | None,
        dtype: torch.dtype | None,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        if init_type not in ("random", "sequential"):
            raise SorusValueError(
                f"{name}: init_type: expected 'random' or 'sequential', found {init_type!r}"
            )
        if not 0 <= leaf_std < torch.inf:
            raise SorusValueError(f"{name}: leaf_std: expected 0 or more, and finite, found {leaf_std!r}")
        self.in_channels = checked_count(self, "in_channels", in_channels)
        self.number_of_trees = trees
        self.depth = checked_count(self, "depth", depth, _MOST_DEPTH)
        self.extra_outputs = extra_outputs
        self.init_type = init_type
        self.leaf_std = leaf_std

        if not isinstance(extra_outputs, Iterable):
            extra_outputs = () if extra_outputs is None else (extra_outputs,)
        leaf = [checked_count(self, "extra_outputs", length) for length in extra_outputs]
        nodes = (trees, 2**self.depth - 1 if self._kind == "tree" else self.depth)
        self.weights = nn.Parameter(torch.empty(trees, 2**self.depth, *leaf, device=device, dtype=dtype))
        self.thresholds = nn.Parameter(torch.empty(nodes, device=device, dtype=dtype))
        self.ordinals = nn.Parameter(
            torch.empty(nodes, device=device, dtype=torch.int64), requires_grad=False
        )
        self.sparse_parameters = (
            SparseParameters(self._parameters, ("weights", "thresholds")) if sparse else None
        )

    @property
    def _plain(self) -> plain.Forest:
        return PLAIN_FORESTS[self._kind]

    @property
    def sparse(self) -> bool:
        """Whether the gradients of `weights` and `thresholds` are sparse."""
        return self.sparse_parameters is not None

    def reset_parameters(self) -> None:
        """Draws a new forest: consistent thresholds from -3 to 3, and normal leaves."""
        if self.thresholds.is_meta:
            return
        with torch.no_grad():
            self.thresholds.uniform_(-_THRESHOLD_BOUND, _THRESHOLD_BOUND)
            if self.init_type == "random":
                self.ordinals.random_(self.in_channels)
            else:
                places = torch.arange(self.ordinals.numel(), device=self.ordinals.device)
                self.ordinals.copy_(places.view_as(self.ordinals) % self.in_channels)
            self.weights.normal_(std=self.leaf_std)
        self.fix_thresholds()

    def _routing(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        require_channels(self, "x", x, self.in_channels)
        return x, self.thresholds, self.ordinals

    def leafmap(self, x: Tensor) -> Tensor:
        """The leaf that each walk reaches, as int64 [B, T, S...]."""
        return self._plain.leaves(*self._routing(x))

    def marginmap(self, x: Tensor) -> list[Tensor]:
        """Each walk's nearest margin, with its sign, and the channel that gave it. Both are [B, T, S...]."""
        return list(self._plain.margins(*self._routing(x)))

    def pathmap(self, x: Tensor) -> Tensor:
        """The channel that each walk tests at each level, root first, as int64 [B, T, S..., D]."""
        return self._plain.paths(*self._routing(x))

    def reachability(self, x: Tensor) -> Tensor:
        """How many walks reach each leaf, as int64 [T, 2**D]."""
        return self._plain.leaf_counts(*self._routing(x))

    def check_thresholds(self) -> list[bool]:
        """For each tree, whether every threshold lies in the range of values that can reach it."""
        return list(self._plain.check_thresholds(self.thresholds, self.ordinals).tolist())

    def fix_thresholds(self) -> list[bool]:
        """Moves each threshold that fails `check_thresholds` into its range, and says which trees changed."""
        with torch.no_grad():
            return list(self._plain.fix_thresholds(self.thresholds, self.ordinals).tolist())

    def init_medians(self, x: Tensor) -> bool:
        """Sets each threshold so that it halves the samples of x that reach it. Returns True, or raises."""
        with torch.no_grad():
            self._plain.init_medians(*self._routing(x))
        return True

    def init_greedy(self, x: Tensor, y: Tensor, *, seed: int | None = None) -> bool:
        """Sets thresholds and ordinals that separate the classes y [B, S...]. Returns True, or raises.

        By default the seed is drawn from PyTorch's generator.
        """
        if seed is None:
            seed = int(torch.randint(2**62, (), device="cpu"))
        with torch.no_grad():
            self._plain.init_greedy(*self._routing(x), y, seed=seed)
        return True

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, nn.Parameter]]:
        """As in any module, but without `recurse` it leaves to `sparse_parameters` those that it lists."""
        left = () if recurse or self.sparse_parameters is None else self.sparse_parameters.names
        for name, parameter in super().named_parameters(prefix, recurse, remove_duplicate):
            if name.rpartition(".")[2] not in left:
                yield name, parameter

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        # Older checkpoints hold their ordinals as reals.
        key = prefix + "ordinals"
        if isinstance(given := state.get(key), Tensor):
            state[key] = whole = given.detach().long()
            is_bad = (whole != given) | (whole < 0) | (whole >= self.in_channels)
            if not given.is_meta and is_bad.any():
                errors = rest[-1]
                expected = f"whole numbers from 0 to {self.in_channels - 1}"
                errors.append(f"{key}: expected {expected}, found {given[is_bad][0].item()}")
                return
        super()._load_from_state_dict(state, prefix, *rest)

    def extra_repr(self) -> str:
        names = ("in_channels", "number_of_trees", "depth", "extra_outputs")
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


class _Plain(_Forest):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        depth: int,
        extra_outputs: int | Iterable[int] | None = None,
        init_type: InitType = "random",
        *,
        reduce: Reduce = None,
        sparse: bool = False,
        leaf_std: float = 0.01,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        trees = checked_count(self, "out_channels", out_channels)
        checked_reduce(type(self).__name__, reduce)
        super().__init__(in_channels, trees, depth, extra_outputs, init_type, sparse, leaf_std, device, dtype)
        self.out_channels = trees
        self.reduce = reduce
        self.reset_parameters()

    def forward(self, x: Tensor) -> Tensor:
        """[B, in_channels, S...] to [B, out_channels, S..., E...], or to [B, S..., E...] with `reduce`."""
        model = *self._routing(x), self.weights
        return Forest(self._kind).forward(*model, reduce=self.reduce, sparse=self.sparse)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, reduce={self.reduce!r}"


class _FusedLinear(_Forest):
    def __init__(
        self,
        in_channels: int,
        number_of_trees: int,
        out_channels: int,
        depth: int,
        extra_outputs: int | Iterable[int] | None = None,
        init_type: InitType = "random",
        bias: bool = True,
        *,
        sparse: bool = False,
        leaf_std: float = 0.01,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        trees = checked_count(self, "number_of_trees", number_of_trees)
        outputs = checked_count(self, "out_channels", out_channels)
        super().__init__(in_channels, trees, depth, extra_outputs, init_type, sparse, leaf_std, device, dtype)
        self.out_channels = outputs
        self._has_bias = bool(bias)
        self.linear_weights = nn.Parameter(self.weights.new_empty(outputs, trees))
        self.linear_bias = nn.Parameter(self.weights.new_empty(outputs), requires_grad=self._has_bias)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws a new forest, and a linear layer as `nn.Linear` does."""
        super().reset_parameters()
        bound = self.number_of_trees**-0.5
        nn.init.uniform_(self.linear_weights, -bound, bound)
        if self._has_bias:
            nn.init.uniform_(self.linear_bias, -bound, bound)
        else:
            nn.init.zeros_(self.linear_bias)

    def forward(self, x: Tensor) -> Tensor:
        """[B, in_channels, S...] to [B, out_channels, S..., E...]."""
        return Forest(self._kind).forward(
            *self._routing(x),
            self.weights,
            linear=self.linear_weights,
            bias=self.linear_bias,
            sparse=self.sparse,
        )

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, out_channels={self.out_channels}, bias={self._has_bias}"


class RandomHingeForest(_Plain):
    """`out_channels` hinge trees (Lay et al., arXiv 1802.03882), whose leaves have the shape `extra_outputs`.

    init_type  each node tests a "random" channel, or the "sequential" next one
    reduce     "sum" or "mean" over the trees, whose own outputs then never reach memory
    sparse     gives `weights` and `thresholds` sparse gradients; the backward pass then waits once
    leaf_std   the standard deviation with which the leaves start
    """

    _kind = "tree"


class RandomHingeFern(_Plain):
    """Like `RandomHingeForest`, with ferns: all the nodes of a level share one test."""

    _kind = "fern"


class RandomHingeForestFusedLinear(_FusedLinear):
    """A `RandomHingeForest` and a linear layer that mixes its trees into `out_channels`, in one kernel.

    Without `bias`, `linear_bias` is a frozen zero. The layer's gradients are dense even with `sparse`.
    """

    _kind = "tree"


class RandomHingeFernFusedLinear(_FusedLinear):
    """Like `RandomHingeForestFusedLinear`, with ferns."""

    _kind = "fern"
