"""`agogo play`: a game against an agent, in the terminal."""

from agogo_dist.games.game import OVER, States
from agogo_dist.play.agent import PLAY_SEARCH_CONFIG, Agent, check_simulations
from agogo_dist.play.render.board_view import create_board_view
from agogo_dist.utils.errors import AgogoError

HELP = "Type a move, or: hint, undo, moves, strength LEVEL, help, quit"


class TerminalGame:
    def __init__(
        self, agent: Agent, seat: int, simulations: int, strengths: dict[str, int]
    ) -> None:
        check_simulations(simulations)
        self.agent, self.seat, self.simulations = agent, seat, simulations
        self.strengths = strengths
        self.moves: list[str] = []
        self._user_plies: list[int] = []
        """The ply index of each of the user's moves."""

    def run(self) -> None:
        game = self.agent.game
        print(f"{game}. You move {('first', 'second')[self.seat]}.\n{HELP}")
        while (player := game.get_status(self._get_states()).player[0]) != OVER:
            if player != self.seat:
                self._play_agent_move()
                continue
            self._print_board()
            if not self._read_user_move():
                return
        self._print_board()
        result = game.get_status(self._get_states()).result[0] * (1 - 2 * self.seat)
        outcome = "You win" if result > 0 else "The agent wins" if result < 0 else "A draw"
        margin = create_board_view(game, self._get_states()).margin
        print(f"{outcome}." if margin is None else f"{outcome} by {margin:g}.")
        print("Moves:", *self.moves)

    def _play_agent_move(self) -> None:
        move = self.agent.analyze(self.moves, self.simulations).best
        assert move is not None
        self.moves.append(move)
        print(f"The agent plays {move}.")

    def _read_user_move(self) -> bool:
        """Run commands until the position changes. False if the user quits."""
        move_count = len(self.moves)
        while len(self.moves) == move_count:
            try:
                words = input("Your move: ").split()
            except EOFError:
                print()
                return False
            if [word.lower() for word in words] in (["quit"], ["exit"]):
                return False
            try:
                self._run_command(words)
            except AgogoError as error:
                print(f"Error: {error}")
        return True

    def _run_command(self, words: list[str]) -> None:
        match [word.lower() for word in words]:
            case ["hint"]:
                simulations = max(self.simulations, PLAY_SEARCH_CONFIG.simulations)
                hint = self.agent.analyze(self.moves, simulations)
                print(f"Hint: {hint.best} (your value: {hint.value:+.2f}, from -1 to 1)")
            case ["undo"]:
                if not self._user_plies:
                    raise AgogoError("there is no move of yours to undo")
                del self.moves[self._user_plies.pop() :]
            case ["moves"]:
                print(*self.agent.analyze(self.moves, 0).policy)
            case ["strength", *level]:
                self._set_strength(" ".join(level))
            case [word] if word not in ("help", "?"):
                self.agent.game.replay_moves([self.moves + words])
                self._user_plies.append(len(self.moves))
                self.moves += words
            case _:
                print(HELP)

    def _set_strength(self, level: str) -> None:
        if level not in self.strengths and not level.isdecimal():
            raise AgogoError(f"a strength is {', '.join(self.strengths)} or a count of simulations")
        simulations = self.strengths[level] if level in self.strengths else int(level[:12])
        check_simulations(simulations)
        self.simulations = simulations
        print(f"The agent now uses {simulations:,} simulations a move.")

    def _get_states(self) -> States:
        return self.agent.game.replay_moves([self.moves])[0]

    def _print_board(self) -> None:
        print(f"\n{self.agent.game.draw(self._get_states()[0])}\n")
