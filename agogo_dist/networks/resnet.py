"""A ResNet with global pooling in every second block (Wu, 2019)."""

import torch
from torch import Tensor, nn

from agogo_dist.config.network import NetConfig
from agogo_dist.games.encoding import Encoding
from agogo_dist.networks.base import Network
from agogo_dist.networks.layers import GlobalPool, ResidualBlock, create_conv_layer, split_output
from agogo_dist.utils.errors import AgogoError


class CellHeads(nn.Module):
    """For games with one move per cell. No weight depends on the board size."""

    def __init__(self, encoding: Encoding, width: int) -> None:
        super().__init__()
        self.other_moves = encoding.moves - encoding.cells
        self.cells = nn.Conv2d(width, 1 + encoding.ownership, 1)
        self.pool = GlobalPool(with_maxima=True)
        self.summary = nn.Linear(2 * width, 2 * width)
        self.output = nn.Linear(2 * width, self.other_moves + 1 + bool(encoding.clear_lead))
        self.int8_layers: list[nn.Module] = [self.cells]

    def forward(self, x: Tensor) -> Tensor:
        output = self.output(self.summary(self.pool(x)).relu())
        logits, ownership = (part.flatten(1) for part in self.cells(x).tensor_split([1], 1))
        other_logits_and_value, score = output.tensor_split([self.other_moves + 1], 1)
        return torch.cat([logits, other_logits_and_value, ownership, score], 1)


class FlatHeads(nn.Module):
    """For games with any other move layout."""

    def __init__(self, encoding: Encoding, width: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(width, 8, 1)
        self.summary = nn.Linear(8 * encoding.cells, 4 * width)
        self.output = nn.Linear(4 * width, encoding.moves + 1 + encoding.extras)
        self.int8_layers: list[nn.Module] = [self.narrow, self.summary]

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.summary(self.narrow(x).relu().flatten(1)).relu())


class ResNet(Network):
    is_capturable = is_convolutional = is_quantizable = True

    def __init__(self, encoding: Encoding, config: NetConfig) -> None:
        super().__init__()
        if len(encoding.shape) != 3:
            raise AgogoError("net=resnet needs planes, and this game gives a vector: use net=mlp")
        self.move_count, width = encoding.moves, config.width
        self.stem = create_conv_layer(encoding.shape[0], width)
        blocks = (ResidualBlock(create_conv_layer, width, i % 2 == 1) for i in range(config.blocks))
        self.tower = nn.Sequential(*blocks)
        self.heads = (CellHeads if encoding.moves_are_cells else FlatHeads)(encoding, width)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return split_output(self.heads(self.tower(self.stem(observations))), self.move_count)

    def get_boundary_layers(self) -> tuple[nn.Module, nn.Module]:
        return self.stem, self.heads.output

    def get_int8_heads(self) -> list[nn.Module]:
        return self.heads.int8_layers
