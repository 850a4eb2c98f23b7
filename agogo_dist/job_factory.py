"""Creates the training job for the user's choices: finds its run, its mirror and its user code."""

import importlib.util
import os
import time
from dataclasses import replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from agogo_dist.config.compose import compose_choices
from agogo_dist.config.defaults import ConfigTree
from agogo_dist.config.resolve import merge_trees
from agogo_dist.distributed.job import TrainingJob
from agogo_dist.storage.metadata import read_metadata
from agogo_dist.storage.mirror import Mirror
from agogo_dist.storage.remote_directory import join_uri
from agogo_dist.storage.run_directory import RunDirectory
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.files import find_unused_directory
from agogo_dist.utils.uris import redact_uri
from agogo_dist.utils.user_code import UserCode

DEFAULT_GAME, IMPLIED_GAMES = "connect4", {"path": "custom", "spec": "openspiel"}


def create_job(choices: ConfigTree, fetch_run: bool) -> TrainingJob:
    """A run that exists only in its mirror is validated first, and then fetched if `fetch_run`."""
    directory, uri = choices["run"].get("dir"), choices["run"].get("mirror")
    if not directory and uri:
        directory = Path("runs", PurePosixPath(redact_uri(uri).partition("?")[0]).name)
    if not directory:
        choices = _add_implied_game(choices)
        name = Path(str(choices["game"].get("path") or choices["game"]["name"])).stem
        directory = find_unused_directory(Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"))
    run = RunDirectory(Path(directory).expanduser())
    mirror = _find_mirror(run, choices["run"])
    choices["run"] |= {"dir": str(run.path), "mirror": mirror and mirror.uri}
    if not mirror or run.choices or not mirror.has_run():
        return _validate_job(choices, run, mirror)
    with TemporaryDirectory() as preview:
        mirror.fetch_settings(Path(preview))
        try:
            job = _validate_job(choices, RunDirectory(Path(preview)), mirror)
        except AgogoError as error:
            raise AgogoError(str(error).replace(preview, str(run.path))) from None
    if fetch_run:
        print(f"Fetching {mirror.uri}", flush=True)
        with run.acquire_lock():
            mirror.fetch(run.path)
    job.run = RunDirectory(run.path)
    return job


def _validate_job(choices: ConfigTree, stored: RunDirectory, mirror: Mirror | None) -> TrainingJob:
    """`stored` is run.dir, or a temporary copy of the settings in its mirror."""
    if not stored.choices:
        choices = _add_implied_game(choices)
    game, game_code = choices.get("game", {}), None
    is_custom = (stored.choices.get("game", {}) | game)["name"] == "custom"
    if is_custom and (name := game.pop("path", None)):
        path, directory = Path(name).expanduser(), Path(choices["run"]["dir"]).resolve()
        source = path
        if path.resolve().is_relative_to(directory):  # the run's copy, maybe not fetched yet
            source = stored.path / path.resolve().relative_to(directory)
        game_code = replace(UserCode.read(source), path=str(path))
    return TrainingJob(stored, choices, game_code, _extract_network_code(choices), mirror)


def _add_implied_game(choices: ConfigTree) -> ConfigTree:
    """Without game=NAME: the game whose keys are given, that of run.init, or the default."""
    if "name" in choices.get("game", {}):
        return choices
    implied = [game for key, game in IMPLIED_GAMES.items() if key in choices.get("game", {})]
    name, settings = [*implied, DEFAULT_GAME][0], {}
    if not implied and (init := choices["run"].get("init")):
        stored = read_metadata(Path(init).expanduser())[0]["game"]
        name, settings = stored["name"], stored["settings"]
    preset = compose_choices([f"game={name}"])
    return merge_trees(merge_trees({"game": settings}, preset), choices)


def _find_mirror(run: RunDirectory, run_choices: ConfigTree) -> Mirror | None:
    """By precedence: run.mirror, the run's stored mirror, then one under AGOGO_MIRRORS."""
    if "mirror" in run_choices:
        return Mirror(run_choices["mirror"], run.path) if run_choices["mirror"] else None
    stored_uri = run.choices.get("mirrors", {}).get(str(run.path.resolve()))
    if parent := os.environ.get("AGOGO_MIRRORS"):
        uri = join_uri(parent, run.path.resolve().name)
        if not stored_uri or redact_uri(stored_uri) == redact_uri(uri):  # uri has the credentials
            return Mirror(uri, run.path)
    return Mirror(stored_uri, run.path, is_stored=True) if stored_uri else None


def _extract_network_code(choices: ConfigTree) -> UserCode | None:
    """Read the module of `net._target_`, and move the other `net` keys to `net.arguments`."""
    net = choices.get("net", {})
    if "_target_" not in net:
        if net.get("target") or net.get("arguments"):
            raise AgogoError(
                "net.target and net.arguments cannot be set directly: give"
                " net._target_=MODULE.CLASS, and each argument of that class as net.NAME=VALUE"
            )
        return None
    target = str(net.pop("_target_"))
    choices["net"] = {"kind": "custom", "target": target}
    if arguments := {key: value for key, value in net.items() if key != "kind"}:
        choices["net"]["arguments"] = arguments  # without any, a resumed run keeps its own
    try:
        spec = importlib.util.find_spec(target.rpartition(".")[0])
    except ImportError, ValueError:
        spec = None
    if not spec or not spec.origin:
        raise AgogoError(f"net._target_={target}: expected MODULE.CLASS, and found no such module")
    return UserCode.read(spec.origin)
