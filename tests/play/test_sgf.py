import numpy as np
import pytest

from agogo_dist import Agent, AgogoError
from agogo_dist.games.game import NO_MOVE
from agogo_dist.games.go import Go
from agogo_dist.games.random_play import play_random_games
from agogo_dist.play.gtp.review import review_game
from agogo_dist.play.gtp.sgf import read_sgf, write_sgf
from helpers.fixtures import create_untrained_model
from helpers.go_boards import is_legal

GO = Go(size=9)


@pytest.fixture
def write_file(tmp_path):
    def write(content):
        (tmp_path / "game.sgf").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return tmp_path / "game.sgf"

    return write


def read_move_names(path):
    return [f"{'BW'[t.player]}:{GO.move_name(t.move)}" for t in read_sgf(path, GO, 7.5)[1]]


@pytest.mark.parametrize(
    "content",
    [
        "(;GM[1]SZ[9];B[ai];W[];B[tt];W[ia])",
        "\ufeff\r\n(;SZ[9]KM[]\r\n;B[ai]\r\n\r\n;W[tt];C[a note];B[] ;W[ia]\r\n)\r\n",
        "(;SZ[9];B[ai](;W[](;B[];W[ia])(;B[cc]))(;W[dd];B[ee]))",
        "(;CA[Shift_JIS]SZ[9]PB[ゾ表];B[ai]C[表];W[];B[];W[ia])".encode("shift_jis"),
        "(;SZ[9]PB[乗]CA[gbk];B[ai];W[];B[];W[ia])".encode("gbk"),
        "(;SZ[9]PB[Müller]PW[José];B[ai];W[];B[];W[ia])".encode("latin-1"),
        r"(;SZ[9]PB[柯洁]PW[José];B[ai]C[[注\] 好 [3d\]: B[aa\]];W[]C[\\];B[];W[ia])",
        "From: a server (Go)\n( GM[1]SZ[9];B[ai];W[](;B[];W[ia])(;B[cc]))\n[signature]",
        "(;FF[4]SZ[9]GM[1]KM[6.5]SZ[9]GM[1]KM[6.5];B[ai];W[];B[];W[ia])",
        "(;SZ[9:9]CA[]HA[];B[ai];W[];B[];W[ia])",
    ],
)
def test_equivalent_sgf_forms_give_the_same_moves(content, write_file):
    assert read_move_names(write_file(content)) == ["B:A1", "W:pass", "B:pass", "W:J9"]


def test_setup_stones_handicap_and_komi_are_applied(write_file):
    board, _ = read_sgf(write_file("(;SZ[9]HA[2]KM[0.5]AB[cg][gc])"), GO, 7.5)
    assert (board.player, board.komi, board.stones.nonzero()[0].tolist()) == (1, 0.5, [20, 60])
    board, _ = read_sgf(write_file("(;SZ[9]AB[ai:ci]AW[ah];W[ia];AE[bi]PL[W])"), GO, 7.5)
    assert (board.player, board.komi, board.stones[[0, 1, 2, 9, 80]].tolist()) == (
        1,
        7.5,
        [1, 0, 1, 2, 2],
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("(;SZ[9];B[aa];W[bb];B[aa])", "move 3: Black A9: illegal move"),
        ("(;SZ[9];B[aa];W[zz])", r"move 2: W\[zz\] is malformed"),
        ("(;SZ[9];B[aa]W[bb])", "move 1: one node holds two moves"),
        ("(;SZ[9];B[aa];W[bb]", "unexpected end"),
        ("(;SZ[19];B[aa])", "19 x 19, and this model plays 9"),
        ("(;GM[4]SZ[9])", "not a game of Go"),
        ("(;SZ[9]KM[six])", r"KM\[six\]"),
        ("(;SZ[9]CA[klingon])", "unknown encoding"),
        ("(;SZ[9]AB[aa]AW[ab][ba])", "no liberty"),
        ("(;SZ[9])(;SZ[9])", "holds 2 games"),
        ("", "no SGF data"),
        ("(;SZ[9:13])", "9 x 13, and this model plays 9"),
        ("(;SZ[9]KM[6.5]KM[0.5])", r"KM\[6.5\]\[0.5\] is malformed"),
        ("(;SZ[9]PL[3])", r"PL\[3\] is not a colour"),
        ("(;SZ[9]KM[650])", r"KM\[650\] is not a possible komi"),
        ("(;SZ[9]KM[2.75])", r"KM\[2.75\] is not a possible komi"),
        ("(;SZ[9]KM[999]AP[foxwq])", r"KM\[999\] is not a possible komi"),
        ("(;SZ[9]HA[3];W[aa])", r"HA\[3\] has no stones"),
        ("(;SZ[9]HA[10];W[aa])", r"HA\[10\] has no stones"),
        ("(;SZ[9]HA[2];B[aa];W[bb])", r"HA\[2\] has no stones"),
        ("(;SZ[9];B[aa]);W[bb])", r"W\[bb\] is outside the game tree"),
        (r"(;SZ[9];B[aa]C[D:\];W[bb];B[cc])", r"backslash escapes the '\]' before ';W\[bb\]'"),
        ("(;SZ[9];B[aa]C[の表]\n;W[bb])".encode("shift_jis"), r"W\[bb\].*decoded as ISO-8859-1"),
        ("(;SZ[9]PB[許功]KM[0.5];B[aa])".encode("big5"), r"KM\[0.5\].*decoded as ISO-8859-1"),
        ("(;SZ[9];B[aa]C[(乚)];W[bb])".encode("gbk"), r"W\[bb\].*decoded as ISO-8859-1"),
        ("(;SZ[9]CA[UTF-8]PB[José])".encode("latin-1"), r"cannot decode .* CA\[UTF-8\]"),
        ("(;SZ[9];B[aa])".encode("utf-16"), "UTF-16"),
        ("(;SZ[9];B[aa])".encode("utf-16-be"), "UTF-16"),
    ],
)
def test_invalid_sgf_error_names_the_move_or_the_cause(content, message, write_file):
    with pytest.raises(AgogoError, match=f"game.sgf: .*{message}"):
        read_move_names(write_file(content))


