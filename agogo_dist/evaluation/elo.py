"""The Elo difference of one match, with its confidence interval."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

Z_95 = 1.96
ELO_UNIT = 400 / math.log(10)


class Elo(NamedTuple):
    difference: float
    low: float
    high: float


def estimate_elo(openings: Iterable[tuple[int, float]]) -> Elo:
    """From each opening's game count and points, with Wilson's 95% interval.

    Games from one opening are not independent, and count as one.
    """
    moments = np.zeros((3, 3))
    for game_count, points in openings:
        row = 1, game_count, points
        moments += np.outer(row, row)
    count, total_games, total_points = moments[0].tolist()
    mean = total_points / total_games
    residual = np.array([0, -mean, 1])  # an opening's points, less those expected
    variance = float(residual @ moments @ residual) / total_games**2
    # The effective number of Bernoulli trials. Equal scores give no estimate of the variance.
    trials = mean * (1 - mean) / variance * (count - 1) / count if variance > 1e-12 else count
    correction = Z_95**2 / trials
    radius = math.sqrt(correction * mean * (1 - mean) + correction**2 / 4)
    low, high = ((mean + correction / 2 + sign * radius) / (1 + correction) for sign in (-1, 1))
    return Elo(*map(_convert_to_elo, (mean, low, high)))


def _convert_to_elo(score: float) -> float:
    if not 1e-9 < score < 1 - 1e-9:
        return math.copysign(math.inf, score - 0.5)
    return ELO_UNIT * math.log(score / (1 - score))
