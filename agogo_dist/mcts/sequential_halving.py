"""The sequential halving schedule of Gumbel search (Danihelka et al., 2022)."""

import math
from functools import lru_cache

import numpy as np


def get_considered_visits(candidates: int, simulations: int) -> list[int]:
    """For each simulation, the visit count that a root move must have to be selected."""
    if candidates <= 1:
        return list(range(simulations))
    phases = math.ceil(math.log2(candidates))
    schedule: list[int] = []
    visits = 0
    while len(schedule) < simulations:
        for _ in range(max(1, simulations // (phases * candidates))):
            schedule += [visits] * candidates
            visits += 1
        candidates = max(2, candidates // 2)
    return schedule[:simulations]


@lru_cache(maxsize=8)
def get_schedules(max_candidates: int, simulations: int) -> np.ndarray:
    """[max_candidates + 1, simulations] int32: the schedule for each candidate count."""
    schedules = [get_considered_visits(count, simulations) for count in range(max_candidates + 1)]
    return np.array(schedules, np.int32)
