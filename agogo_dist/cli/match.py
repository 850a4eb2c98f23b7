"""`agogo match`: displays a match's progress and its result."""

import json
import math
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import track

from agogo_dist.evaluation.match import GameRecord, Match
from agogo_dist.evaluation.match_result import MatchRecorder
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.files import find_unused_directory

PROGRESS_INTERVAL_SECONDS = 10.0
SUMMARY_FORMAT = """score {score:.1%}, Elo {elo:+.0f} (95%: {elo_low:+.0f} to {elo_high:+.0f})
{games} games, {distinct_games} distinct, saved in {saved}"""


def run_match(match: Match, out: Path | None, as_json: bool) -> None:
    directory = out or find_unused_directory(Path("matches", time.strftime("%Y%m%d-%H%M%S")))
    with closing(MatchRecorder(match, directory)) as recorder:
        if not as_json:
            print(f"{match.names[0]} against {match.names[1]}, at {match.game}", flush=True)
        try:
            for number, record in enumerate(_play_with_progress(match, as_json), 1):
                recorder.add_game(record)
                for dispute in record.game.disputes:
                    print(f"game {number} is {record.game.score}, but {dispute}", file=sys.stderr)
        except AgogoError as error:
            game_count = recorder.game_count
            suffix = f"; the {game_count} games before it are kept" if game_count else ""
            raise AgogoError(f"in game {game_count + 1}, {error}{suffix}") from None
        finally:
            if recorder.game_count:
                summary = asdict(recorder.get_result()) | {"saved": str(directory)}
                print(_format_json(summary) if as_json else _format_text(summary), flush=True)
            elif not out and not any(directory.iterdir()):
                directory.rmdir()


def _play_with_progress(match: Match, as_json: bool) -> Iterator[GameRecord]:
    """A terminal shows a bar. Any other stderr gets a line at intervals, unless `as_json`."""
    console, total = Console(stderr=True), match.config.games
    if console.is_terminal:
        yield from track(match.play_games(), "Playing", total, console=console, transient=True)
        return
    last_report_time = time.monotonic()
    for number, record in enumerate(match.play_games(), 1):
        yield record
        if not as_json and time.monotonic() - last_report_time >= PROGRESS_INTERVAL_SECONDS:
            print(f"{number:,} of {total:,} games played", file=sys.stderr)
            last_report_time = time.monotonic()


def _format_json(summary: dict[str, Any]) -> str:
    """JSON has no infinity, so an infinite Elo becomes null."""
    infinite_keys = [key for key, value in summary.items() if value in (math.inf, -math.inf)]
    return json.dumps(summary | dict.fromkeys(infinite_keys))


def _format_text(summary: dict[str, Any]) -> str:
    rows = {f"moving {seat}": row for seat, row in summary["seats"].items()} | {"all": summary}
    lines = [f"{'':14}{'wins':>7}{'draws':>7}{'losses':>7}"]
    lines += ["{:14}{wins:7}{draws:7}{losses:7}".format(name, **row) for name, row in rows.items()]
    return "\n".join([*lines, SUMMARY_FORMAT.format(**summary)])
