"""Interprets SGF properties, including the non-standard forms that Go programs write."""

import re
from collections.abc import Sequence
from typing import Any

from sgfmill.sgf_properties import Presenter

from agogo_dist.games.go import Go
from agogo_dist.play.gtp.arguments import PLAYERS
from agogo_dist.play.gtp.sgf_parser import Node
from agogo_dist.utils.errors import AgogoError

SGF_PLAYERS = PLAYERS | {"1": 0, "2": 1}
MAX_RECORDED_KOMI = 200
"""Below every usual komi in hundredths, some of which would fit a 19 x 19 board."""
MIN_FOX_KOMI_IN_POINTS = 5
"""Under Chinese rules a smaller Fox komi is in stones, and one of 650 or 750 is in points."""


class Properties:
    """A node's properties. One that is repeated with the same value counts once."""

    def __init__(self, node: Node, size: int) -> None:
        self._node, self._size = node, size

    @classmethod
    def merge(cls, nodes: Sequence[Node], size: int) -> Properties:
        """The first occurrence of each property: game information may be in any node."""
        return cls({key: values for node in reversed(nodes) for key, values in node.items()}, size)

    def get_text(self, key: str) -> str:
        """The distinct values, stripped and joined with ']['. Empty if the property is absent."""
        return b"][".join(self._get_values(key)).decode()

    def get_value(self, key: str) -> Any:
        """As sgfmill interprets it. None if the property is absent or empty."""
        if not (values := self._get_values(key)):
            return None
        try:
            return Presenter(self._size, "UTF-8").interpret(key, values)
        except ValueError:
            raise self._create_error(key, "is malformed, or is off the board") from None

    def get_player(self) -> int | None:
        if (text := self.get_text("PL").lower()) and text not in SGF_PLAYERS:
            raise self._create_error("PL", "is not a colour")
        return SGF_PLAYERS.get(text)

    def get_rule_set(self) -> str:
        return "-".join(self.get_text("RU").lower().split())

    def check_game(self) -> None:
        if self.get_value("GM") not in (None, 1):
            raise self._create_error("GM", "is not a game of Go")
        if not (match := re.fullmatch(r"(\d+)(?:\s*[:x]\s*(\d+))?", self.get_text("SZ") or "19")):
            raise self._create_error("SZ", "is malformed")
        columns, rows = int(match[1]), int(match[2] or match[1])
        if not columns == rows == self._size:
            raise AgogoError(f"the board is {columns} x {rows}, and this model plays {self._size}")

    def get_komi(self, game: Go) -> float | None:
        """In points."""
        if (komi := self.get_value("KM")) in (None, game.config.komi):
            return komi
        if "foxwq" in self.get_text("AP").lower() and komi % 25 == 0:
            komi /= 100
            is_chinese = self.get_rule_set() == "chinese"
            if komi % 0.5 or (is_chinese and abs(komi) < MIN_FOX_KOMI_IN_POINTS):
                komi *= 2  # a stone is two points
        limit = min(game.encoding.cells, MAX_RECORDED_KOMI)
        if komi % 0.5 or abs(komi) > limit:
            expected = f"a multiple of 0.5 points from {-limit} to {limit}, such as KM[7.5]"
            raise self._create_error("KM", f"is not a possible komi: expected {expected}")
        return komi

    def _get_values(self, key: str) -> list[bytes]:
        stripped = (value.strip() for value in self._node.get(key, ()))
        return list(dict.fromkeys(filter(None, stripped)))

    def _create_error(self, key: str, reason: str) -> AgogoError:
        return AgogoError(f"{key}[{self.get_text(key)[:40]}] {reason}")
