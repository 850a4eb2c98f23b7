"""Reads the metadata of model files, and rebuilds the game that it names, without torch."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from agogo_dist.games.game import Game
from agogo_dist.games.registry import create_game
from agogo_dist.storage.layout import BEST, get_model_path, list_model_numbers
from agogo_dist.storage.tensor_file import MODEL, CorruptFileError, is_intact, read_tensors
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.user_code import Identity, UserCode

Metadata = dict[str, Any]


def get_game_metadata(game: Game) -> Metadata:
    return {
        "game": {"name": game.name, "settings": game.settings, "version": game.version},
        "game_code": game.code and game.code.identity,
    }


def read_metadata(path: Path) -> tuple[Metadata, dict[str, np.ndarray]]:
    """Of a model file, or of a run directory's best model, with its weights. Runs no user code."""
    if not path.exists():
        raise AgogoError(f"there is no model file or run directory at {path}")
    try:
        return read_tensors(MODEL, path / BEST if path.is_dir() else path)
    except (CorruptFileError, FileNotFoundError) as error:
        is_corrupt = isinstance(error, CorruptFileError)
        if newest := find_newest_model(path):
            raise AgogoError(
                f"{error if is_corrupt else f'{path} has no {BEST}'}. The newest intact model is"
                f" {newest}; to restore {BEST}, run:"
                f" agogo train run.dir={shlex.quote(str(path))} run.steps=0"
            ) from None
        if is_corrupt:
            raise
        raise AgogoError(f"{path} is not a run directory with a model: it has no {BEST}") from None


def find_newest_model(run: Path) -> Path | None:
    """The newest intact file under models/."""
    paths = (get_model_path(run, number) for number in reversed(list_model_numbers(run)))
    return next((path for path in paths if is_intact(MODEL, path)), None)


def create_stored_game(metadata: Metadata, code: Sequence[UserCode], origin: Path) -> Game:
    stored, game_code = metadata["game"], find_user_code(metadata["game_code"], code, origin)
    game = create_game(stored["name"], game_code, **stored["settings"])
    if game.version != stored["version"]:
        raise AgogoError(
            f"{origin} was made with version {stored['version']} of the rules of {game.name},"
            f" and these are version {game.version}"
        )
    return game


def find_user_code(
    expected: Identity | None, provided: Sequence[UserCode], origin: Path
) -> UserCode | None:
    """Metadata never causes code to run: the user must provide a file with the same hash."""
    if expected is None:
        return None
    for code in provided:
        if matched := code.match_hash(expected["sha256"]):
            return matched
    cause = "none of the files given is the same" if provided else "give it with --code FILE"
    raise AgogoError(
        f"{origin} needs the {expected['file']} that it was made with: {cause}."
        " A run directory keeps a copy under code/"
    )
