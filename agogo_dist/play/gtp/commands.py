"""The command handlers of the GTP server, `agogo gtp`."""

import inspect
import math
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import numpy as np

from agogo_dist.config.schema import MAX_SIMULATIONS
from agogo_dist.games.game import States
from agogo_dist.games.go import format_score, get_handicap_cells, get_max_fixed_handicap
from agogo_dist.games.stones import EMPTY
from agogo_dist.play.gtp.analysis import AnalysisRequest, AnalysisWriter, parse_analysis_request
from agogo_dist.play.gtp.arguments import parse_colour, parse_count, parse_move, parse_number
from agogo_dist.play.gtp.board import GoBoard
from agogo_dist.play.gtp.clock import Clock
from agogo_dist.play.gtp.endgame import Endgame
from agogo_dist.play.gtp.engine import Engine, SearchCallback
from agogo_dist.play.gtp.protocol import Reply, Stream
from agogo_dist.play.gtp.restrictions import RestrictedGo
from agogo_dist.play.gtp.sgf import read_sgf
from agogo_dist.play.interfaces import RESIGN
from agogo_dist.utils.errors import AgogoError

UNTIMED_SIMULATIONS = 800
HANDICAP_RESIGN_FRACTION = 0.5
"""In a handicap game, White does not resign until this fraction of the board is filled."""
MAX_POLL_SECONDS = 0.1


