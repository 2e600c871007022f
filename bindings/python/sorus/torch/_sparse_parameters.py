"""Tells DistributedDataParallel which parameters have sparse gradients."""

from collections.abc import Iterator, Mapping

from torch import nn


class SparseParameters(nn.EmbeddingBag):
    """Lists some parameters of its parent module, which goes on holding them under their own names.

    DistributedDataParallel asks each module for its own parameters, and expects sparse gradients only for
    those of an embedding. So the parent leaves these out of that answer, and this module gives them.
    """

    def __init__(self, parameters: Mapping[str, nn.Parameter], names: tuple[str, ...]) -> None:
        nn.Module.__init__(self)
        self.sparse = True
        self.names = names
        # The parent's own dictionary, so that a parameter that is replaced there is replaced here.
        self._of_parent = parameters

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, nn.Parameter]]:
        for name, parameter in self._of_parent.items():
            if name in self.names:
                yield f"{prefix}.{name}" if prefix else name, parameter

    def reset_parameters(self) -> None:
        """Does nothing: that is the parent's to do."""

    def extra_repr(self) -> str:
        return ", ".join(self.names)
