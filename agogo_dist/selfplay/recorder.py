"""Records games in progress, and emits finished ones as trajectories with TD(lambda) targets."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numba import njit

from agogo_dist.games.game import NO_MOVE, Game, States, Status
from agogo_dist.mcts.policy import SearchResult
from agogo_dist.storage.trajectory import create_position_schema, create_trajectory_schema

POLICY_PRECISION = 2.0**-16
"""Policy targets are multiples of this, since further digits are incompressible noise."""


class GameBatch(NamedTuple):
    """Games in progress. Every array has one row per game."""

    states: States
    moves: np.ndarray  # [games, max_moves] int32, padded with NO_MOVE
    plies: np.ndarray
    ids: np.ndarray
    variants: np.ndarray
    streaks: np.ndarray  # consecutive searches that predicted a win; negative for player 1
    adjudicated_results: np.ndarray  # for player 0, or 0 if not adjudicated
    is_control: np.ndarray  # whether full searches continue after adjudication


class TrajectoryRecorder:
    def __init__(self, game: Game, td_lambda: float) -> None:
        self._game, self._td_lambda = game, td_lambda
        self._schema = create_trajectory_schema(game.encoding)
        fields = create_position_schema(game.encoding)
        known_fields = [field for field in fields if field.name not in ("value", "extras")]
        self._pending_schema = pa.schema([("id", pa.int64()), *known_fields])
        self._positions = [pa.RecordBatch.from_pylist([], self._pending_schema)]
        self._finished_games: list[pa.RecordBatch] = []

    def add_positions(
        self, games: GameBatch, rows: np.ndarray, status: Status, result: SearchResult
    ) -> None:
        """Records the full search of the current position of each game in `rows`."""
        inputs = self._game.encode_inputs(games.states[rows], status.legal)
        offsets, moves, policy = _compress_policy(result.policy, status.legal)
        columns = {
            "id": games.ids[rows],
            "ply": games.plies[rows].astype(np.int32),
            "player": status.player,
            "inputs": inputs.view(f"V{inputs.shape[1]}")[:, 0],
            "legal": pa.ListArray.from_arrays(offsets, moves),
            "policy": pa.ListArray.from_arrays(offsets, policy),
            "search_value": result.value,
            "proven": result.proven,
        }
        self._positions.append(pa.record_batch(columns, self._pending_schema))

    def finish_games(self, games: GameBatch, results: np.ndarray, model: int) -> None:
        """`results` is [games] float32, for player 0."""
        columns = {
            "id": games.ids,
            "moves": _to_list_array(games.moves, games.moves != NO_MOVE),
            "result": results,
            "model": np.full(len(results), model, np.int32),
            "variant": games.variants,
            "decided": games.adjudicated_results,
            "tested": games.is_control,
            "extras": _to_list_array(self._game.get_auxiliary_targets(games.states)),
        }
        self._finished_games.append(pa.record_batch(columns))

    def collect_trajectories(self) -> pa.RecordBatch | None:
        """The games finished since the last call, or None if there are none."""
        if not self._finished_games:
            return None
        games = pa.concat_batches(self._finished_games).sort_by("id")
        pending = pa.concat_batches(self._positions)
        is_finished = np.isin(pending["id"], games["id"])
        self._positions, self._finished_games = [pending.filter(~is_finished)], []
        rows = np.flatnonzero(is_finished)
        order = np.argsort(pending["id"].to_numpy()[rows], stable=True)  # plies stay in order
        positions = pending.take(rows[order])
        offsets = np.append(np.searchsorted(positions["id"], games["id"]), len(positions))
        players, *searches = (np.array(positions[n]) for n in ("player", "search_value", "proven"))
        results = np.array(games["result"])
        values = compute_value_targets(offsets, results, players, *searches, self._td_lambda)
        extras = games["extras"].flatten().to_numpy().reshape(len(games), -1)
        extras = np.repeat(extras, np.diff(offsets), axis=0) * (1 - 2 * players[:, None])
        positions = positions.drop_columns("id").append_column("value", pa.array(values))
        positions = positions.append_column("extras", _to_list_array(extras))
        nested = pa.ListArray.from_arrays(offsets.astype(np.int32), positions.to_struct_array())
        return (
            games.append_column("positions", nested).select(self._schema.names).cast(self._schema)
        )


@njit(cache=True)
def compute_value_targets(
    offsets: np.ndarray,
    results: np.ndarray,
    players: np.ndarray,
    search_values: np.ndarray,
    proven: np.ndarray,
    td_lambda: float,
) -> np.ndarray:
    """[positions] float32: TD(lambda) returns for the player to move, or the proven value.

    `offsets` is [games + 1], `results` is [games] for player 0, and the others are [positions].
    """
    targets = np.empty(len(players), np.float32)
    for game in range(len(results)):
        next_return = results[game]  # for player 0
        for index in range(offsets[game + 1] - 1, offsets[game] - 1, -1):
            sign = 1 - 2 * players[index]
            weight = 0.0 if proven[index] else td_lambda
            targets[index] = weight * sign * next_return + (1 - weight) * search_values[index]
            next_return = sign * targets[index]
    return targets


@njit(cache=True)
def _compress_policy(policy: np.ndarray, legal: np.ndarray) -> tuple[np.ndarray, ...]:
    """The CSR form of `policy` [rows, moves] under `legal`: int32 offsets and moves, and values."""
    offsets, count = np.empty(len(legal) + 1, np.int32), np.uint64(0)
    moves, values = np.empty(legal.size, np.int32), np.empty(legal.size, np.float32)
    for row in range(len(legal)):
        offsets[row], total, rounded_total = count, 0.0, 0.0
        for move in range(legal.shape[1]):
            moves[count], values[count] = move, policy[row, move]
            count += np.uint64(legal[row, move])
        for index in range(offsets[row], np.int64(count)):  # rounding the running sum preserves it
            total += values[index]
            values[index] = np.rint(total / POLICY_PRECISION) * POLICY_PRECISION - rounded_total
            rounded_total += values[index]
    offsets[-1] = count
    return offsets, moves[:count].copy(), values[:count].copy()


def _to_list_array(matrix: np.ndarray, mask: np.ndarray | None = None) -> pa.ListArray:
    """One list per row of `matrix`, with the entries where the bool `mask` is set, or all."""
    mask = np.ones(matrix.shape, bool) if mask is None else mask
    offsets = np.append(0, np.cumsum(mask.sum(1))).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, matrix[mask])