class Commands:
    """Each `do_` method is a command, and takes its arguments as text."""

    def __init__(self, engine: Engine, simulations: int | None, resign_below: float) -> None:
        """With no `simulations`, the clock alone limits a search, if there is a clock."""
        self.engine, self.game = engine, engine.game
        self.simulations, self.resign_below = simulations, resign_below
        self.board = GoBoard(self.game, self.game.config.komi)
        self._time_settings: tuple[float, float, int] = math.inf, 0.0, 0
        self.do_clear_board()
        self._commands: dict[str, Callable[..., Reply]] = {
            name[3:].replace("lz_", "lz-"): method
            for name, method in inspect.getmembers(self)
            if name.startswith("do_")
        }

    def __call__(self, name: str, arguments: list[str]) -> Reply:
        if name not in self._commands:
            raise AgogoError("unknown command")
        try:
            inspect.signature(self._commands[name]).bind(*arguments)
        except TypeError:
            raise AgogoError("syntax error") from None
        return self._commands[name](*arguments)

    def warm_up(self) -> None:
        """Load the JIT-compiled code before the clock starts."""
        for _ in range(2):
            self.engine.run_search(self.board.states, 2, math.inf)
        Endgame(self.game, self.board.states, rollout_count=2).is_finished  # noqa: B018

    # Administration

    def do_protocol_version(self) -> str:
        return "2"

    def do_name(self) -> str:
        return "agogo-dist"

    def do_version(self) -> str:
        return version("agogo-dist")

    def do_known_command(self, name: str) -> str:
        return str(name in self._commands).lower()

    def do_list_commands(self) -> str:
        return "\n".join(self._commands)

    def do_quit(self) -> None:
        pass

    # Setup

    def do_boardsize(self, size: str) -> None:
        if parse_count(size) != self.game.rows:
            raise AgogoError("unacceptable size")
        self.do_clear_board()

    def do_clear_board(self) -> None:
        self.board = GoBoard(self.game, self.board.komi)
        self._clocks = Clock(*self._time_settings), Clock(*self._time_settings)

    def do_komi(self, komi: str) -> None:
        self.board.set_komi(parse_number(komi))

    def do_fixed_handicap(self, count: str) -> str:
        size = self.game.rows
        stones = self._check_handicap_count(parse_count(count), get_max_fixed_handicap(size))
        return self._place_handicap(get_handicap_cells(size, stones))

    def do_place_free_handicap(self, count: str) -> str:
        size = self.game.rows
        stones = self._check_handicap_count(parse_count(count), self.game.pass_move - 1)
        cells = get_handicap_cells(size, min(stones, get_max_fixed_handicap(size)))
        while len(cells) < stones:
            trial = GoBoard(self.game, self.board.komi)
            trial.set_up(cells)
            is_empty = np.append(trial.stones == EMPTY, False)
            allowed = self.game.get_status(trial.states).legal[0] & is_empty
            cells.append(int(self.engine.run_search(trial.states, 0, math.inf, allowed).move[0]))
        return self._place_handicap(cells)

    def do_set_free_handicap(self, *vertices: str) -> None:
        cells = [parse_move(self.board, vertex) for vertex in vertices]
        if self.game.pass_move in cells or not 2 <= len(set(cells)) == len(cells):
            raise AgogoError("bad vertex list")
        self._check_handicap_count(len(cells), self.game.pass_move - 1)
        self._place_handicap(cells)

    def do_loadsgf(self, file: str, move_number: str | None = None) -> None:
        limit = [max(0, parse_count(move_number) - 1)] if move_number else []
        try:
            self.board = read_sgf(Path(file), self.game, self.board.komi, *limit)[0]
        except (AgogoError, OSError) as error:
            raise AgogoError(f"cannot load file: {error}") from None

    # Play

    def do_play(self, colour: str, vertex: str) -> None:
        self.board.play(parse_colour(colour), parse_move(self.board, vertex))

    def do_genmove(self, colour: str) -> str:
        return self._play_generated_move(AnalysisRequest(parse_colour(colour)), None)

    def do_reg_genmove(self, colour: str) -> str:
        return self._generate_move(AnalysisRequest(parse_colour(colour)), None)

    def do_lz_genmove_analyze(self, *arguments: str) -> Stream:
        """Like genmove, it completes even if the next command has arrived."""
        request = parse_analysis_request(self.board, arguments)

        def stream(send_line: Callable[[str], None], _: Callable[[], bool]) -> None:
            writer = AnalysisWriter(request, send_line)
            send_line(f"play {self._play_generated_move(request, writer.write_line)}")

        return stream

    def do_undo(self) -> None:
        self.board.undo()

    def do_time_settings(self, main: str, period: str, stones: str) -> None:
        self._time_settings = parse_number(main, 0), parse_number(period, 0), parse_count(stones)
        self._clocks = Clock(*self._time_settings), Clock(*self._time_settings)

    def do_time_left(self, colour: str, seconds: str, stones: str) -> None:
        clock = self._clocks[parse_colour(colour)]
        time_left = max(0.0, parse_number(seconds)), parse_count(stones)  # negative on timeout
        if clock.stones or not clock.period:  # some programs send zeros when there is no limit
            clock.set_time_left(*time_left)

    # Scoring and analysis

    def do_showboard(self) -> str:
        return "\n" + self.game.draw(self.board.states[0])

    def do_final_score(self) -> str:
        return format_score(Endgame(self.game, self.board.states).score)

    def do_final_status_list(self, status: str) -> str:
        chains = Endgame(self.game, self.board.states).chains.get(status.lower())
        if chains is None:
            raise AgogoError("syntax error")
        return "\n".join(" ".join(map(self.game.move_name, chain)) for chain in chains)

    def do_lz_analyze(self, *arguments: str) -> Stream:
        request = parse_analysis_request(self.board, arguments)
        states = self.board.get_states_for(request.player)

        def stream(send_line: Callable[[str], None], has_next_command: Callable[[], bool]) -> None:
            engine, writer = self._get_engine(request, states), AnalysisWriter(request, send_line)
            while True:
                deadline = time.monotonic() + min(request.interval, MAX_POLL_SECONDS)
                engine.run_search(states, MAX_SIMULATIONS, deadline)
                time.sleep(max(0.0, deadline - time.monotonic()))  # the tree is full, or proven
                writer.write_line(engine.search.tree_batch)
                if has_next_command():
                    return

        return stream

    def _get_engine(self, request: AnalysisRequest, states: States) -> Engine:
        """A restricted search has its own tree, so that no other search reuses it."""
        if not request.restrictions:
            return self.engine
        restricted = RestrictedGo(self.game, states, request.restrictions)
        return Engine(self.game, self.engine.predictor, 0, restricted)

    def _play_generated_move(self, request: AnalysisRequest, callback: SearchCallback) -> str:
        start_time, name = time.monotonic(), self._generate_move(request, callback)
        if name != "resign" and not self.board.is_over:
            self.board.play(request.player, parse_move(self.board, name))
        elif name != "resign":
            self.board.record_no_op()
        self._clocks[request.player].record_move(time.monotonic() - start_time)
        return name

    def _generate_move(self, request: AnalysisRequest, callback: SearchCallback) -> str:
        player, board = request.player, self.board
        if board.is_over:
            return "pass"
        states, is_empty = board.get_states_for(player), board.stones == EMPTY
        seconds = self._clocks[player].get_move_budget(int(is_empty.sum()))
        default = UNTIMED_SIMULATIONS if seconds == math.inf else MAX_SIMULATIONS
        engine = self._get_engine(request, states)
        engine.simulations = default if self.simulations is None else self.simulations
        is_early = player and board.handicap and 1 - is_empty.mean() < HANDICAP_RESIGN_FRACTION
        resign_below = 0.0 if is_early or not request.may_resign else self.resign_below
        move = engine.choose_move(states, seconds, resign_below, callback)
        return "resign" if move == RESIGN else self.game.move_name(move)

    def _check_handicap_count(self, count: int, max_count: int) -> int:
        if self.board.stones.any():
            raise AgogoError("board not empty")
        if not 2 <= count <= max_count:
            raise AgogoError("invalid number of stones")
        return count

    def _place_handicap(self, cells: list[int]) -> str:
        self.board.place_handicap(cells)
        return " ".join(map(self.game.move_name, cells))
