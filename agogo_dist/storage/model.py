"""Encodes and reads model files, which hold the game, the architecture and the weights."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from agogo_dist.config.network import NetConfig
from agogo_dist.games.game import Game
from agogo_dist.networks.factory import Architecture, Weights
from agogo_dist.storage import metadata, tensor_file
from agogo_dist.utils.user_code import UserCode


@dataclass(frozen=True)
class Model:
    game: Game
    architecture: Architecture
    weights: Weights
    number: int = 0
    """0 for the untrained model, and one more at each promotion."""
    steps: int = 0

    def encode(self) -> bytes:
        code = self.architecture.code
        fields = {
            **metadata.get_game_metadata(self.game),
            "net": asdict(self.architecture.config),
            "net_code": code and code.identity,
            "number": self.number,
            "steps": self.steps,
        }
        return tensor_file.encode_tensors(tensor_file.MODEL, fields, self.weights)


def read_model(path: Path, code: Sequence[UserCode] = ()) -> Model:
    fields, weights = metadata.read_metadata(path)
    game = metadata.create_stored_game(fields, code, path)
    net_code = metadata.find_user_code(fields["net_code"], code, path)
    architecture = Architecture(game.encoding, NetConfig(**fields["net"]), net_code)
    return Model(game, architecture, weights, fields["number"], fields["steps"])
