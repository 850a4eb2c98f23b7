"""The model that a launch starts from, and the checks that it matches the launch's settings."""

from dataclasses import asdict
from pathlib import Path

from agogo_dist.config.defaults import ConfigTree
from agogo_dist.config.resolve import flatten_tree
from agogo_dist.config.schema import Settings
from agogo_dist.games.game import Game
from agogo_dist.networks.factory import Architecture, get_weights
from agogo_dist.storage.layout import get_code_path
from agogo_dist.storage.metadata import read_metadata
from agogo_dist.storage.model import Model, read_model
from agogo_dist.storage.run_directory import RunDirectory
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.user_code import UserCode


def check_resumable(
    run: RunDirectory, choices: ConfigTree, game_code: UserCode | None, net_code: UserCode | None
) -> None:
    """Reject a game, a network or user code that differs from the run's."""
    for section in ("game", "net") if run.choices else ():
        stored = dict(flatten_tree(run.choices.get(section, {}), f"{section}."))
        # A user's class accepts any key, so a new key changes the game or the network.
        is_custom = "custom" in (stored.get("game.name"), stored.get("net.kind"))
        given = flatten_tree(choices.get(section, {}), f"{section}.")
        _check_equal(
            run, stored, {key: value for key, value in given if key in stored or is_custom}
        )
    metadata = read_metadata(path)[0] if (path := run.find_best()) else {}
    for key, code in (("game_code", game_code), ("net_code", net_code)):
        if not (identity := metadata.get(key)):
            continue
        copy = get_code_path(run.path, identity, metadata["net_code"])
        if key == "game_code" and not code:
            raise AgogoError(
                f"{run.path} trains a custom game, whose code runs only if it is named: add"
                f" game.path={identity['file']}, or game.path={copy} for the run's copy"
            )
        if code and not code.match_hash(identity["sha256"]):
            raise AgogoError(
                f"{code.path} has changed since {run.path} was trained with it. Resume with the"
                f" run's copy, {copy}, or start another run.dir with run.init={run.path}"
            )


def load_initial_model(
    run: RunDirectory, game: Game, settings: Settings, net_code: UserCode | None
) -> Model:
    """The run's best model. A run with none gets the weights of run.init, or random weights."""
    if path := run.find_best():
        best = read_model(path, [code for code in (game.code, net_code) if code])
        game_settings = {"name": best.game.name, **best.game.settings}
        stored = dict(
            flatten_tree({"game": game_settings, "net": asdict(best.architecture.config)})
        )
        given = dict(flatten_tree({"game": settings.game, "net": asdict(settings.net)}))
        _check_equal(run, stored, dict.fromkeys(stored) | given)
        return best
    architecture = Architecture(game.encoding, settings.net, net_code)
    weights = get_weights(architecture.build(seed=settings.seed))
    initial = read_metadata(Path(init).expanduser())[1] if (init := settings.run.init) else weights
    for name in sorted(weights.keys() | initial.keys()):
        actual, expected = (getattr(each.get(name), "shape", None) for each in (initial, weights))
        if actual != expected:
            raise AgogoError(
                f"run.init={init} does not fit this game and network: its {name} has the shape"
                f" {actual}, not {expected}. Only a resnet for a game whose moves are cells"
                " transfers to another board size"
            )
    return Model(game, architecture, initial)


def _check_equal(run: RunDirectory, stored: ConfigTree, given: ConfigTree) -> None:
    for key, value in given.items():
        if stored.get(key) != value:
            raise AgogoError(
                f"{run.path} is a run with {key}={stored.get(key)}, and cannot resume with {value}:"
                " omit that override, or choose another run.dir"
            )
