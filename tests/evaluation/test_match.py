import json
import math
import sys
import tracemalloc
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from sgfmill import sgf

from agogo_dist import AgogoError, api, read_games
from agogo_dist.cli.main import agogo
from agogo_dist.evaluation.elo import estimate_elo
from agogo_dist.evaluation.match import Match, MatchConfig
from agogo_dist.games.go import Go
from helpers.fixtures import CONNECT4, TICTACTOE, create_untrained_model
from helpers.go_boards import GNUGO_COMMAND, requires_gnugo

FAILING_ENGINE = """
import sys
games = 0
for line in sys.stdin:
    games += line.startswith("clear_board")
    reply = ""
    if line.startswith("genmove"):
        reply = "resign" if games < 3 else eval(sys.argv[1])
    print(f"= {reply}\\n", flush=True)
"""


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    games = {"c4": CONNECT4, "ttt": TICTACTOE, "go5": Go(size=5), "go5k": Go(size=5, komi=0.5)}
    for name, game in games.items():
        (tmp_path / name).write_bytes(create_untrained_model(game).encode())
    return tmp_path


def run_match(*arguments):
    words = ["match", *map(str, arguments), "--out", "out", "--json"]
    result = CliRunner().invoke(agogo, words, catch_exceptions=False)
    return json.loads(result.stdout) | {"stderr": result.stderr}


def test_the_summary_agrees_with_the_saved_games(directory):
    summary = run_match("rollout:30", "random", "--game", "mnk rows=3 columns=3 k=3", "--games", 61)
    games = [line.split() for line in (directory / "out/moves.txt").read_text().splitlines()]
    results = TICTACTOE.get_status(TICTACTOE.replay_moves(games)[0]).result
    for seat, own in (("first", results[::2]), ("second", -results[1::2])):
        assert list(summary["seats"][seat].values()) == [(own == r).sum() for r in (1, 0, -1)]
    assert (summary["games"], summary["distinct_games"]) == (61, len(set(map(tuple, games))))
    assert 0 < summary["elo_low"] < summary["elo"]


def test_a_model_against_itself_is_even_on_distinct_pairs():
    summary = run_match("c4", "c4", "--games", 40, "--simulations", 0)
    assert (summary["score"], summary["elo"]) == (0.5, 0)
    assert 15 < summary["distinct_games"] <= 20
    assert summary["elo_low"] == pytest.approx(-summary["elo_high"])


def test_elo_interval_has_95_percent_coverage(rng):
    true_elo, covered_count = 400 * math.log10(0.7 / 0.3), 0
    for _ in range(1000):
        probabilities = np.repeat(rng.choice([0.45, 0.95], 40), 2)  # some openings suit one player
        elo = estimate_elo(
            (2, wins) for wins in (rng.random(80) < probabilities).reshape(40, 2).sum(1)
        )
        covered_count += elo.low <= true_elo <= elo.high
    assert 930 <= covered_count <= 975


def test_all_wins_give_a_finite_lower_elo_bound():
    elo = estimate_elo([(2, 2.0)] * 10)
    assert (elo.difference, elo.high, round(elo.low)) == (math.inf, math.inf, 166)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("c4 ttt", "different games"),
        ("go5 go5k", "choose between them with --game"),
        ("go5 random --game komi", "different games"),
        ("random rollout:5", "name the game"),
        ("c4 rollout:x", "expected a count"),
        ("c4 rollout:999999999", "simulations must be"),
        ("c4 gtp:gnugo", "is for Go"),
        ("go5 gtp:./no-such-program", "cannot start"),
        ("c4 randon", "no model file"),
    ],
)
def test_invalid_players_or_games_raise_an_error_with_the_cause(arguments, message):
    with pytest.raises(AgogoError, match=message):
        run_match(*arguments.split())


@pytest.mark.parametrize(
    ("action", "message"),
    [("exit()", "exited"), ("'\"Z99\"'", "played an illegal move, 'Z99'"), ("input()", "no reply")],
)
def test_engine_failure_names_the_engine_and_keeps_earlier_games(action, message, directory):
    (directory / "fake.py").write_text(FAILING_ENGINE)
    with pytest.raises(AgogoError, match=f"in game 3, .*fake.py.*{message}.*2 games before it"):
        run_match(
            "go5", f"gtp:{sys.executable} fake.py {action}", "--simulations", 2, "--timeout", 3
        )
    roots = [
        sgf.Sgf_game.from_bytes(p.read_bytes()).root for p in sorted(directory.glob("out/*.sgf"))
    ]
    assert [root.get("RE") for root in roots] == ["B+R", "W+R"]


