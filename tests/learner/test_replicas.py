"""Two replicas, in two processes that communicate through gloo, against one learner."""

import multiprocessing
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import torch

from agogo_dist.config.network import NetConfig
from agogo_dist.config.schema import LearnerConfig
from agogo_dist.games.registry import create_game
from agogo_dist.learner.learner import Learner
from agogo_dist.learner.replicas import ReplicaGroup
from agogo_dist.networks.factory import Architecture, get_weights
from agogo_dist.replay.buffer import TrainingBatch
from agogo_dist.utils.user_code import UserCode

GAME, STEPS, BATCH_SIZE = create_game("go", size=5), 6, 16
CUSTOM_NET = """
import torch

class Net(torch.nn.Module):
    def __init__(self, shape, moves):
        super().__init__()
        size = shape[0] * shape[1] * shape[2]
        self.unused = torch.nn.Linear(2, 2)
        self.first = torch.nn.Linear(size, 8, bias=False)
        self.norm = torch.nn.BatchNorm1d(8, momentum=None, affine=False)
        self.last = torch.nn.Linear(8, moves + 1)

    def forward(self, x):
        output = self.last(self.norm(self.first(x.flatten(1))).tanh())
        return output[:, :-1], output[:, -1].tanh()
"""
CASES = {
    "resnet with muon": (NetConfig("resnet", 2, 8), {"clip_at": 0.1}),
    "mlp with adamw": (NetConfig("mlp", 1, 16), {"optimizer": "adamw", "clip": "none"}),
    "custom with sgd": (
        NetConfig("custom", target="net.Net"),
        {"optimizer": "sgd", "clip": "value", "clip_at": 0.01, "learning_rate": 0.5},
    ),
}


def create_samples():
    """Random inputs and targets, and a symmetry: each [steps, replicas, batch, ...]."""
    rng, encoding, count = np.random.default_rng(0), GAME.encoding, 2 * STEPS * BATCH_SIZE
    legal = rng.random((count, encoding.moves)) < 0.7
    observations = rng.integers(2, size=(count, encoding.size)).astype(np.float32)
    policy = rng.random(legal.shape, np.float32) * legal
    columns = (
        encoding.pack(observations, legal),
        policy / policy.sum(1, keepdims=True),
        *(2 * rng.random(shape, np.float32) - 1 for shape in (count, (count, encoding.extras))),
        rng.integers(8, size=count),
    )
    return [column.reshape(STEPS, 2, BATCH_SIZE, *column.shape[1:]) for column in columns]


def train_learners(group):
    """By case: the losses, and the tensors of the checkpoint. With one replica, on both batches."""
    torch.set_num_threads(1)
    replicas = slice(group.rank, group.rank + 2 // group.size)
    *samples, symmetries = (
        column[:, replicas].reshape(2 * STEPS * BATCH_SIZE // group.size, *column.shape[3:])
        for column in create_samples()
    )
    rng, results = SimpleNamespace(integers=lambda *_, size: symmetries), {}
    for name, (net, options) in CASES.items():
        architecture = Architecture(GAME.encoding, net, UserCode("net.py", CUSTOM_NET))
        config = LearnerConfig(batch_size=2 * BATCH_SIZE // group.size, **options)
        arguments = config, get_weights(architecture.build()), rng, torch.device("cpu"), group
        with patch.object(torch.cpu, "get_capabilities", dict):  # so fp32, and not bf16
            learner = Learner(architecture, GAME.symmetries(), *arguments)
        results[name] = learner.train(TrainingBatch(*samples)), learner.get_state().tensors
    return results


def run_replica(rank, directory, rendezvous_queue, result_queue):
    group = ReplicaGroup(rank, 2)
    if rank:
        group.set_rendezvous("127.0.0.1", rendezvous_queue.get())
    else:
        rendezvous_queue.put(group.open_rendezvous("127.0.0.1", directory))
    result_queue.put(train_learners(group))
    group.is_true_for_all(True)  # neither process ends while the other trains


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Of one learner, and then of each replica."""
    context = multiprocessing.get_context("spawn")
    directory = str(tmp_path_factory.mktemp("rendezvous"))
    queues = context.Queue(), context.Queue()
    processes = [
        context.Process(target=exec, args=[SOURCE, {"arguments": (rank, directory, *queues)}])
        for rank in range(2)
    ]
    try:
        for process in processes:
            process.start()
        yield [train_learners(ReplicaGroup()), *(queues[1].get(timeout=120) for _ in processes)]
    finally:
        for process in processes:
            process.kill()


SOURCE = f"import runpy; runpy.run_path({__file__!r})['run_replica'](*arguments)"
"""A child cannot import a test module by its name."""


@pytest.mark.parametrize("case", CASES)
def test_two_replicas_equal_one_learner_with_twice_the_batch(case, results):
    (expected_losses, expected), (losses, first), (_, second) = (each[case] for each in results)
    assert losses == pytest.approx(expected_losses, rel=1e-5)
    assert first.keys() == expected.keys()
    for name, tensor in expected.items():
        np.testing.assert_array_equal(first[name], second[name], name)
        np.testing.assert_allclose(first[name], tensor, 1e-4, 1e-4 * np.abs(tensor).max(), name)


def test_one_replica_creates_no_process_group(results):
    assert not torch.distributed.is_initialized()
