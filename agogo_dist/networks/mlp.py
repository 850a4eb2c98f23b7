"""A multilayer perceptron: residual blocks, or with `config.plain` two tanh layers."""

from torch import Tensor, nn

from agogo_dist.config.network import NetConfig
from agogo_dist.games.encoding import Encoding
from agogo_dist.networks.base import Network
from agogo_dist.networks.layers import ResidualBlock, create_dense_layer, split_output


class MLP(Network):
    is_capturable = is_quantizable = True

    def __init__(self, encoding: Encoding, config: NetConfig) -> None:
        super().__init__()
        self.move_count, width = encoding.moves, config.width
        if config.plain:
            self.stem: nn.Module = nn.Sequential(nn.Linear(encoding.size, width), nn.Tanh())
            self.tower = nn.Sequential(nn.Linear(width, width), nn.Tanh())
        else:
            self.stem = create_dense_layer(encoding.size, width)
            blocks = (ResidualBlock(create_dense_layer, width) for _ in range(config.blocks))
            self.tower = nn.Sequential(*blocks)
        self.output = nn.Linear(width, encoding.moves + 1 + encoding.extras)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = self.tower(self.stem(observations.flatten(1)))
        return split_output(self.output(features), self.move_count)

    def get_boundary_layers(self) -> tuple[nn.Module, nn.Module]:
        return self.stem, self.output

    def get_int8_heads(self) -> list[nn.Module]:
        return [self.output]
