import numpy as np
import pyarrow as pa
import pytest

from agogo_dist.config.schema import SearchConfig, SelfPlayConfig
from agogo_dist.games.game import OVER
from agogo_dist.games.go import Go
from agogo_dist.inference.cache import CachedPredictor, InferenceResult
from agogo_dist.metrics.aggregator import MetricsAggregator
from agogo_dist.metrics.diagnostics import find_warnings
from agogo_dist.replay.buffer import ReplayBuffer
from agogo_dist.selfplay.recorder import compute_value_targets
from agogo_dist.selfplay.worker import ADJUDICATION_STREAK, SelfPlayWorker
from agogo_dist.storage.game_files import MERGE_COUNT, GameFileWriter, count_positions
from helpers.fixtures import (
    CONNECT4,
    STICKS,
    TICTACTOE,
    create_arbitrary_network,
    create_race_game,
    play_selfplay_games,
)
from helpers.replay import write_games


def to_rows(batches):
    return pa.Table.from_batches(batches).to_pylist()


@pytest.mark.parametrize("root", ["gumbel", "puct"])
@pytest.mark.parametrize("game", [CONNECT4, STICKS], ids=str)
def test_a_trajectory_replays_to_its_positions_and_result(game, root):
    for trajectory in to_rows(
        play_selfplay_games(game, 60, search=SearchConfig(root, simulations=8))
    ):
        names = [game.move_name(move) for move in trajectory["moves"]]
        end = game.get_status(game.replay_moves([names])[0])
        assert (end.player[0], end.result[0]) == (OVER, trajectory["result"])
        plies = [position["ply"] for position in trajectory["positions"]]
        assert plies == list(range(plies[0], len(names)))
        states = game.replay_moves([names[:ply] for ply in plies])[0]
        status = game.get_status(states)
        for i, position in enumerate(trajectory["positions"]):
            assert position["inputs"] == game.encode_inputs(states, status.legal)[i].tobytes()
            assert position["player"] == status.player[i]
            assert position["legal"] == np.flatnonzero(status.legal[i]).tolist()
            assert sum(position["policy"]) == pytest.approx(1)


def test_a_worker_starts_with_few_games_and_grows_to_the_configured_count(rng):
    def submit_request(inputs):
        return lambda: InferenceResult(np.zeros((len(inputs), 8), np.float32))

    predictor, config = CachedPredictor(CONNECT4, submit_request), SelfPlayConfig(games=512)
    worker = SelfPlayWorker(CONNECT4, predictor, SearchConfig(simulations=2), config, rng)
    finished_count, active_counts = 0, []
    while finished_count < 2 * config.games:
        games = worker.play(0)
        finished_count += 0 if games is None else len(games)
        active_counts.append(worker._next_game_id - finished_count)
    assert active_counts[1] == config.games // 16
    assert active_counts == sorted(active_counts)
    assert active_counts[-1] == config.games


def test_the_policy_target_is_not_the_played_move():
    first_positions = [game["positions"][0] for game in to_rows(play_selfplay_games(CONNECT4, 60))]
    assert np.median([max(position["policy"]) for position in first_positions]) < 0.9


def test_value_targets_follow_the_player_and_not_the_ply():
    targets = compute_value_targets(
        np.array([0, 3, 5, 8]),
        np.array([1, 0, -1], np.float32),
        np.array([0, 0, 1, 0, 1, 0, 1, 0], np.int8),
        np.array([0, 0, 0, 0, 0, 0.5, -1, 0], np.float32),
        np.array([0, 0, 0, 0, 0, 0, 1, 0], bool),
        0.5,
    )
    win_with_consecutive_moves, draw = [1 / 8, 1 / 4, -1 / 2], [0, 0]
    loss_after_proven_win = [0.75, -1, -0.5]
    assert targets.tolist() == win_with_consecutive_moves + draw + loss_after_proven_win


def test_draws_are_labelled_as_draws():
    games = to_rows(play_selfplay_games(TICTACTOE, 100, result_weight=1))
    last_values = {game["positions"][-1]["value"] for game in games if game["result"] == 0}
    assert last_values == {0}


def test_games_differ_within_a_seed_and_between_seeds():
    one, same, other = (
        [
            tuple(game["moves"])
            for game in to_rows(play_selfplay_games(CONNECT4, 60, seed, opening_moves=0))
        ]
        for seed in (1, 1, 2)
    )
    assert one == same
    assert len(set(one + other)) > 0.9 * len(one + other)


