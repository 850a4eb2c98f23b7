import io
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from agogo_dist.games.go import Go
from agogo_dist.mcts.predictor import predict_uniform
from agogo_dist.play.gtp import engine as engine_module
from agogo_dist.play.gtp.clock import Clock
from agogo_dist.play.gtp.commands import Commands
from agogo_dist.play.gtp.engine import Engine
from agogo_dist.play.gtp.protocol import serve_gtp
from helpers.fixtures import create_arbitrary_predictor, create_untrained_model
from helpers.go_boards import parse_board, play_moves

FINISHED = """
    . X . X O . O
    X X X X O O O
    . X . X O . O
    X X X X O O O
    . X . X O . O
    X X X X O O O
    . X . X O . .
"""
DEAD_STONE = """
    . X . X O . O
    X X X X O O O
    . . . X O . O
    . O . X O O O
    . . . X O . O
    X X X X O O O
    . X . X O . O
"""


def create_handler(size=9, board=None, simulations=20, resign=0.0):
    game = board.game if board else Go(size=size)
    handler = Commands(Engine(game, create_arbitrary_predictor(game), 0), simulations, resign)
    handler.board = board or handler.board
    return handler


def send_commands(handler, text):
    output = io.StringIO()
    serve_gtp(handler, io.StringIO(text.replace("; ", "\n")), output)
    assert output.getvalue().endswith("\n\n")
    return [reply.strip() for reply in output.getvalue()[:-2].split("\n\n")]


def test_lines_are_parsed_as_gtp_specifies():
    text = "1 protocol_version\r\n\n  # nothing\n\t22\tknown_command\x07 undo # why\n7\nquit\nname"
    assert send_commands(create_handler(), text) == ["=1 2", "=22 true", "?7 unknown command", "="]


def test_list_commands_includes_the_standard_commands():
    expected = (
        "protocol_version name version known_command list_commands quit boardsize clear_board"
    )
    expected += " komi play genmove undo showboard loadsgf fixed_handicap place_free_handicap"
    expected += (
        " set_free_handicap time_settings time_left final_score final_status_list lz-analyze"
    )
    assert set(expected.split()) <= set(send_commands(create_handler(), "list_commands")[0].split())


@pytest.mark.parametrize(
    "line",
    [
        "play b E5",
        "play b",
        "play x A1",
        "play b I1",
        "play b K1",
        "play b A10",
        "play b A1 A2",
        "play w E5",
        "genmove",
        "genmove red",
        "boardsize 19",
        "boardsize x",
        "boardsize -9",
        "komi nan",
        "komi 1e9",
        "komi",
        "fixed_handicap 2",
        "place_free_handicap 2",
        "set_free_handicap A1 A2",
        "loadsgf missing.sgf",
        "loadsgf .",
        "time_settings 1",
        "time_settings -1 0 0",
        "time_left b x 0",
        "final_status_list all",
        "lz-analyze b x",
        "lz-analyze avoid b E5",
        "lz-analyze avoid b E5 0",
        "lz-analyze allow b A1,,A2 1",
        "lz-genmove_analyze b allow b A1:pass 1",
        "lz_analyze",
        "é",
    ],
)
def test_invalid_command_gets_one_error_and_changes_nothing(line):
    handler = create_handler()
    send_commands(handler, "play B e5")
    before = handler.board.states.copy()
    (reply,) = send_commands(handler, line)
    assert re.fullmatch(r"\? \w.*", reply)
    assert (handler.board.states == before).all()


def test_undo_restores_captures_and_keeps_the_latest_komi():
    text = (
        "play b A1; play w A2; showboard; play w B1; komi 0.5; undo; showboard; undo; final_score"
    )
    replies = send_commands(create_handler(3), f"{text}; undo; undo")
    assert replies[2] == replies[6]
    assert re.fullmatch(r"= [BW]\+\d\.5", replies[8])
    assert replies[-2:] == ["=", "? cannot undo"]


