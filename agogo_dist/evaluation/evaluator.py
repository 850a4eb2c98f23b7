"""Plays the gating games of candidates, and the matches that give models their Elo ratings."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from agogo_dist.config.schema import SearchConfig, Settings
from agogo_dist.evaluation.game_loop import count_outcomes, play_pairs
from agogo_dist.evaluation.gating import GatingResult, run_gating
from agogo_dist.games.game import NO_MOVE, Game
from agogo_dist.games.openings import sample_distinct_openings
from agogo_dist.games.random_play import play_random_games
from agogo_dist.inference.backend import NaNOutputError
from agogo_dist.inference.factory import create_backend
from agogo_dist.networks.factory import Architecture, Weights
from agogo_dist.play.interfaces import Player
from agogo_dist.play.players import create_player
from agogo_dist.storage.history import Record

RATING_OPENING_MOVES = 8


class Evaluator:
    def __init__(
        self,
        game: Game,
        architecture: Architecture,
        weights: Weights,
        settings: Settings,
        rng: np.random.Generator,
        device: torch.device | None = None,
    ) -> None:
        self.game, self.settings, self.rng = game, settings, rng
        self._backends = [create_backend(game, architecture, weights, device) for _ in range(2)]

    def gate_candidate(self, candidate: Weights, best: Weights, seconds: float) -> GatingResult:
        gate, opening_moves = self.settings.gate, self.settings.selfplay.opening_moves
        search = replace(self.settings.search, simulations=gate.simulations)
        first, second = self._create_players([candidate, best], search)
        try:
            return run_gating(self.game, first, second, gate, opening_moves, self.rng, seconds)
        except NaNOutputError:
            return GatingResult(False, 0.0, 0, 0, 0, 0)

    def rate(self, players: list[Weights | str], simulations: int) -> Record:
        """Only `simulations` configures the search, so the Elo scale is constant over a run."""
        game, pairs = self.game, self.settings.gate.pairs
        openings = sample_distinct_openings(game, pairs, RATING_OPENING_MOVES, self.rng)
        first, second = self._create_players(players, SearchConfig(simulations=simulations))
        scores = play_pairs(game, first, second, openings).scores
        return {**count_outcomes(scores), "rollout_seconds": self._rollout_seconds * 2 * pairs}

    @cached_property
    def _rollout_seconds(self) -> float:
        """A rollout player's estimated CPU seconds per game, at one simulation per move."""
        play_random_games(self.game, 1, self.rng)
        games, start_time = self.settings.gate.pairs, time.process_time()
        length = (play_random_games(self.game, games, self.rng) != NO_MOVE).sum(1).mean()
        return float((1e-4 + time.process_time() - start_time) / games * length / 4)

    def _create_players(self, players: list, search: SearchConfig) -> Iterator[Player]:
        for source, backend in zip(players, self._backends, strict=False):
            if not isinstance(source, str):
                backend.load(source)
                source = backend.create_predictor(self.game)
            yield create_player(source, self.game, search, self.rng)
