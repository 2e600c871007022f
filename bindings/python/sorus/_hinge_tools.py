"""Looking into hinge trees and ferns, and setting them up."""

from collections.abc import Iterable, Mapping, Sequence

from ._dispatch import run
from ._framework import Array
from ._operations import Operation, find


class ForestTools:
    """The functions of `sorus.tree` and `sorus.fern` that need no weights."""

    def __init__(self, kind: str) -> None:
        self._kind = kind

    def _find(self, name: str) -> Operation:
        return find(f"{self._kind}.{name}")

    def _run(self, name: str, out: Array | None, deferred: bool, *inputs: Array) -> Array:
        return run(self._find(name).address, None, 0, deferred, (out,), *inputs)[0]

    def leaves(
        self,
        x: Array,
        thresholds: Array,
        ordinals: Array,
        *,
        out: Array | None = None,
        deferred: bool = False,
    ) -> Array:
        """The leaf that each walk reaches, as int64 [B, T, S...]. The root's turn is its lowest bit."""
        return self._run("leaves", out, deferred, x, thresholds, ordinals)

    def margins(
        self,
        x: Array,
        thresholds: Array,
        ordinals: Array,
        *,
        needs: Iterable[str] | None = None,
        out: Sequence[Array | None] | Mapping[str, Array] | None = None,
        deferred: bool = False,
    ) -> tuple[Array, Array]:
        """Each walk's nearest margin, signed and in the type of x, and the int64 channel that gave it.

        Both are [B, T, S...]. `needs` may name only "margins" or "channels"; the other is then None.
        """
        operation = self._find("margins")
        mask = 0 if needs is None else operation.encode_needs(needs)
        outputs = None if out is None else operation.encode_outputs(out)
        return run(operation.address, None, mask, deferred, outputs, x, thresholds, ordinals)

    def paths(
        self,
        x: Array,
        thresholds: Array,
        ordinals: Array,
        *,
        out: Array | None = None,
        deferred: bool = False,
    ) -> Array:
        """The channel that each walk tests at each level, root first, as int64 [B, T, S..., D]."""
        return self._run("paths", out, deferred, x, thresholds, ordinals)

    def leaf_counts(
        self,
        x: Array,
        thresholds: Array,
        ordinals: Array,
        *,
        out: Array | None = None,
        deferred: bool = False,
    ) -> Array:
        """How many walks reach each leaf, as int64 [T, 2**D]."""
        return self._run("leaf_counts", out, deferred, x, thresholds, ordinals)

    def check_thresholds(self, thresholds: Array, ordinals: Array, *, out: Array | None = None) -> Array:
        """A bool for each tree: whether every threshold lies in the range of values that can reach it.

        That range is left by the nodes above it that test the same channel. Ferns always pass.
        """
        return self._run("check_thresholds", out, False, thresholds, ordinals)

    def fix_thresholds(self, thresholds: Array, ordinals: Array) -> Array:
        """Moves, in place, each threshold that fails `check_thresholds` into its range.

        Returns a bool for each tree: whether it changed.
        """
        address = self._find("fix_thresholds").address
        return run(address, None, 0, False, (thresholds,), thresholds, ordinals)[1]

    def init_medians(self, x: Array, thresholds: Array, ordinals: Array) -> Array:
        """Sets `thresholds`, in place, so that each halves the samples of x that reach it, and returns them.

        A threshold lies midway between two distinct finite values. A node that sees no two keeps its own.
        """
        return self._run("init_medians", thresholds, False, x, thresholds, ordinals)

    def init_greedy(
        self, x: Array, thresholds: Array, ordinals: Array, labels: Array, *, seed: int = 0
    ) -> tuple[Array, Array]:
        """Grows a random forest that separates the classes in `labels`, which are integers [B, S...].

        Overwrites `thresholds` and `ordinals`, whose values are not read, and returns both. The same
        data and `seed` give the same forest on any device and with any number of threads.
        """
        operation = self._find("init_greedy")
        options = operation.encode_options((seed,))
        return run(
            operation.address, options, 0, False, (thresholds, ordinals), x, thresholds, ordinals, labels
        )
