"""A player's clock, with Canadian overtime as GTP defines it."""

import math
from dataclasses import dataclass

LAG_SECONDS = 0.15
"""Reserved from each move, for the last batch of the search and for the reply to arrive."""
MIN_MOVES_LEFT = 15


@dataclass
class Clock:
    main: float = math.inf
    period: float = 0.0
    stones: int = 0
    """The number of moves in each overtime period."""

    def __post_init__(self) -> None:
        if self.period and not self.stones:  # in GTP, this means no time limit
            self.main = math.inf
        self.set_time_left(self.main, 0)

    def set_time_left(self, seconds: float, stones: int) -> None:
        """`stones` is 0 in main time."""
        self._seconds, self._stones = seconds, stones
        if seconds <= 0 and not stones and self.stones:
            self._seconds, self._stones = self.period + seconds, self.stones

    def get_move_budget(self, empty_points: int) -> float:
        """The search time for the next move, in seconds."""
        if self._stones:
            seconds = self._seconds / self._stones
        else:
            overtime = self.period / self.stones if self.stones else 0.0
            seconds = max(self._seconds / max(MIN_MOVES_LEFT, empty_points / 2), overtime)
        return max(0.0, 0.9 * seconds - LAG_SECONDS)

    def record_move(self, seconds: float) -> None:
        self.set_time_left(self._seconds - seconds, self._stones)
        if self._stones == 1:
            self.set_time_left(self.period, self.stones)
        elif self._stones:
            self._stones -= 1
