"""Rates, losses and the bottleneck, over the time since the last `take_metrics`."""

import time
from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa

from agogo_dist.games.encoding import Encoding

GAME_MEANS = "draw_rate", "passed_out", "game_length"
START_GAME_MEANS = "first_player_wins", "second_player_wins"
"""A random opening changes who should win, so these count only games that had none."""
HASH_SAMPLE_SIZE = 128
"""The number of games among which duplicates are counted."""


class MetricsAggregator:
    def __init__(self) -> None:
        self._sums: defaultdict[str, float] = defaultdict(float)
        self._game_hashes: list[int] = []
        self._start_time = time.monotonic()

    def add_amounts(self, **amounts: Any) -> None:
        for name, amount in amounts.items():
            self._sums[name] += float(amount)

    def merge_metrics(self, other: MetricsAggregator) -> None:
        self.add_amounts(**other._sums)
        self._game_hashes += other._game_hashes[: HASH_SAMPLE_SIZE - len(self._game_hashes)]

    def add_games(self, games: pa.RecordBatch, encoding: Encoding) -> None:
        sampled_moves = games["moves"][: HASH_SAMPLE_SIZE - len(self._game_hashes)].to_pylist()
        self._game_hashes += (hash(tuple(moves)) for moves in sampled_moves)
        results, predicted = np.asarray(games["result"]), np.asarray(games["decided"])
        is_test = np.asarray(games["tested"]) & (predicted != 0)
        start_results = results[_find_start_games(games["positions"])]
        self.add_amounts(
            games=len(games),
            start_games=len(start_results),
            game_length=len(games["moves"].flatten()),
            draw_rate=np.sum(results == 0),
            first_player_wins=np.sum(start_results > 0),
            second_player_wins=np.sum(start_results < 0),
            passed_out=_count_passed_out(games["moves"], encoding),
            decided_and_tested=np.sum(is_test),
            wrongly_decided=np.sum(is_test & (np.sign(results) != predicted)),
        )

    def take_metrics(self, workers: int, servers: int, shards: int = 1) -> dict[str, Any]:
        counts = {"selfplay": workers, "inference": servers, "buffer": shards}
        counts |= {"learner": 1, "evaluator": 1}  # only the leader of the learners reports
        sums, self._sums = self._sums, defaultdict(float)
        seconds, self._start_time = time.monotonic() - self._start_time, time.monotonic()
        metrics: dict[str, Any] = {
            f"{name}_per_second": sums[name] / seconds
            for name in ("games", "simulations", "evaluations", "samples")
        }
        means = [(name, "steps") for name in sums if name.endswith("_loss")]
        means += [("wrongly_decided", "decided_and_tested")]
        means += [(name, "games") for name in GAME_MEANS]
        means += [(name, "start_games") for name in START_GAME_MEANS]
        if hashes := self._game_hashes:
            metrics |= {
                "new_games": int(sums["games"]),
                "new_start_games": int(sums["start_games"]),
                "repeat_rate": 1 - len(set(hashes)) / len(hashes),
            }
            self._game_hashes = []
        metrics |= {name: sums[name] / sums[count] for name, count in means if sums[count]}
        busy = {role: sums[f"{role}_seconds"] / (n * seconds) for role, n in counts.items()}
        metrics |= {f"{role}_busy": min(1.0, fraction) for role, fraction in busy.items()}
        metrics |= {"workers": workers, "servers": servers, "shards": shards}
        # No role waits for the evaluator.
        del busy["evaluator"]
        metrics["bottleneck"] = max(busy, key=busy.__getitem__) if any(busy.values()) else None
        return metrics


def _find_start_games(positions: pa.ListArray) -> np.ndarray:
    """The indices of the games with a recorded search at ply 0, which rules out an opening."""
    game_indices = np.repeat(np.arange(len(positions)), positions.value_lengths())
    return game_indices[positions.flatten().field("ply").to_numpy() == 0]


def _count_passed_out(moves: pa.ListArray, encoding: Encoding) -> int:
    """Counts games whose last move is no cell, and whose length is below half the cell count."""
    lengths = moves.value_lengths().to_numpy()
    last = moves.flatten().to_numpy()[np.cumsum(lengths) - 1]
    is_passed_out = (last >= encoding.cells) & (lengths < encoding.cells / 2)
    return encoding.moves_are_cells * int(is_passed_out.sum())