@requires_gnugo
def test_games_against_gnu_go_end_with_an_undisputed_score(directory):
    gnugo = f"gtp:{GNUGO_COMMAND} --positional-superko --never-resign --capture-all-dead --level 1"
    summary = run_match("rollout:30", gnugo, "--game", "go size=7", "--games", 4)
    assert (summary["games"], summary["stderr"]) == (4, "")
    for path in directory.glob("out/*.sgf"):
        last_two = sgf.Sgf_game.from_bytes(path.read_bytes()).get_main_sequence()[-2:]
        assert [node.get_move()[1] for node in last_two] == [None, None]


SCRIPTED_ENGINE = """
import sys
moves = iter(sys.argv[1:])
for line in iter(input, "quit"):
    reply = next(moves, "resign") if line.startswith("genmove") else ""
    print("=", reply, end="\\n\\n", flush=True)
"""


def play_scripted_match(directory, black_moves, white_moves):
    (directory / "scripted.py").write_text(SCRIPTED_ENGINE)
    players = (f"gtp:{sys.executable} scripted.py {moves}" for moves in (black_moves, white_moves))
    return run_match(*players, "--game=go size=5", "--games=1", "--opening-moves=0")


@pytest.mark.parametrize(
    ("black_moves", "white_moves"),
    [("B1 C2 D1 A1 B1", "A2 B2 E5 C1"), ("A1 E5 E4 B1", "A2 B2 C1")],
    ids=["superko", "suicide"],
)
def test_engine_may_play_what_any_rule_set_allows(black_moves, white_moves, directory):
    assert play_scripted_match(directory, black_moves, white_moves)["wins"] == 1
    assert next(read_games("out")).moves[-1] == "B1"
    CliRunner().invoke(agogo, ["gif", "out", "game.gif"], catch_exceptions=False)


def test_engine_may_not_retake_a_ko_immediately(directory):
    with pytest.raises(AgogoError, match="illegal move, 'B1', at move 7"):
        play_scripted_match(directory, "A2 B1 E5 B1", "B2 C1 A1")


@pytest.mark.parametrize("path", ["docs/go.md", "benchmarks/go_strength.py"])
def test_gnu_go_is_started_with_the_default_ko_rule(path):
    lines = (Path(__file__).parents[2] / path).read_text().splitlines()
    assert {"--positional-superko" in line for line in lines if "--mode gtp" in line} == {True}


def measure_peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_the_first_game_of_a_long_match_needs_little_memory_and_few_moves(monkeypatch):
    game, batch_sizes = Go(size=5), []

    def create_player(*_):
        return lambda states, _: batch_sizes.append(len(states)) or np.full(len(states), 25)

    def play_first_game():
        with closing(
            Match(["random"] * 2, MatchConfig(games=100_000), game, []).play_games()
        ) as records:
            next(records)

    monkeypatch.setattr("agogo_dist.evaluation.match.create_player", create_player)
    play_first_game()  # loads the compiled rules
    assert measure_peak_bytes(play_first_game) < 20e6
    assert max(batch_sizes) == 1


def test_memory_does_not_grow_with_the_game_count(monkeypatch):
    monkeypatch.setattr("agogo_dist.games.openings.OPENING_BLOCK_SIZE", 50)
    monkeypatch.setattr("agogo_dist.api.create_match", lambda *a: Match(*a[:2], CONNECT4, []))
    _, short, long = (
        measure_peak_bytes(lambda games=games: api.match("random", "random", games))
        for games in (2, 300, 1200)
    )
    assert long < short + 100_000


@pytest.mark.parametrize(("opening_moves", "expected"), [(None, 50), (1, 8)])
def test_openings_differ_across_blocks_and_repeats_count_once(opening_moves, expected, monkeypatch):
    monkeypatch.setattr("agogo_dist.games.openings.OPENING_BLOCK_SIZE", 8)
    groups = []
    monkeypatch.setattr(
        "agogo_dist.evaluation.match_result.estimate_elo",
        lambda totals: groups.extend(totals) or estimate_elo(groups),
    )
    options = [f"--opening-moves={opening_moves}"] if opening_moves else []
    summary = run_match("c4", "c4", "--games", 99, "--simulations", 0, *options)
    assert (len(groups), sum(count for count, _ in groups)) == (expected, 99)
    assert summary["distinct_games"] == len({tuple(game.moves) for game in read_games("out")})


def test_text_output_starts_before_the_first_game_and_reports_progress(monkeypatch, capsys):
    def play(self):
        assert capsys.readouterr().out.startswith("c4 against random, at connect4")
        yield from original_play(self)

    original_play = Match.play_games
    monkeypatch.setattr(Match, "play_games", play)
    monkeypatch.setattr("agogo_dist.cli.match.PROGRESS_INTERVAL_SECONDS", 0)
    agogo(["match", "c4", "random", "--games=2", "--simulations=0"], standalone_mode=False)
    assert capsys.readouterr().err == "1 of 2 games played\n2 of 2 games played\n"
