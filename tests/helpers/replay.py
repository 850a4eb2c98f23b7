"""Game files, and a replay buffer whose shards run in this process."""

import numpy as np

from agogo_dist.config.schema import Settings
from agogo_dist.replay.coordinator import LaunchState, ReplayCoordinator
from agogo_dist.replay.sampler import Sampler
from agogo_dist.replay.service import ReplayService
from agogo_dist.storage.game_files import FileHeader, count_positions, encode_games
from agogo_dist.utils.messages import Control, LocalHandle, Phase


def write_games(writer, *batches):
    games, positions, _ = writer.header
    games += sum(map(len, batches))
    header = FileHeader(games, positions + sum(map(count_positions, batches)))
    writer.write_file(header, encode_games([*batches], header))


class LocalReplay:
    def __init__(self, directory, game, shard_count=1, **settings):
        directory.mkdir(exist_ok=True)
        self.directory, self.encoding = directory, game.encoding
        self.settings, self.rng = Settings({}, **settings), np.random.default_rng(0)
        self.sampler = Sampler(lambda index: LocalHandle(self.shards[index]), self.rng)
        self.restart_shards(shard_count)

    def restart_shards(self, shard_count=1, launch_id="first"):
        launch = LaunchState(launch_id)
        self.coordinator = ReplayCoordinator(self.settings, self.directory, launch, shard_count, id)
        arguments = self.encoding, LocalHandle(self.coordinator), self.rng, id, id
        self.shards = [ReplayService(index, *arguments) for index in range(shard_count)]

    def save_games(self):
        for shard in self.shards:
            shard.run_task(Control(Phase.SAVE))

    def sample_batch(self, sample_count):
        for shard in self.shards:
            shard.run_task(Control())
        shard_sizes = self.coordinator.grant_steps(1, 1, 0, False).shard_sizes
        return self.sampler.request_samples(sample_count, shard_sizes)()
