"""Creates run directories without Ray."""

from dataclasses import replace
from pathlib import Path

from agogo_dist.launch import prepare_job
from agogo_dist.storage.game_files import GameFileWriter
from agogo_dist.storage.run_directory import RunDirectory
from helpers.fixtures import SMALL_MLP, create_untrained_model, play_selfplay_games
from helpers.replay import write_games

KALAH = Path(__file__).parents[2] / "examples" / "kalah.py"
FORMAT_1_RUNS = Path(__file__).parents[1] / "fixtures" / "format1"


def begin_launch(directory, *overrides):
    """Run a launch up to the start of its actors, without Ray. Returns (job, warnings)."""
    job = prepare_job(("cluster.address=local", f"run.dir={directory}", *overrides))
    with job.run.acquire_lock():
        return job, job._record_launch()


def read_files(directory):
    paths = [path for path in directory.rglob("[!.]*") if path.is_file()]
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


def create_stored_run(directory, game, net=SMALL_MLP):
    """Two models, and games in two game_writer."""
    run, model = RunDirectory(directory), create_untrained_model(game, net)
    with run.acquire_lock():
        run.begin_launch(
            {"game": {"name": game.name}, "net": vars(net)}, "", [game.code] * bool(game.code)
        )
    run.save_best(model)
    run.save_best(replace(create_untrained_model(game, net, seed=1), number=1))
    game_writer = GameFileWriter(run.games)
    for seed in range(2):
        write_games(game_writer, *play_selfplay_games(game, 8, seed, games=8))
    return directory
