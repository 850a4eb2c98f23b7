"""Random games of Go, replayed in GNU Go and in OpenSpiel."""

import subprocess

import numpy as np
import pyspiel
import pytest

from agogo_dist.games.game import NO_MOVE, OVER
from agogo_dist.games.go import Go, get_handicap_cells, get_max_fixed_handicap
from agogo_dist.games.random_play import play_random_games, run_rollouts
from helpers.go_boards import GNUGO_COMMAND, requires_gnugo


def run_gnugo(options, commands):
    command = f"{GNUGO_COMMAND} {options}".split()
    output = subprocess.run(command, input="\n".join(commands) + "\n", stdout=-1, text=True).stdout
    replies = output.split("\n\n")[:-1]
    assert [reply[0] for reply in replies] == ["="] * len(commands)
    return [set(reply[1:].split()) for reply in replies]


def replay_games(game, games):
    """For each game, (player, legal, state) before each move and after the last."""
    states, histories = game.create_initial_states(len(games)), [[] for _ in games]
    indices = np.arange(len(games))
    for ply in range(game.max_moves + 1):
        status = game.get_status(states)
        for row, index in enumerate(indices):
            histories[index].append((status.player[row], status.legal[row], states[row].copy()))
        indices, states = indices[status.player != OVER], states[status.player != OVER]
        if not len(indices):
            return histories
        game.apply_actions(states, games[indices, ply])


@requires_gnugo
@pytest.mark.parametrize(
    ("size", "count", "settings", "options"),
    [
        (2, 300, {}, "--positional-superko"),
        (3, 700, {}, "--positional-superko"),
        (5, 500, {}, "--positional-superko"),
        (9, 100, {}, "--positional-superko"),
        (19, 3, {}, "--positional-superko"),
        (4, 400, {"ko": "simple"}, "--simple-ko"),
        (4, 400, {"ko": "simple", "suicide": True}, "--simple-ko --allow-suicide"),
    ],
)
def test_legal_moves_and_stones_agree_with_gnu_go(size, count, settings, options, rng):
    game, commands, expected = Go(size=size, **settings), [f"boardsize {size}"], [set()]
    names = np.array([game.move_name(move) for move in range(game.pass_move + 1)])
    games = play_random_games(game, count, rng)
    for moves, history in zip(games, replay_games(game, games), strict=True):
        commands.append("clear_board")
        expected.append(set())
        for move, (player, legal, _) in zip(moves, history[:-1], strict=False):
            commands += [f"all_legal {'bw'[player]}", f"play {'bw'[player]} {names[move]}"]
            expected += [set(names[:-1][legal[:-1]]), set()]
        commands += ["list_stones b", "list_stones w"]
        expected += [set(names[:-1][game.stones(history[-1][2]).ravel() == c]) for c in (1, 2)]
    for index, (reply, expected_reply) in enumerate(
        zip(run_gnugo(options, commands), expected, strict=True)
    ):
        assert reply == expected_reply, commands[max(0, index - 16) : index + 1]


@requires_gnugo
def test_scores_of_fully_played_games_agree_with_gnu_go(rng):
    def get_status_without_optional_pass(states):
        status = game.get_search_status(states)
        status.legal[:, -1] &= ~status.legal[:, :-1].any(1)
        return status

    game, commands = Go(size=7, komi=7.5), ["boardsize 7", "komi 7.5"]
    states, games = game.create_initial_states(1000), np.full((1000, game.max_moves), NO_MOVE)
    run_rollouts(game, states, rng, get_status_without_optional_pass, games)
    # Where a ko is still open, GNU Go judges life and death, and we count the stones.
    is_settled = ~game.get_observations(states)[:, 3].any((1, 2))
    for moves in games[is_settled]:
        names = game.format_moves(moves[moves != NO_MOVE].tolist())
        plays = [f"play {'bw'[ply % 2]} {name}" for ply, name in enumerate(names)]
        commands += ["clear_board", *plays, "final_score"]
    counts = [reply.pop() for reply in run_gnugo("--level 1", commands) if reply]
    assert len(counts) > 900
    leads = [float(count[2:]) * (1 if count[0] == "B" else -1) for count in counts]
    assert leads == game.get_scores(states[is_settled]).tolist()


@requires_gnugo
def test_fixed_handicaps_agree_with_gnu_go():
    for size in range(7, 20):
        counts, name = range(2, get_max_fixed_handicap(size) + 1), Go(size=size).move_name
        commands = [c for n in counts for c in (f"boardsize {size}", f"fixed_handicap {n}")]
        assert run_gnugo("", commands)[1::2] == [
            {*map(name, get_handicap_cells(size, n))} for n in counts
        ]


@pytest.mark.parametrize(("size", "count"), [(3, 600), (5, 1000), (9, 400), (19, 5)])
def test_legal_moves_and_results_agree_with_openspiel(size, count, rng):
    """OpenSpiel has simple ko, and stops a game when a position repeats. It gives only the
    winner, so the margin is tested by a komi half a point to each side of it."""
    game, scored_count = Go(size=size, komi=0, ko="simple"), 0
    games = play_random_games(game, count, rng)
    for moves, history in zip(games, replay_games(game, games), strict=True):
        margin = game.get_scores(history[-1][2][None])[0]
        for komi, winner in ((margin - 0.5, 1), (margin + 0.5, -1)):
            spec = {"board_size": size, "komi": komi, "max_game_length": 10_000}
            oracle = pyspiel.load_game("go", spec).new_initial_state()
            for move, (_, legal, _) in zip(moves, history[:-1], strict=False):
                if oracle.is_terminal():
                    break
                assert oracle.legal_actions() == legal.nonzero()[0].tolist()
                oracle.apply_action(move)
            if oracle.history()[-2:] == [game.pass_move] * 2 and oracle.returns()[0]:
                assert oracle.returns()[0] == winner
                scored_count += 1
    assert scored_count > count
