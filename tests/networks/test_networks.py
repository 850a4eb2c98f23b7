import numpy as np
import pytest
import torch

from agogo_dist.config.network import NetConfig
from agogo_dist.games.encoding import Encoding
from agogo_dist.games.openings import sample_openings
from agogo_dist.games.registry import create_game
from agogo_dist.inference import backend
from agogo_dist.networks.factory import Architecture, get_weights
from agogo_dist.networks.losses import compute_losses
from agogo_dist.networks.unpack import Unpacker
from helpers.fixtures import CONNECT4

CPU = torch.device("cpu")
NET_CONFIGS = [
    NetConfig("resnet", 2, 8),
    NetConfig("mlp", 2, 16),
    NetConfig("mlp", 0, 16, plain=True),
]


@pytest.mark.parametrize(
    "encoding",
    [
        Encoding((3, 2, 5), 11, binary=3),
        Encoding((4, 3, 3), 70, binary=1),
        Encoding((6, 3, 3), 9, binary=1, constant=3),
        Encoding((7,), 2, constant=1),
    ],
)
def test_unpacking_inverts_packing(encoding, rng):
    observations = rng.normal(size=(9, *encoding.shape)).astype(np.float32)
    observations[:, : encoding.binary] = observations[:, : encoding.binary] > 0
    if encoding.constant:
        planes = observations.reshape(9, -1, encoding.cells)[:, -encoding.constant :]
        planes[:] = planes[..., :1]
    legal = rng.random((9, encoding.moves)) < 0.5
    rows = torch.tensor(encoding.pack(observations, legal))
    unpacked = Unpacker(encoding, CPU, torch.float32)(rows)
    np.testing.assert_equal([x.numpy() for x in unpacked], [observations.reshape(9, -1), legal])


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.08)])
@pytest.mark.parametrize("config", NET_CONFIGS, ids=["resnet", "residual mlp", "tanh mlp"])
@pytest.mark.parametrize("game", [CONNECT4, create_game("mnk", rows=3, columns=5, k=3)], ids=str)
def test_the_backend_matches_the_unfolded_network(game, config, dtype, tolerance, rng, monkeypatch):
    monkeypatch.setattr(backend, "select_dtype", lambda device: dtype)
    states = sample_openings(game, rng.integers(9, size=300), rng).states
    observations = torch.tensor(game.get_observations(states))
    architecture = Architecture(game.encoding, config)
    torch_backend = backend.TorchBackend(architecture, get_weights(architecture.build(seed=1)), CPU)
    net = architecture.build(seed=2)
    for _ in range(10):
        net(observations)  # updates the batch norm statistics
    torch_backend.load(get_weights(net))
    expected = torch.column_stack(net.eval()(observations)[:2]).numpy(force=True)
    inputs = game.encode_inputs(states, game.get_status(states).legal)
    for count in (300, 37, 1, 0):
        np.testing.assert_allclose(torch_backend(inputs[:count]), expected[:count], atol=tolerance)


def test_illegal_moves_are_masked_before_the_softmax():
    logits = torch.tensor([[-200.0, -200.0, 300.0]], requires_grad=True)
    legal, value = torch.tensor([[True, True, False]]), torch.zeros(1)
    targets = torch.tensor([[1.0, 0, 0]]), value, torch.zeros(1, 0)
    loss = compute_losses((logits, value), legal, targets, Encoding((1,), 3))["policy"]
    loss.backward()
    assert loss.item() == pytest.approx(np.log(2))
    assert logits.grad[0].tolist() == pytest.approx([-0.5, 0.5, 0])
