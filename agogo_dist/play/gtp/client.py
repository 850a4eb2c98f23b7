"""The GTP client: an external Go engine as a player in a match."""

import queue
import shlex
from contextlib import suppress
from subprocess import PIPE, Popen, TimeoutExpired

import numpy as np

from agogo_dist.games.game import NO_MOVE, Game, States
from agogo_dist.games.go import Go
from agogo_dist.play.gtp.board import require_go
from agogo_dist.play.gtp.protocol import read_ahead
from agogo_dist.play.gtp.rule_sets import PERMISSIVE_RULES
from agogo_dist.play.interfaces import RESIGN
from agogo_dist.utils.errors import AgogoError


class GtpClient:
    """An `ExternalEngine`. `command` is split into arguments, and run without a shell."""

    def __init__(self, game: Game, command: str, timeout_seconds: float) -> None:
        # GTP cannot tell an engine the rules, so it may play what any rule set allows.
        self.game = self.require_game(game).replace_settings(**PERMISSIVE_RULES)
        self.name, self._timeout_seconds = f"gtp:{command}", timeout_seconds
        try:
            arguments = shlex.split(command) or [""]
            self._process = Popen(arguments, stdin=PIPE, stdout=PIPE, errors="replace")
        except (OSError, ValueError) as error:
            raise AgogoError(f"cannot start {self.name}: {error}") from None
        self._lines = read_ahead(self._process.stdout or ())

    @staticmethod
    def require_game(game: Game) -> Go:
        return require_go(game, "a gtp: player")

    def start_game(self) -> None:
        game = self.game
        self._states, self._plies = game.create_initial_states(1), 0
        for command in (f"boardsize {game.rows}", "clear_board", f"komi {game.config.komi}"):
            self.send_command(command)
        if handicap := np.flatnonzero(game.stones(self._states[0])).tolist():
            self.send_command(f"set_free_handicap {' '.join(map(game.move_name, handicap))}")

    def __call__(self, states: States, moves: np.ndarray) -> np.ndarray:
        self._send_moves(moves[0])
        reply = self.send_command(f"genmove {self._get_colour()}")
        if reply.lower() == "resign":
            return np.array([RESIGN])
        move = self.game.parse_moves(states, [reply])
        if move[0] == NO_MOVE or not self.game.get_status(self._states).legal[0, move[0]]:
            description = f"{reply[:40]!r}, at move {self._plies + 1}"
            raise AgogoError(f"{self.name} played an illegal move, {description}")
        self._apply_move(move[0])
        return move

    def _send_moves(self, moves: np.ndarray) -> None:
        for move in moves[moves != NO_MOVE][self._plies :]:
            self.send_command(f"play {self._get_colour()} {self.game.move_name(move)}")
            self._apply_move(move)

    def get_final_score(self, moves: np.ndarray) -> str:
        """The engine's score after `moves`, or "" if it gives none."""
        self._send_moves(moves)
        is_supported = self.send_command("known_command final_score") == "true"
        return self.send_command("final_score", may_fail=True) if is_supported else ""

    def send_command(self, command: str, may_fail: bool = False) -> str:
        with suppress(BrokenPipeError):  # _read_line reports the exit
            print(command, file=self._process.stdin, flush=True)
        while not (first := self._read_line(command)).startswith(("=", "?")):
            pass  # such as a banner
        lines = [first[1:], *iter(lambda: self._read_line(command), "")]
        if first[0] == "?" and not may_fail:
            raise AgogoError(f"{self.name} rejected {command!r}: {lines[0].strip()}")
        return "\n".join(lines).strip() if first[0] == "=" else ""

    def close(self) -> None:
        with suppress(OSError, TimeoutExpired), self._process.stdin as stdin:  # type: ignore[union-attr]
            print("quit", file=stdin, flush=True)
            self._process.wait(2)
        self._process.kill()
        self._process.wait()

    def _read_line(self, command: str) -> str:
        try:
            line = self._lines.get(timeout=self._timeout_seconds)
        except queue.Empty:
            cause = f"sent no reply to {command!r} in {self._timeout_seconds:g} s"
            raise AgogoError(f"{self.name} {cause}") from None
        if line is None:
            raise AgogoError(f"{self.name} exited before it replied to {command!r}")
        return line.strip()

    def _get_colour(self) -> str:
        return "bw"[self.game.get_status(self._states).player[0]]

    def _apply_move(self, move: int) -> None:
        self.game.apply_actions(self._states, np.array([move]))
        self._plies += 1
