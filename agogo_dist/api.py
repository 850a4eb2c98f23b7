"""The Python counterparts of `agogo match` and `agogo measure`, and reading stored games."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from agogo_dist.evaluation.match import MatchConfig, create_match
from agogo_dist.evaluation.match_result import MatchRecorder, MatchResult
from agogo_dist.learner.measure import Measurement, measure_model, read_model_and_batch
from agogo_dist.storage.game_reader import GameReader, StoredGame
from agogo_dist.utils.user_code import read_user_code

Files = Sequence[str | Path]


def match(
    first: str | Path,
    second: str | Path,
    games: int = MatchConfig.games,
    simulations: int = MatchConfig.simulations,
    *,
    game: str | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    code: Files = (),
) -> MatchResult:
    """Players and `game` are named as for `agogo match`. Games are saved if `out` is given."""
    config = MatchConfig(games, simulations, seed=seed)
    new_match = create_match([str(first), str(second)], config, game, code)
    with closing(MatchRecorder(new_match, Path(out).expanduser() if out else None)) as recorder:
        for record in new_match.play_games():
            recorder.add_game(record)
        return recorder.get_result()


def read_games(folder: str | Path, first: int = 0, code: Files = ()) -> Iterator[StoredGame]:
    """The games of a run or of a match, oldest first, from the number `first` on."""
    return GameReader(Path(folder).expanduser(), read_user_code(code)).read_games(first)


def measure(
    model: str | Path,
    run: str | Path | None = None,
    positions: int = 2048,
    planes: Sequence[int] = (),
    code: Files = (),
) -> Measurement:
    """On the newest positions of `run` (default: the model's). `planes` index the input."""
    return measure_model(*read_model_and_batch(model, run, positions, code), planes)
