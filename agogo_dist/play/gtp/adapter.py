"""The Go-specific parts of a match: when to pass, adjudication and SGF records."""

from collections.abc import Sequence

import numpy as np

from agogo_dist.games.go import Go, format_score
from agogo_dist.mcts.predictor import Predictor
from agogo_dist.play.gtp.client import GtpClient
from agogo_dist.play.gtp.endgame import Endgame
from agogo_dist.play.gtp.engine import Engine
from agogo_dist.play.gtp.sgf import write_sgf
from agogo_dist.play.interfaces import ExternalEngine, FinishedGame, GameAdapter, Player


class GoAdapter(GameAdapter):
    game: Go
    selfplay_settings = ("komi_spread",)

    def create_engine_opponent(self, predictor: Predictor, simulations: int) -> Player:
        engine = Engine(self.game, predictor, simulations)
        return lambda states, _: np.array([engine.choose_move(states)])

    def adjudicate(self, finished: FinishedGame, engines: Sequence[ExternalEngine]) -> FinishedGame:
        if finished.resigned:
            return finished._replace(score="B+R" if finished.result > 0 else "W+R")
        # External engines pass with dead stones on the board, and expect their removal.
        endgame = Endgame(self.game, finished.states)
        lead = endgame.score if engines else endgame.raw_score
        disputes = [
            f"{engine.name} counts {score}"
            for engine in engines
            if isinstance(engine, GtpClient)
            and (score := engine.get_final_score(np.array(finished.moves)))
            and _parse_score(score) != lead
        ]
        result = float(np.sign(lead))
        return finished._replace(result=result, score=format_score(lead), disputes=disputes)

    def encode_game(self, finished: FinishedGame, names: Sequence[str]) -> dict[str, bytes]:
        return {".sgf": write_sgf(self.game, finished.moves, names, finished.score)}


def _parse_score(text: str) -> float | None:
    """Black's lead. Scores are compared as numbers, because GNU Go writes B+7.0 for B+7."""
    winner, _, margin = text.upper().rpartition("+")
    try:
        return float(margin) * (-1 if winner == "W" else 1)
    except ValueError:
        return None
