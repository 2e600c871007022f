"""Flex convolution, deconvolution and pooling as modules (Groh et al., arXiv 1803.07289)."""

import torch
from torch import Tensor, nn

from ._checks import checked_count, require_channels
from .points import flex_conv, flex_deconv, flex_pool


class _Flex(nn.Module):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        dimensions: int = 3,
        *,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.in_channels = checked_count(self, "in_channels", in_channels)
        self.out_channels = checked_count(self, "out_channels", out_channels)
        self.dimensions = checked_count(self, "dimensions", dimensions)
        matrix = (self.in_channels, self.out_channels)
        self.theta = nn.Parameter(torch.empty(self.dimensions, *matrix, device=device, dtype=dtype))
        self.bias = nn.Parameter(torch.empty(matrix, device=device, dtype=dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws both parameters as `nn.Linear` would, for the terms that one neighbour adds to an output."""
        bound = (self.in_channels * (self.dimensions + 1)) ** -0.5
        nn.init.uniform_(self.theta, -bound, bound)
        nn.init.uniform_(self.bias, -bound, bound)

    def _layer(self, features: Tensor, positions: Tensor, neighbors: Tensor) -> tuple[Tensor, ...]:
        require_channels(self, "features", features, self.in_channels)
        require_channels(self, "positions", positions, self.dimensions)
        return features, positions, neighbors, self.theta, self.bias

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, dimensions={self.dimensions}"


class FlexConv(_Flex):
    """Sums each neighbourhood's features, with weights `bias + theta . offset` for each neighbour."""

    def forward(self, features: Tensor, positions: Tensor, neighbors: Tensor) -> Tensor:
        """[B, in_channels, N], [B, dimensions, N] and [B, K, Q] to [B, out_channels, Q]."""
        return flex_conv(*self._layer(features, positions, neighbors))


class FlexDeconv(_Flex):
    """Sends each centre's features to its neighbours, with the weights of `FlexConv`."""

    def forward(self, features: Tensor, positions: Tensor, neighbors: Tensor) -> Tensor:
        """[B, in_channels, N], [B, dimensions, N] and [B, K, Q] to [B, out_channels, N]."""
        return flex_deconv(*self._layer(features, positions, neighbors))


class FlexPool(nn.Module):
    """The largest value of each channel in each neighbourhood."""

    def forward(self, features: Tensor, neighbors: Tensor) -> Tensor:
        """[B, channels, N] and [B, K, Q] to [B, channels, Q]."""
        return flex_pool(features, neighbors)[0]
