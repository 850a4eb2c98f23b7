"""The `agogo` command. Each subcommand imports lazily, so that --help is fast."""

import io
import math
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from agogo_dist.cli.failure import report_errors
from agogo_dist.games.watchdog import exit_on_stalled_rule
from agogo_dist.play.gtp.rule_sets import RULE_SETS
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.files import check_output_path, write_atomic
from agogo_dist.utils.memory import suspend_gc
from agogo_dist.utils.user_code import read_user_code

STRENGTHS = {"easy": 0, "medium": 32, "hard": 600, "max": 20_000}
PATH = click.Path(path_type=Path)
Files = tuple[str, ...]

model_argument = click.argument("model", type=click.Path())
code_option = click.option(
    "--code", multiple=True, metavar="FILE", help="A game or network file that the model needs."
)
run_argument = click.argument("run", type=PATH)
out_argument = click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
json_option = click.option("--json", "as_json", is_flag=True, help="Print a JSON object.")
seed_option = click.option("--seed", type=click.IntRange(0), default=0)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
def agogo() -> None:
    """Train an AlphaZero agent for a board game, and use it.

    MODEL is a model file, or a run directory for its best model.
    """


@agogo.command(add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("overrides", nargs=-1, type=click.UNPROCESSED)
def train(overrides: tuple[str, ...]) -> None:
    """Train an agent: the same as python -m agogo_dist.launch."""
    os.execv(sys.executable, [sys.executable, "-m", "agogo_dist.launch", *overrides])


@agogo.command()
@run_argument
def stop(run: Path) -> None:
    """Make the launch of RUN save and end, and wait until it has."""
    if sys.platform == "win32":
        raise AgogoError("a run trains in WSL: run agogo stop there")
    from agogo_dist.storage.launch_file import stop_launch

    stop_launch(run, lambda: print(f"Stopping {run}...", flush=True))
    print(f"{run} is saved.")


@agogo.command()
@model_argument
@click.argument("file", required=False, type=PATH)
@click.option("--simulations", default=600, help="Per position; 0 disables the search.")
@click.option("--seconds", type=click.FloatRange(0, min_open=True), help="Time limit per position.")
@click.option("--dot", type=PATH, help="Write each search tree to this file.")
@click.option("--depth", type=click.IntRange(1), default=2, help="Depth of --dot, in plies.")
@code_option
def analyze(model: str, seconds: float | None, code: Files, **options: Any) -> None:
    """Analyze the positions in FILE or on standard input, and print a JSON object for each.

    A line holds the moves from the start, with spaces between them. '-' is the start itself.
    If FILE ends in .sgf, each move of its game is reviewed.
    """
    from agogo_dist.cli.analyze import analyze_file
    from agogo_dist.play.agent import load

    analyze_file(load(model, code), seconds=seconds or math.inf, **options)


@agogo.command()
@model_argument
@click.option("--seat", type=click.Choice(["first", "second"]), default="first", help="Your seat.")
@click.option("--strength", type=click.Choice(list(STRENGTHS)), default="hard")
@click.option("--simulations", type=int, help="Per move. It overrides --strength.")
@code_option
def play(model: str, seat: str, strength: str, simulations: int | None, code: Files) -> None:
    """Play a game against MODEL in the terminal."""
    with suspend_gc():
        from agogo_dist.cli.play import TerminalGame
        from agogo_dist.play.agent import load

    if simulations is None:
        simulations = STRENGTHS[strength]
    TerminalGame(load(model, code), int(seat == "second"), simulations, STRENGTHS).run()


@agogo.command()
@model_argument
@click.option("--simulations", type=int, help="Per move.  [default: by the clock, or else 800]")
@click.option(
    "--resign", type=click.FloatRange(0, 1), default=0.02, help="Win rate threshold; 0 disables."
)
@click.option(
    "--rules",
    type=click.Choice(sorted(RULE_SETS), case_sensitive=False),
    help="The ko and suicide rules of the engine's own moves.  [default: the model's]",
)
@code_option
def gtp(model: str, simulations: int | None, resign: float, rules: str | None, code: Files) -> None:
    """Play Go over the Go Text Protocol, for Sabaki, GoGui or twogtp."""
    with suspend_gc():
        from agogo_dist.play.agent import load
        from agogo_dist.play.gtp.board import require_go
        from agogo_dist.play.gtp.commands import Commands
        from agogo_dist.play.gtp.engine import Engine
        from agogo_dist.play.gtp.protocol import serve_gtp

    replies = sys.stdout
    # Unbuffered, since Python cannot exit while a thread waits on a buffered reader.
    lines = (line.decode("utf-8-sig", "replace") for line in io.FileIO(0, closefd=False))
    with redirect_stdout(sys.stderr):  # a user's own code may print
        agent = load(model, code)
        game = require_go(agent.game, "GTP").replace_settings(**(RULE_SETS[rules] if rules else {}))
        commands = Commands(Engine(game, agent.predictor, simulations or 0), simulations, resign)
        commands.warm_up()
        serve_gtp(commands, lines, replies)


@agogo.command()
@click.argument("players", nargs=2, metavar="PLAYER PLAYER")
@click.option("--games", type=click.IntRange(1, 1_000_000), default=100)
@click.option("--simulations", default=200, help="Per move of a model; 0 disables the search.")
@click.option("--game", metavar="GAME", help="Such as 'go size=9 komi=7'.  [default: the models']")
@click.option(
    "--opening-moves",
    type=click.IntRange(0, 10_000),
    help="Maximum random opening moves.  [default: as few as make all pairs differ]",
)
@click.option(
    "--timeout",
    "timeout_seconds",
    type=click.FloatRange(0, 1e6, min_open=True),
    default=300.0,
    help="Seconds to wait for an external engine's reply.",
)
@seed_option
@click.option("--out", type=PATH, help="A new directory for the games.  [default: matches/TIME]")
@json_option
@code_option
def match(
    players: tuple, game: str | None, out: Path | None, as_json: bool, code: Files, **config: Any
) -> None:
    """Play each of many openings from both seats, and print the first PLAYER's result.

    A PLAYER is a MODEL, random, rollout:SIMULATIONS, gumbel:SIMULATIONS or gtp:COMMAND.
    """
    from agogo_dist.cli.match import run_match
    from agogo_dist.evaluation.match import MatchConfig, create_match

    run_match(create_match(players, MatchConfig(**config), game, code), out, as_json)


@agogo.command()
@click.argument("game", nargs=-1, required=True, metavar="GAME [KEY=VALUE]...")
@click.option("--games", type=click.IntRange(1, 100_000), default=200)
@seed_option
def check(game: tuple[str, ...], games: int, seed: int) -> None:
    """Check GAME's rules for errors by playing at random. GAME is your file, or a game's name."""
    from agogo_dist.cli.games import check_game
    from agogo_dist.config.game_spec import parse_game

    check_game(parse_game(game), games, seed)


@agogo.command("new-game")
@click.argument("name")
def new_game(name: str) -> None:
    """Write NAME.py: a small, working game to use as a template."""
    from agogo_dist.cli.games import write_game_template

    write_game_template(name)


@agogo.command()
@run_argument
@click.option("--out", type=PATH, help="The output directory.  [default: RUN/report]")
def report(run: Path, out: Path | None) -> None:
    """Assess RUN's progress, and write a plot and a CSV file of its candidates."""
    from agogo_dist.cli.report import write_report

    write_report(run, out)


@agogo.command()
@run_argument
@click.option("--port", type=click.IntRange(0, 65_535), default=8642, help="0 selects a free port.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@code_option
def serve(run: Path, port: int, no_browser: bool, code: Files) -> None:
    """Serve a web page for monitoring RUN and playing against its models."""
    from agogo_dist.web import server

    def show_url(url: str) -> None:
        print(f"Serving {run} at {url} (Ctrl-C stops)", flush=True)
        has_display = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
        if has_display and sys.stdout.isatty() and not no_browser:
            click.launch(url)

    server.serve(run, read_user_code(code), port, show_url)


@agogo.command()
@model_argument
@click.option("--games", metavar="RUN", help="Source of the games.  [default: the model's run]")
@click.option("--positions", default=2048, help="Number of newest positions to use.")
@click.option("--trace", is_flag=True, help="List each layer's shape and range, up to any NaN.")
@json_option
@code_option
def measure(
    model: str, games: str | None, positions: int, trace: bool, as_json: bool, code: Files
) -> None:
    """Print MODEL's losses and gradients on stored games."""
    from agogo_dist.cli.measure import print_measurement, print_trace
    from agogo_dist.learner.measure import read_model_and_batch

    inputs = read_model_and_batch(model, games, positions, code)
    print_trace(*inputs) if trace else print_measurement(*inputs, as_json)


@agogo.command()
@model_argument
@out_argument
@code_option
def export(model: str, out: Path, code: Files) -> None:
    """Write MODEL's network to OUT as ONNX, for any batch size."""
    check_output_path(out, ".onnx")
    from agogo_dist.cli.export import export_model
    from agogo_dist.storage.model import read_model

    export_model(read_model(Path(model), read_user_code(code)), out)


@agogo.command()
@click.argument("directory", type=PATH)
@out_argument
@click.option("--number", type=int, help="The game number.  [default: the last]")
@click.option("--seconds", type=click.FloatRange(0.02, 60), default=0.5, help="Time per move.")
@code_option
def gif(directory: Path, out: Path, number: int | None, seconds: float, code: Files) -> None:
    """Write a game of a run or of a match, in DIRECTORY, to OUT as an animation."""
    check_output_path(out, ".gif")
    from agogo_dist.play.render.gif import render_gif
    from agogo_dist.storage.game_reader import GameReader

    stored = (reader := GameReader(directory, read_user_code(code))).read_game(number)
    write_atomic(out, render_gif(reader.game, stored, seconds))
    print(f"Wrote game {stored.number}, of {len(stored.moves)} moves, to {out}")


def main() -> None:
    with report_errors(), exit_on_stalled_rule():
        agogo()
