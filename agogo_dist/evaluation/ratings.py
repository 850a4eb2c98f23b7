"""Elo ratings of many players on one scale, by a maximum-likelihood Bradley-Terry fit."""

import math
from collections.abc import Sequence
from operator import itemgetter

import numpy as np

from agogo_dist.evaluation.elo import ELO_UNIT, Z_95, Elo
from agogo_dist.play.interfaces import GUMBEL, RANDOM, ROLLOUT
from agogo_dist.storage.history import Record


class Ratings:
    """Fitted to matches, each with a `first` and `second` player, `wins`, `draws` and `losses`."""

    def __init__(self, matches: Sequence[Record]) -> None:
        names = [match[side] for match in matches for side in ("first", "second")]
        # Older runs stored the same Gumbel players as `rollout:N`.
        names = [name.replace(ROLLOUT, GUMBEL) for name in names]
        self.players = list(dict.fromkeys([RANDOM, *names]))
        self._index = {name: index for index, name in enumerate(self.players)}
        pairs = np.array([self._index[name] for name in names], int).reshape(-1, 2)
        get_outcomes = itemgetter("wins", "draws", "losses")
        wins, draws, losses = np.reshape([*map(get_outcomes, matches)], (-1, 3)).T
        # A prior of one draw per match keeps an undefeated player's rating finite.
        games, points = wins + draws + losses + 1, wins + (draws + 1) / 2
        self._strengths, self._covariance = _fit_bradley_terry(pairs, games, points)

    def __getitem__(self, player: str) -> float:
        return ELO_UNIT * float(self._strengths[self._index[player]])

    def estimate_difference(self, players: Sequence[str], baseline: Sequence[str]) -> Elo:
        """The mean Elo of `players` minus that of `baseline`, with its 95% interval."""
        weights = np.zeros(len(self.players))
        for group, sign in ((players, 1), (baseline, -1)):
            weights[[self._index[name] for name in group]] += sign / len(group)
        difference, used = ELO_UNIT * float(weights @ self._strengths), np.flatnonzero(weights)
        variance = weights[used] @ self._covariance[np.ix_(used, used)] @ weights[used]
        margin = Z_95 * ELO_UNIT * math.sqrt(max(0.0, variance))
        return Elo(difference, difference - margin, difference + margin)

    def get_margins(self, players: Sequence[str]) -> list[float]:
        """Half the 95% interval of each, relative to the mean of them all."""
        rows = [self._index[name] for name in players]
        block = self._covariance[np.ix_(rows, rows)]
        variances = block.diagonal() - 2 * block.mean(1) + block.mean() if rows else np.zeros(0)
        return (Z_95 * ELO_UNIT * np.sqrt(variances.clip(0))).tolist()


def _fit_bradley_terry(pairs: np.ndarray, games: np.ndarray, points: np.ndarray) -> tuple:
    """Newton's method on int `pairs` [matches, 2], and float `games` and `points` [matches].

    Returns strengths [players] in logits, player 0 fixed at 0, and covariance [players, players].
    """
    count = 1 + pairs.max(initial=0)
    (first, second), strengths = pairs.T, np.zeros(count)
    for _ in range(100):
        expected = (1 + np.tanh((strengths[first] - strengths[second]) / 2)) / 2
        residual, information = points - games * expected, games * expected * (1 - expected)
        gradient = np.bincount(first, residual, count) - np.bincount(second, residual, count)
        pair_information = np.zeros((count, count))
        np.add.at(pair_information, (first, second), information)
        pair_information += pair_information.T
        hessian = (np.diag(pair_information.sum(1) + 1e-9) - pair_information)[1:, 1:]
        step = np.append(0, np.linalg.solve(hessian, gradient[1:]))
        max_step = np.abs(step[first] - step[second]).max(initial=0)
        strengths += step / max(1.0, max_step / 2)
        if max_step < 1e-4:
            break
    return strengths, np.pad(np.linalg.inv(hessian), (1, 0))