def test_handicap_commands_validate_and_place_stones():
    handler = create_handler()
    assert send_commands(handler, "fixed_handicap 10; fixed_handicap 3; undo") == [
        "? invalid number of stones",
        "= C3 G7 C7",
        "? cannot undo",
    ]
    for count in (12, 80):
        reply = send_commands(handler, f"clear_board; place_free_handicap {count}")[1]
        assert len(set(reply.split()[1:])) == handler.board.stones.sum() == count
    text = (
        "clear_board; set_free_handicap A1 A1; set_free_handicap A1 pass; set_free_handicap A1 b2"
    )
    assert send_commands(handler, text)[1:] == ["? bad vertex list", "? bad vertex list", "="]
    assert handler.board.stones.nonzero()[0].tolist() == [0, 10]


def test_loadsgf_stops_before_the_move_named(tmp_path):
    (tmp_path / "g.sgf").write_text("(;SZ[9]KM[3];B[aa];W[bb];B[cc])")
    handler = create_handler()
    assert send_commands(handler, f"loadsgf {tmp_path}/g.sgf 3; play b C7") == ["=", "="]
    assert (handler.board.komi, handler.board.stones.sum()) == (3, 4)


@pytest.mark.parametrize(("komi", "score"), [(0.5, "B+6.5"), (7, "0"), (20, "W+13")])
def test_engine_passes_in_a_finished_game_and_scores_with_the_given_komi(komi, score):
    text = f"komi {komi}; play w pass; genmove b; genmove w; final_score"
    assert send_commands(create_handler(board=parse_board(FINISHED)), text)[2:] == [
        "= pass",
        "= pass",
        f"= {score}",
    ]


def test_engine_captures_dead_stones_before_passing():
    handler = create_handler(board=parse_board(DEAD_STONE, komi=6.5))
    assert send_commands(handler, "final_status_list dead; final_score") == ["= B4", "= B+0.5"]
    replies = send_commands(handler, "; ".join(["play w pass; genmove b"] * 9))
    assert (replies[1], replies[-1]) != ("= pass", "= pass")
    assert replies[-1] == "= pass"
    assert handler.game.get_status(handler.board.states).result[0] == 1


def test_engine_does_not_follow_an_early_pass_with_a_losing_pass():
    assert (
        send_commands(create_handler(), "play b E5; play w D5; play w pass; genmove b")[-1]
        != "= pass"
    )


def test_engine_connects_a_stone_in_atari_before_passing():
    diagram = """
        X . . . . . .
        X X X X X X .
        X O O X O X X
        X O . O O O X
        X O O . O O X
        X O . O . O X
        O . O . O O O
    """
    replies = send_commands(
        create_handler(board=parse_board(diagram, komi=7.5)),
        "play b pass; genmove w; " * 2 + "name",
    )
    assert (replies[1], replies[3]) == ("= B1", "= pass")


def test_engine_passes_in_a_seki():
    diagram = """
        . X . X O . O
        X X X X O O O
        . X . X O . O
        X X X X O O O
        X O O O X X O
        X O O . X X O
        X O O . X X O
    """
    replies = send_commands(
        create_handler(board=parse_board(diagram)), "final_status_list seki; genmove b; genmove w"
    )
    assert replies == ["= B1 C1 B2 C2 B3 C3 D3\nE1 F1 E2 F2 E3 F3", "= pass", "= pass"]


@pytest.mark.parametrize(("threshold", "resigns"), [(0.05, True), (0, False)])
def test_engine_resigns_only_below_its_threshold(threshold, resigns):
    def predict_black_loss(leaves):
        return predict_uniform(leaves)._replace(
            values=2.0 * game.get_status(leaves.states).player - 1
        )

    game = Go()
    handler = Commands(Engine(game, predict_black_loss, 0), 20, threshold)
    assert (send_commands(handler, "genmove b") == ["= resign"]) == resigns
    assert send_commands(handler, "genmove w") != ["= resign"]


