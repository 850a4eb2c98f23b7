"""Batched self-play. One pipeline slot runs MCTS while the other waits for inference."""

import time
from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from agogo_dist.config.schema import SearchConfig, SelfPlayConfig
from agogo_dist.games.game import OVER, Game
from agogo_dist.games.openings import OpeningPool
from agogo_dist.inference.cache import CachedPredictor
from agogo_dist.mcts.predictor import Leaves, Prediction
from agogo_dist.mcts.search import MCTS
from agogo_dist.selfplay.recorder import GameBatch, TrajectoryRecorder

PIPELINE_DEPTH = 2
INITIAL_FRACTION, MIN_INITIAL_GAMES = 1 / 16, 8
"""Slow start: a slot begins with few games, and adds one for each that finishes. The first games
so reach the learner early, and the later ones are staggered."""
ADJUDICATION_STREAK = 4
"""A game is adjudicated once this many consecutive searches predict the same winner."""
CONTROL_FRACTION = 0.1
"""These games keep full searches after adjudication, to measure its false positive rate."""


@dataclass
class PipelineSlot:
    game_loop: Generator[Leaves | None, Prediction]
    leaves: Leaves | None = None
    wait: Callable[[], Prediction] | None = None


class SelfPlayWorker:
    def __init__(
        self,
        game: Game,
        predictor: CachedPredictor,
        search: SearchConfig,
        config: SelfPlayConfig,
        rng: np.random.Generator,
    ) -> None:
        self.game, self.predictor, self.search, self.config = game, predictor, search, config
        self.rng, self.simulations, self._next_game_id = rng, 0, 0
        self._recorder = TrajectoryRecorder(game, td_lambda=config.result_weight)
        self._openings = OpeningPool(game, config.opening_moves, rng)
        playout_cap = min(config.cheap_simulations, search.simulations)
        self._fast_search = replace(search, simulations=playout_cap)
        sizes = [(config.games + index) // PIPELINE_DEPTH for index in range(PIPELINE_DEPTH)]
        self._slots = deque(PipelineSlot(self._run_game_loop(size)) for size in sizes)

    def play(self, seconds: float) -> pa.RecordBatch | None:
        """Plays for about `seconds`, and returns the trajectories of the games that finished.

        If the predictor raises, no game is lost: the next call resubmits the request.
        """
        deadline = time.monotonic() + seconds
        while True:
            self._advance_slot(self._slots[0])
            self._slots.rotate()
            if time.monotonic() >= deadline:
                return self._recorder.collect_trajectories()

    def _advance_slot(self, slot: PipelineSlot) -> None:
        if slot.leaves is None:
            slot.leaves = next(slot.game_loop)
        else:
            wait, slot.wait = slot.wait or self.predictor.submit(slot.leaves), None
            slot.leaves = slot.game_loop.send(wait())
        if slot.leaves is not None:
            slot.wait = self.predictor.submit(slot.leaves)

    def _run_game_loop(self, game_count: int) -> Generator[Leaves | None, Prediction]:
        initial_count = max(MIN_INITIAL_GAMES, int(game_count * INITIAL_FRACTION))
        mcts, games = MCTS(self.game), self._create_games(min(initial_count, game_count))
        while True:
            # Playout cap randomization (Wu, 2019). One draw per slot keeps the batches large.
            full_mask = (games.adjudicated_results == 0) | games.is_control
            full_mask &= self.rng.random() < self.config.full_share
            for mask, is_full in ((full_mask, True), (~full_mask, False)):
                if mask.any():
                    yield from self._play_move(mcts, games, np.flatnonzero(mask), is_full)
            finished_count = self._replace_finished_games(games)
            if added_count := min(finished_count, game_count - len(games.ids)):
                columns = zip(games, self._create_games(added_count), strict=True)
                games = GameBatch(*map(np.concatenate, columns))
            yield None  # A search that needs no prediction must still yield to the other slot.

    def _play_move(
        self, mcts: MCTS, games: GameBatch, rows: np.ndarray, is_full: bool
    ) -> Generator[Leaves, Prediction]:
        """A full search explores and records training targets. A fast one only selects a move."""
        states, plies = games.states[rows], games.plies[rows]
        status = self.game.get_search_status(states)
        if is_full:
            search = mcts.generate_leaves(states, self.search, self.rng, plies, limit_rounds=True)
            result = yield from search
            self._recorder.add_positions(games, rows, status, result)
        else:
            result = yield from mcts.generate_leaves(states, self._fast_search, limit_rounds=True)
        self.simulations += int(result.visits.sum())
        self.game.apply_actions(states, result.move)
        games.states[rows], games.moves[rows, plies] = states, result.move
        games.plies[rows] += 1
        if self.config.decided_at:
            values = result.value * (1 - 2 * status.player)
            leaders = np.sign(values).astype(int) * (np.abs(values) >= self.config.decided_at)
            streaks = games.streaks[rows]
            streaks = games.streaks[rows] = np.where(leaders * streaks > 0, streaks, 0) + leaders
            is_new = (games.adjudicated_results[rows] == 0) & (abs(streaks) >= ADJUDICATION_STREAK)
            games.adjudicated_results[rows[is_new]] = leaders[is_new]

    def _replace_finished_games(self, games: GameBatch) -> int:
        status = self.game.get_status(games.states)
        if len(rows := np.flatnonzero(status.player == OVER)):
            finished = GameBatch(*(column[rows] for column in games))
            self._recorder.finish_games(finished, status.result[rows], self.predictor.model)
            for column, new_column in zip(games, self._create_games(len(rows)), strict=True):
                column[rows] = new_column
        return len(rows)

    def _create_games(self, count: int) -> GameBatch:
        self._next_game_id += count
        openings = self._openings.take_openings(count)
        return GameBatch(
            *openings,
            ids=np.arange(self._next_game_id - count, self._next_game_id),
            variants=self.game.randomize_variants(openings.states, self.rng).astype(np.float32),
            streaks=np.zeros(count, int),
            adjudicated_results=np.zeros(count, np.int8),
            is_control=self.rng.random(count) < CONTROL_FRACTION,
        )