@pytest.mark.parametrize("settings", [{}, {"handicap": 3}, {"handicap": 3, "free_handicap": True}])
def test_written_games_round_trip_with_any_player_names(settings, write_file, rng):
    game = Go(size=7, komi=-2.5, **settings)
    for moves in play_random_games(game, 5, rng):
        moves = moves[moves != NO_MOVE].tolist()
        path = write_file(write_sgf(game, moves, ["a];B[aa]\\", "碁"], "B+R"))
        board, sgf_moves = read_sgf(path, Go(size=7), 0)
        end = game.replay_moves([game.format_moves(moves)])[0][0]
        assert ([sgf_move.move for sgf_move in sgf_moves], board.komi) == (moves, -2.5)
        assert np.array_equal(board.stones, game.stones(end).ravel())


def test_review_assigns_the_loss_to_the_losing_pass(write_file):
    path = write_file("(;SZ[9]KM[0.5];B[ee];W[];B[])")
    first, blunder, last = review_game(Agent(create_untrained_model(GO)), path, 8, np.inf)
    assert [(each["move"], each["player"]) for each in (first, last)] == [(1, "B"), (3, "B")]
    assert (blunder["played"], blunder["loss"]) == ("pass", pytest.approx(blunder["value"] + 1))
    assert (last["best"], last["value"], last["loss"]) == ("pass", 1, 0)


@pytest.mark.parametrize(
    ("properties", "expected"),
    [
        ("KM[375]RU[Chinese]AP[GNU Go:3.8]AP[foxwq]", 7.5),
        ("KM[325]RU[Chinese]AP[foxwq]", 6.5),
        ("KM[350]RU[Chinese]AP[foxwq]", 7),
        ("KM[750]RU[Chinese]AP[foxwq]", 7.5),
        ("KM[-375]AP[foxwq]", -7.5),
        ("KM[650]RU[Japanese]AP[foxwq]", 6.5),
        ("KM[50]RU[Japanese]AP[foxwq]", 0.5),
        ("KM[0]RU[Chinese]AP[foxwq]", 0),
        ("KM[6.5]RU[Chinese]AP[foxwq]", 6.5),
        ("KM[-50]", -50),
        (";KM[5.5]", 5.5),
    ],
)
def test_komi_is_converted_to_points(properties, expected, write_file):
    assert read_sgf(write_file(f"(;SZ[9]{properties};B[aa])"), GO, 1)[0].komi == expected


@pytest.mark.parametrize(
    ("content", "black_cells", "player"),
    [
        ("HA[2]", [20, 60], 1),
        ("HA[5]AB[];W[aa]", [20, 24, 40, 56, 60], 0),
        ("HA[2];AB[ai][bi];W[aa]", [0, 1], 0),
        ("HA[2];B[ai];B[bi];W[aa]", [0, 1], 0),
        ("HA[1];B[ai]", [0], 1),
        ("AB[ai]PL[2]", [0], 1),
        (";B[ai];PL[1]", [0], 0),
    ],
)
def test_handicap_properties_set_the_stones_and_the_player(
    content, black_cells, player, write_file
):
    board, _ = read_sgf(write_file(f"(;SZ[9]{content})"), GO, 7.5)
    assert (np.flatnonzero(board.stones == 1).tolist(), board.player) == (black_cells, player)


REPETITION = "AB[ba][cb][da]AW[ab][bb];B[aa];W[ca]"
SUICIDE = "AB[aa]AW[ab][bb][ca]"


@pytest.mark.parametrize(
    ("content", "top_row"),
    [
        (f"{REPETITION};B[ba]", [0, 1, 0, 1]),
        (f"{SUICIDE};B[ba]", [0, 0, 2, 0]),
        ("AW[ab][ba];B[aa]", [0, 2, 0, 0]),
        ("AB[ab][ba]AW[bb][ca];W[aa];B[ba]", [0, 1, 2, 0]),
    ],
    ids=["superko", "suicide", "suicide of one stone", "ko"],
)
def test_a_recorded_move_is_executed_whatever_the_rules(content, top_row, write_file):
    board, _ = read_sgf(write_file(f"(;SZ[9]RU[Chinese]{content})"), GO, 7.5)
    assert board.stones[72:76].tolist() == top_row


@pytest.mark.parametrize(
    ("rules", "expected"),
    [("Japanese", [True, False]), ("New Zealand", [False, True]), ("house", [False, False])],
)
def test_ru_sets_the_moves_that_the_search_may_play(rules, expected, write_file):
    paths = (write_file(f"(;SZ[9]RU[{rules}]{content})") for content in (REPETITION, SUICIDE))
    assert [is_legal(read_sgf(path, GO, 7.5)[0], "XB9") for path in paths] == expected