def test_tree_is_reused_between_moves_but_not_after_a_komi_change():
    handler = create_handler(3, simulations=300)

    def count_visits():
        return sum(line.visits for line in handler.engine.search.get_variations())

    send_commands(handler, "genmove b")
    assert count_visits() == 300
    send_commands(handler, "genmove w")
    assert count_visits() > 320
    send_commands(handler, "komi 1.5; genmove b")
    assert count_visits() == 300


def test_the_tree_stops_growing_at_its_limit(monkeypatch):
    handler = create_handler(simulations=500)
    monkeypatch.setattr(engine_module, "MAX_TREE_BYTES", 100 * handler.engine.search.node_bytes)
    send_commands(handler, "reg_genmove b; reg_genmove b")
    assert sum(line.visits for line in handler.engine.search.get_variations()) == 100


@pytest.mark.parametrize("timing", [(30, 0, 0), (5, 10, 5), (0, 1, 1), (1, 0, 0)])
def test_a_long_game_never_runs_out_of_time(timing):
    clock, (time_left, period, stones), stones_left = Clock(*timing), timing, 0
    for move in range(150):
        seconds = clock.get_move_budget(max(0, 81 - 2 * move)) + 0.004
        clock.record_move(seconds)
        time_left -= seconds
        if time_left < 0 and stones and not stones_left:
            time_left, stones_left = time_left + period, stones
        assert time_left >= 0
        if stones_left:
            time_left, stones_left = (
                (time_left, stones_left - 1) if stones_left > 1 else (period, stones)
            )


def test_the_clock_ends_a_search_that_has_no_other_limit():
    handler = create_handler(simulations=None)
    send_commands(handler, "time_settings 600 0 0; time_left b 0 0; genmove b")
    assert not handler.engine.search.get_variations()


def test_the_real_command_streams_analysis_until_the_next_command(tmp_path):
    """The manual's command, started as Sabaki does: in the program's directory, with no PATH."""
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs/go9").write_bytes(create_untrained_model(Go(size=5)).encode())
    manual = (Path(__file__).parents[2] / "docs/go.md").read_text()
    script = re.search(r"## GTP.*?```sh(.*?)```", manual, re.S)[1]
    bin_directory = Path(sys.executable).parent
    printed = subprocess.check_output(
        script, shell=True, cwd=tmp_path, env={"PATH": str(bin_directory)}, input="", text=True
    )
    command = [*shlex.split(printed), "--rules=NZ", "--resign=0", "--simulations=8"]
    options = {"cwd": bin_directory, "env": os.environ | {"PATH": os.defpath}}
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True, **options) as process:
        print("3 lz-analyze b 5", file=process.stdin, flush=True)
        assert process.stdout.readline() == "=3 \n"
        info = r"info move (\w+) visits \d+ winrate \d+ prior \d+ lcb \d+ order \d+ pv \1( \w+)*?"
        lines = [process.stdout.readline() for _ in range(3)]
        assert all(re.fullmatch(f"(?:{info} ?)+\n", line) for line in lines)
        visits = [sum(map(int, re.findall(r"visits (\d+)", line))) for line in lines]
        assert visits[0] < visits[2]
        suicide = "play b A1\nplay w A2\nplay w B2\nplay w C1\nlz-genmove_analyze b allow b B1 1"
        print(f"{suicide}\nname\nquit", file=process.stdin, flush=True)
        assert process.wait(60) == 0  # with its input still open
        expected = r"(info.*\n)*\n(= \n\n){4}= \n(info.*\n)+play B1\n\n= agogo-dist\n\n= \n\n"
        assert re.fullmatch(expected, process.stdout.read())


def test_board_accepts_moves_beyond_max_moves():
    board = parse_board(FINISHED)
    assert not play_moves(board, "Xpass " * 2 * board.game.max_moves).is_over


