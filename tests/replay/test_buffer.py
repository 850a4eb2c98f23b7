import numpy as np
import pyarrow as pa

from agogo_dist.replay.buffer import ReplayBuffer
from helpers.fixtures import CONNECT4, play_selfplay_games

GAMES = pa.concat_batches(play_selfplay_games(CONNECT4, 200))


def test_samples_are_stored_positions_with_their_own_targets(rng):
    buffer = ReplayBuffer(CONNECT4.encoding, rng)
    buffer.add(GAMES[:50])
    buffer.add(GAMES[50:])
    stored = set()
    for position in GAMES["positions"].flatten().to_pylist():
        policy = np.zeros(7, np.float32)
        policy[position["legal"]] = position["policy"]
        stored.add((position["inputs"], policy.tobytes(), position["value"]))
    samples = buffer.sample(500)
    for inputs, policy, value in zip(samples.inputs, samples.policy, samples.value, strict=True):
        assert (inputs.tobytes(), policy.tobytes(), value) in stored
