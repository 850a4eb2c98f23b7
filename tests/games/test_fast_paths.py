"""The vectorized rules, packing and copying agree with plain references."""

import numpy as np
import pytest

from agogo_dist.games import go_rules, grid
from agogo_dist.games.game import NO_MOVE, Game
from agogo_dist.games.go import Go
from agogo_dist.games.in_a_row import MNK, ConnectFour
from agogo_dist.games.komi import Komi
from agogo_dist.games.openings import OpeningPool
from agogo_dist.games.random_play import play_random_games, sample_random_states
from agogo_dist.games.stones import PLAYER


class ReferenceGo:
    """A board is a tuple of 0, 1 and 2, and the history is a list of boards."""

    def __init__(self, config):
        self.config, self.history = config, [(0,) * config.size**2]
        cells = range(config.size**2)
        self.neighbours = [grid.get_neighbours(cell, config.size, config.size) for cell in cells]

    def find_chain(self, board, cell):
        """Its cells, and its liberty count."""
        chain = [cell]
        for stone in chain:
            chain += [
                n for n in self.neighbours[stone] if board[n] == board[cell] and n not in chain
            ]
        return chain, len({n for stone in chain for n in self.neighbours[stone] if not board[n]})

    def try_move(self, cell, colour):
        """The next board, whether the move captures, and its liberty count."""
        board, captures = list(self.history[-1]), False
        board[cell] = colour
        for start in [*(n for n in self.neighbours[cell] if board[n] == 3 - colour), cell]:
            chain, liberty_count = self.find_chain(board, start)
            if not liberty_count:
                captures |= start != cell
                board = [0 if index in chain else each for index, each in enumerate(board)]
        return tuple(board), captures, liberty_count

    def get_planes(self, colour):
        """[10, cells]: the stone planes, and the illegal points."""
        board, planes = self.history[-1], np.zeros((10, len(self.neighbours)))
        forbidden = self.history if self.config.ko == "positional" else self.history[-2:]
        for cell, stone in enumerate(board):
            planes[:3, cell] = stone == colour, stone == 3 - colour, not stone
            if stone:
                planes[3:6, cell] = self.find_chain(board, cell)[1] == np.arange(1, 4)
                continue
            next_board, captures, count = self.try_move(cell, colour)
            _, opponent_captures, opponent_count = self.try_move(cell, 3 - colour)
            planes[6:8, cell] = captures, count < 2 and not captures
            planes[8, cell] = opponent_count < 2 and not opponent_captures
            planes[9, cell] = next_board in forbidden or not (count or self.config.suicide)
        return planes


@pytest.mark.parametrize("settings", [{}, {"suicide": True}, {"ko": "simple"}], ids=str)
@pytest.mark.parametrize(("size", "game_count"), [(2, 20), (3, 20), (5, 4), (9, 1)])
def test_go_planes_and_legal_moves_match_a_reference(size, game_count, settings, rng):
    game = Go(size=size, **settings)
    for moves in play_random_games(game, game_count, rng):
        reference, states = ReferenceGo(game.config), game.create_initial_states(2)
        for ply, move in enumerate(moves[moves != NO_MOVE]):
            states[1] = states[0]
            states[1, PLAYER] ^= 1  # so its stored flags are stale
            planes = game.get_observations(states).reshape(2, go_rules.PLANES, -1)
            for row, legal in enumerate(game.get_status(states).legal):
                expected = reference.get_planes(1 + (ply + row) % 2)
                assert (planes[row, :10] == expected).all()
                assert (legal[:-1] == (expected[2] > expected[9])).all()
            is_pass = move == game.pass_move
            board = reference.history[-1] if is_pass else reference.try_move(move, 1 + ply % 2)[0]
            reference.history.append(board)
            game.apply_actions(states[:1], [move])


@pytest.mark.parametrize(
    "game",
    [
        *(Go(size=size) for size in (2, 8, 9, 19)),
        Komi(rows=1, columns=5),
        Komi(rows=25, columns=25, k=50),
        ConnectFour(),
        ConnectFour(rows=8, columns=8),
        MNK(rows=15, columns=15, k=5),
        MNK(rows=25, columns=25, k=25),
    ],
    ids=str,
)
def test_inputs_packed_from_flags_equal_packed_observations(game, rng):
    states = sample_random_states(game, 100, rng)
    legal = rng.random((100, game.encoding.moves)) < 0.5
    for count in (0, 1, 100):
        arguments = states[:count], legal[:count]
        expected = Game.encode_inputs(game, *arguments)
        np.testing.assert_array_equal(game.encode_inputs(*arguments), expected)


def test_subclass_that_overrides_observations_is_encoded_from_them():
    class BlindConnectFour(ConnectFour):
        def get_observations(self, states):
            return np.zeros((len(states), *self.encoding.shape), np.float32)

    game = BlindConnectFour()
    assert not game.encode_inputs(game.create_initial_states(1), np.zeros((1, 7), bool)).any()


@pytest.mark.parametrize("game", [Go(size=3), Go(size=9), ConnectFour()], ids=str)
def test_copied_states_equal_their_sources(game, rng):
    states, sources = sample_random_states(game, 200, rng), rng.integers(100, size=100)
    states[150:] = 0
    expected = np.concatenate([states[:100], states[sources]])
    game.copy_states(states, sources, 100)
    np.testing.assert_array_equal(states, expected)


def test_opening_pool_returns_each_opening_once(rng):
    game = MNK(rows=15, columns=15, k=5)
    pool = OpeningPool(game, 60, rng)
    batches = [pool.take_openings(count) for count in (3, 50, 100, 1)]
    assert [len(batch.states) for batch in batches] == [3, 50, 100, 1]
    keys = [batch.get_key(row) for batch in batches for row in np.flatnonzero(batch.plies > 3)]
    assert len(set(keys)) == len(keys) > 100
