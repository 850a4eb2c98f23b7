"""Custom games, through `agogo new-game` and `agogo check`."""

import re
from pathlib import Path

import numpy as np
import pyspiel
import pytest
from click.testing import CliRunner

from agogo_dist import AgogoError
from agogo_dist.cli.main import agogo
from agogo_dist.config.game_spec import parse_game
from agogo_dist.games.game import NO_MOVE, OVER
from agogo_dist.games.random_play import play_random_games
from helpers.fixtures import CONNECT4, create_position

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_cli(*arguments):
    return CliRunner().invoke(agogo, arguments, catch_exceptions=False).stdout


@pytest.fixture
def edit_game_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_cli("new-game", "mine")
    file = Path("mine.py")

    def replace_text(old, new):
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))

    return replace_text


def test_new_game_compiles_and_is_never_overwritten(edit_game_file):
    report = run_cli("check", "mine")
    assert re.search("no error.*length.*branching.*speed.*are compiled", report, re.DOTALL)
    with pytest.raises(AgogoError, match="exists already"):
        run_cli("new-game", "mine")


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (
            "state[:CELLS].all()",
            "not any(x == 0 for x in state.tolist()[:CELLS])",
            r"player: line \d+",
        ),
        ("@staticmethod\n    def play(state", "def play(self, state", "play: it takes self"),
    ],
)
def test_python_fallback_matches_compiled_rules_and_is_reported(old, new, reason, edit_game_file):
    compiled = play_random_games(parse_game(["mine.py"]), 50, np.random.default_rng(0))
    edit_game_file(old, new)
    assert (
        play_random_games(parse_game(["mine.py"]), 50, np.random.default_rng(0)) == compiled
    ).all()
    assert re.search(f"plain Python.*{reason}", run_cli("check", "mine.py"), re.DOTALL)


def test_editing_a_helper_invalidates_the_jit_cache(edit_game_file):
    def get_player_after_win():
        game = parse_game(["mine.py"])
        return game.get_status(create_position(game, "A1 A2 B1 B2 C1")).player[0]

    assert get_player_after_win() == OVER
    edit_game_file("    return count", "    return 0")
    assert get_player_after_win() == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("= 1 - state[TURN]", "= 2 - state[TURN]", "player is not 0, 1 or OVER"),
        (" or state[:CELLS].all()", "", None),  # max_moves ends a full board
        (
            "state[cell] == 0",
            "state[cell] == 0 and cell < 4",
            "not over, but there is no legal move",
        ),
        (
            "            if state[cell]:",
            "            state[cell] *= 2\n            if state[cell]:",
            "observe changed the state",
        ),
        (
            "        if state[WINNER] != N",
            "        state[0] += 1\n        if state[WINNER] != N",
            "changed the state",
        ),
        ("else (-1.0, 1.0)", "else (0.0, 1.0)", "do not sum to zero"),
        (
            "grid.symmetries(ROWS, COLUMNS)",
            "grid.symmetries(COLUMNS, ROWS)",
            r"symmetry \d is wrong",
        ),
        ("state[move] = 1 + state[TURN]", "state[TURN] ^= 1; return", "endless"),
        (
            "state[move] = 1 + state[TURN]",
            "state[move + 3 * (move > 10)] = 1",
            r"line \d+: state\[move \+ 3.*\nIndexError",
        ),
        (
            "count + 1\n",
            "count + 1 // (count - 1) ** 2\n",
            r"line \d+: row, column, count.*\nZeroDivision",
        ),
        ("% COLUMNS] = 1", "% COLUMNS] = np.nan", "NaN"),
    ],
)
def test_violation_is_reported_with_its_moves(old, new, message, edit_game_file):
    edit_game_file(old, new)
    if not message:
        assert "no error" in run_cli("check", "mine.py")
        return
    with pytest.raises(AgogoError, match=message) as raised:
        run_cli("check", "mine.py")
    assert "agogo_dist" not in str(raised.value)
    assert re.search(r"\nMoves that reproduce it: (-|[A-D][1-3]( [A-D][1-3])*)$", str(raised.value))


def test_reported_moves_reproduce_the_violation(edit_game_file):
    edit_game_file("else (-1.0, 1.0)", "else (0.0, 1.0)")
    with pytest.raises(AgogoError) as raised:
        run_cli("check", "mine.py")
    game = parse_game(["mine.py"])
    states = create_position(game, str(raised.value).split(": ")[-1])
    assert game.get_results(states).tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "CELLS = ROWS * COLUMNS",
            "CELLS = ROWS * COLUMN",
            r"mine.py, line \d+: CELLS.*\nNameError",
        ),
        ("class Mine(Rules):", "class Mine(Rules)", "SyntaxError.*mine.py, line"),
        ("class Mine(Rules):", "class Mine:", "must define one game"),
        ("def observe", "def look", "has no observe"),
        ("shape=(2, ROWS, COLUMNS)", "shape=(ROWS, COLUMNS)", "shape"),
        ("[0, NO_WINNER]", "[0.5, NO_WINNER]", "64-bit integers"),
        ("grid.cell_name(move, COLUMNS)", "f'cell {move}'", "no spaces"),
        ("import numpy as np", "import numpy as np\nimport helper", "must be one file"),
    ],
)
def test_invalid_game_file_is_rejected(old, new, message, edit_game_file):
    Path("helper.py").touch()
    edit_game_file(old, new)
    with pytest.raises(AgogoError, match=message):
        run_cli("check", "mine.py")


def test_subclass_can_replace_the_planes_of_a_built_in_game():
    game = parse_game([str(EXAMPLES / "bare_connect4.py"), "columns=8"])
    states = create_position(game, "8 1 8")
    assert game.get_observations(states).shape == (1, 2, 6, 8)
    indices = np.argwhere(game.get_observations(states)[0])
    assert indices.tolist() == [[0, 0, 0], [1, 0, 7], [1, 1, 7]]
    assert "are compiled" in run_cli("check", str(EXAMPLES / "bare_connect4.py"))
    assert CONNECT4.encoding.shape == (18, 6, 7)


def test_kalah_example_matches_openspiel_mancala(rng):
    game = parse_game([str(EXAMPLES / "kalah.py")])
    for moves in play_random_games(game, 300, rng):
        state = game.create_initial_states(1)
        oracle = pyspiel.load_game("mancala").new_initial_state()
        for move in moves[moves != NO_MOVE]:
            player, status = oracle.current_player(), game.get_status(state)
            assert status.player[0] == player
            assert (1 + 7 * player + status.legal[0].nonzero()[0]).tolist() == sorted(
                oracle.legal_actions()
            )
            oracle.apply_action(1 + 7 * player + move)
            game.apply_actions(state, np.array([move]))
        assert oracle.is_terminal()
        assert game.get_status(state).result[0] == oracle.returns()[0]
