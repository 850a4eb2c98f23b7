"""`agogo check` and `agogo new-game`: the commands for authors of games."""

import keyword
import re
import shlex
from importlib.resources import files
from pathlib import Path

import numpy as np

from agogo_dist.games.custom import describe_compilation
from agogo_dist.games.game import Game
from agogo_dist.games.random_play import measure_moves_per_second
from agogo_dist.games.validation import validate_game
from agogo_dist.utils.errors import AgogoError


def check_game(game: Game, games: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    report = validate_game(game, games, rng)
    lengths, results = report.lengths, report.results
    print(f"{game}: no error in {games} random games")
    print(f"length: {lengths.min()} to {lengths.max()} moves, mean {lengths.mean():.1f}")
    print(f"branching: {report.branching_factor:.1f} legal moves of {game.encoding.moves}")
    fractions = (np.mean(np.sign(results) == sign) for sign in (1, 0, -1))
    print("results: {:.0%} first player, {:.0%} drawn, {:.0%} second player".format(*fractions))
    print(f"symmetries: {1 + len(game.symmetries())}")
    print(f"speed: {measure_moves_per_second(game, rng):,.0f} moves a second")
    for warning in report.warnings:
        print(f"warning: {warning}")
    if note := describe_compilation(game):
        print(note)


def write_game_template(name: str) -> None:
    path = Path(name if name.endswith(".py") else f"{name}.py")
    class_name = "".join(word.capitalize() for word in re.findall(r"[A-Za-z0-9]+", path.stem))
    is_reserved = keyword.iskeyword(class_name) or class_name in ("Rules", "Encoding", "Symmetry")
    if is_reserved or not class_name.isidentifier():
        class_name = f"My{class_name}Game"
    template = (files("agogo_dist.games") / "template.py").read_text(encoding="utf-8")
    safe_name = re.sub(r"[^\w.-]", "_", path.name)  # it is inserted into a docstring
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(template.replace("MyGame", class_name).replace("FILE", safe_name))
    except FileExistsError:
        raise AgogoError(f"{path} exists already: choose another name") from None
    quoted = shlex.quote(str(path))
    print(f"Wrote {path}. Edit it, and then:\n  agogo check {quoted}")
    print(f"  python -m agogo_dist.launch game=custom game.path={quoted} run.minutes=2")