def get_variations(reply):
    """The principal variations of the last line of analysis."""
    line = [line for line in reply.splitlines() if line.startswith("info")][-1]
    return [info.partition(" pv ")[2].split() for info in line.split("info ")[1:]]


def test_an_opponents_ko_capture_is_executed_but_the_engine_plays_none():
    handler = create_handler(board=parse_board(". . . .\n. . . .\nX O . .\n. X O ."))
    replies = send_commands(
        handler, "play w A1; lz-genmove_analyze b allow b B1,D4 1; undo; play b B1"
    )
    assert (get_variations(replies[1])[0][0], replies[3]) == ("D4", "=")
    assert handler.board.stones[:3].tolist() == [0, 1, 2]


def test_the_rules_of_a_loaded_file_apply_until_the_board_is_cleared(tmp_path):
    (tmp_path / "g.sgf").write_text("(;SZ[5]RU[NZ]AB[ae]AW[ad][bd][ce])")
    handler, suicide = create_handler(5), "lz-genmove_analyze b allow b B1 1"
    assert send_commands(handler, f"loadsgf {tmp_path}/g.sgf; {suicide}")[-1].endswith("play B1")
    text = f"clear_board; play b A1; play w A2; play w B2; play w C1; {suicide}"
    assert send_commands(handler, text)[-1].endswith("play pass")


def test_genmove_analyze_reports_then_plays_although_a_command_is_waiting():
    handler = create_handler(simulations=50)
    reply, _ = send_commands(handler, "4 lz-genmove_analyze w 1000; name")
    first, *_, final_analysis, last = reply.splitlines()
    move = get_variations(reply)[0][0]
    assert (first, last) == ("=4 ", f"play {move}")
    assert sum(map(int, re.findall(r"visits (\d+)", final_analysis))) == 50
    assert reply.count("\ninfo") == 2  # after the first visit, and at the end
    assert send_commands(handler, f"play b {move}; undo; undo") == [
        "? illegal move",
        "=",
        "? cannot undo",
    ]


def test_avoid_and_allow_apply_to_their_colour_and_depth():
    handler = create_handler(5, simulations=300)
    tags = "allow b A1:B2 1 avoid w A1:E4,pass 4 allow black E1 1"
    variations = get_variations(
        send_commands(handler, f"lz-genmove_analyze b {tags} minmoves 25")[0]
    )
    assert {moves[0] for moves in variations} == {"A1", "A2", "B1", "B2", "E1"}
    assert {move[1] for moves in variations for move in moves[1:4:2]} == {"5"}
    assert {move for moves in variations for move in moves[2:3]} - {"A1", "A2", "B1", "B2", "E1"}


def test_a_restricted_analysis_neither_reuses_nor_leaves_a_tree():
    handler = create_handler(3, simulations=100)
    text = "reg_genmove b; lz-analyze 1 avoid b A1:C2 30 minmoves 9; lz-analyze 1 minmoves 9"
    _, restricted, unrestricted = send_commands(handler, text)
    assert {moves[0] for moves in get_variations(restricted)} == {"A3", "B3", "C3"}
    assert len(get_variations(unrestricted)) == 9


def test_pass_and_resign_can_be_avoided():
    handler = create_handler(board=parse_board(FINISHED), resign=1.0)
    reply = send_commands(handler, "play b pass; lz-genmove_analyze w avoid w pass,resign 1")[-1]
    assert re.search(r"\nplay [A-G]\d$", reply)


def test_negative_time_left_means_no_time():
    handler = create_handler(simulations=None)
    assert send_commands(handler, "time_settings 600 0 0; time_left w -3 0; genmove w")[1] == "="
    assert not handler.engine.search.get_variations()


def test_an_error_in_the_reader_thread_is_raised_after_the_earlier_replies():
    def read_lines():
        yield "name"
        raise OSError("read failed")

    output = io.StringIO()
    with pytest.raises(OSError, match="read failed"):
        serve_gtp(create_handler(), read_lines(), output)
    assert output.getvalue() == "= agogo-dist\n\n"
