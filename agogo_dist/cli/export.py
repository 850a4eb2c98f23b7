"""`agogo export`: a model as an ONNX file with metadata on its game and moves."""

import json
from pathlib import Path

import numpy as np

from agogo_dist.games.openings import sample_openings
from agogo_dist.networks.export import export_onnx
from agogo_dist.storage.metadata import get_game_metadata
from agogo_dist.storage.model import Model
from agogo_dist.utils.files import write_atomic

CHECKED_POSITIONS = 64


def export_model(model: Model, out: Path) -> None:
    game, rng = model.game, np.random.default_rng(0)
    plies = rng.integers(game.max_moves, size=CHECKED_POSITIONS)
    observations = game.get_observations(sample_openings(game, plies, rng).states)
    metadata = {"game": json.dumps(get_game_metadata(game)["game"])}
    if game.name != "openspiel":  # there, a move's name depends on the position
        metadata["moves"] = json.dumps(game.get_all_move_names())
    network = model.architecture.build(model.weights)
    content, error = export_onnx(network, game.encoding, observations, metadata)
    write_atomic(out, content)
    shape = ", ".join(map(str, game.encoding.shape))
    print(f"Wrote {out}, for observations [batch, {shape}] and {game.encoding.moves} moves.")
    print(f"On {CHECKED_POSITIONS} positions, ONNX Runtime is within {error:.1g} of torch.")
