"""The network's config. It is outside networks/, so that reading it does not import torch."""

from dataclasses import dataclass, field
from typing import Any, Literal

from agogo_dist.games.encoding import Encoding
from agogo_dist.utils.config_base import Config, bounded_field


@dataclass(frozen=True)
class NetConfig(Config):
    kind: Literal["resnet", "mlp", "custom"] = "resnet"
    blocks: int = bounded_field(3, ge=0, le=100)
    width: int = bounded_field(32, ge=1, le=4096)
    plain: bool = False
    # For kind=custom: MODULE.CLASS, and its keyword arguments
    target: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)

    def estimate_parameter_count(self, encoding: Encoding) -> int:
        """A custom network is estimated as the default ResNet."""
        if self.kind == "mlp":
            return self.width * (encoding.size + 2 * self.blocks * self.width + encoding.moves)
        return 9 * self.width * (encoding.shape[0] + 2 * self.blocks * self.width)

    def estimate_multiplications(self, encoding: Encoding) -> int:
        """For the forward pass of one position."""
        cells = 1 if self.kind == "mlp" else encoding.cells
        return self.estimate_parameter_count(encoding) * cells