def test_two_requests_are_in_flight_and_a_failed_one_is_resubmitted(rng):
    network, in_flight, request_numbers = (
        create_arbitrary_network(CONNECT4),
        [0],
        iter(range(10**6)),
    )

    def submit_request(inputs):
        in_flight.append(in_flight[-1] + 1)

        def wait():
            in_flight.append(in_flight[-1] - 1)
            if next(request_numbers) % 10 == 9:
                raise ConnectionError
            return InferenceResult(network(inputs))

        return wait

    predictor, config = CachedPredictor(CONNECT4, submit_request), SelfPlayConfig(games=32)
    worker = SelfPlayWorker(CONNECT4, predictor, SearchConfig(simulations=8), config, rng)
    batches = []
    while sum(map(len, batches)) < 20:
        try:
            games = worker.play(0)
        except ConnectionError:
            continue
        batches += [] if games is None else [games]
    assert max(in_flight) == 2
    assert all(game["positions"][-1]["ply"] == len(game["moves"]) - 1 for game in to_rows(batches))


def test_auxiliary_targets_are_the_final_position_from_each_players_perspective():
    game = Go(size=4)
    for trajectory in to_rows(play_selfplay_games(game, 20, full_share=0.3, opening_moves=0)):
        end = game.replay_moves([game.format_moves(trajectory["moves"])])[0]
        game.set_komi(end, trajectory["variant"])
        assert game.get_status(end).result[0] == trajectory["result"]
        assert len(trajectory["positions"]) < len(trajectory["moves"])
        for position in trajectory["positions"]:
            assert (
                position["extras"]
                == (game.get_auxiliary_targets(end)[0] * (-1) ** position["player"]).tolist()
            )


def test_adjudicated_games_finish_with_fast_searches_except_control_games(rng):
    def predict_first_player_win(inputs):
        is_first = np.unpackbits(inputs, axis=1, bitorder="little")[:, 5 * 42, None]
        return lambda: InferenceResult(np.repeat(2 * is_first.astype("f4") - 1, 8, axis=1))

    config = SelfPlayConfig(games=256, opening_moves=0, decided_at=0.9)
    predictor, aggregator = CachedPredictor(CONNECT4, predict_first_player_win), MetricsAggregator()
    worker = SelfPlayWorker(CONNECT4, predictor, SearchConfig(simulations=8), config, rng)
    games = []
    while len(games) < 500:
        if (batch := worker.play(0)) is not None:
            games += batch.to_pylist()
            aggregator.add_games(batch, CONNECT4.encoding)
    tested = [game for game in games if game["tested"]]
    assert 0.05 < len(tested) / len(games) < 0.15
    assert all(len(game["positions"]) == len(game["moves"]) for game in tested)
    assert {len(game["positions"]) for game in games if not game["tested"]} == {ADJUDICATION_STREAK}
    error_rate = np.mean([game["result"] != 1 for game in tested])
    assert 0 < error_rate == pytest.approx(aggregator.take_metrics(1, 1)["wrongly_decided"])


@pytest.mark.parametrize("game", [CONNECT4, Go(size=3)], ids=str)
def test_games_with_no_recorded_position_are_stored_and_resumed(game, tmp_path, rng):
    empty, full = (play_selfplay_games(game, 10, full_share=fraction) for fraction in (1e-9, 1))
    assert not any(map(count_positions, empty))
    game_writer, aggregator = GameFileWriter(tmp_path), MetricsAggregator()
    for batches in [empty] * MERGE_COUNT + [empty + full, empty]:
        for batch in batches:
            aggregator.add_games(batch, game.encoding)
        write_games(game_writer, *batches)
    resumed, replay = GameFileWriter(tmp_path), ReplayBuffer(game.encoding, rng)
    for batch in resumed.reopen(lambda _: 1e9, 1e9):
        replay.add(batch)
    assert (
        resumed.header.games
        == game_writer.header.games
        == aggregator.take_metrics(1, 1)["new_games"]
    )
    assert len(replay) == sum(map(count_positions, full))
    np.testing.assert_allclose(replay.sample(8).policy.sum(1), 1, atol=1e-5)


def test_seat_statistics_exclude_games_with_a_random_opening():
    game = create_race_game(("[0, 0]", "[2, 0]"))  # a forced win for the first player
    aggregator = MetricsAggregator()
    batches = play_selfplay_games(game, 150, search=SearchConfig("puct", 200), opening_moves=2)
    for batch in batches:
        aggregator.add_games(batch, game.encoding)
    metrics, results = (
        aggregator.take_metrics(1, 1),
        [trajectory["result"] for trajectory in to_rows(batches)],
    )
    assert 0.2 < results.count(1) / len(results) < 0.9
    assert (metrics["first_player_wins"], metrics["second_player_wins"]) == (1, 0)
    (warning,) = (text for name, text in find_progress_warnings(metrics).items() if "wins" in name)
    assert "100% of recent games from the start position go to the first player" in warning
    assert "opening_moves" not in warning
    del metrics["new_start_games"]  # as in the records of an earlier version
    assert "first_player_wins" not in find_progress_warnings(metrics)


def find_progress_warnings(metrics):
    return find_warnings({"progress": [metrics], "gate": []})
