from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from agogo_dist.config.network import NetConfig
from agogo_dist.config.schema import LearnerConfig
from agogo_dist.games.registry import create_game
from agogo_dist.inference.backend import TorchBackend
from agogo_dist.learner import learner as learner_module
from agogo_dist.learner.learner import DivergenceError, Learner, LearnerState
from agogo_dist.learner.optimizers import SGD, AdamW, Muon, get_learning_rate_factor
from agogo_dist.networks.factory import Architecture, get_weights
from agogo_dist.replay.buffer import ReplayBuffer, TrainingBatch
from agogo_dist.storage.model import read_model
from agogo_dist.utils.user_code import UserCode, read_user_code
from helpers.fixtures import (
    CONNECT4,
    SMALL_MLP,
    create_position,
    create_untrained_model,
    play_selfplay_games,
)

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format1"
RESNET = NetConfig("resnet", 1, 8)
for_each_optimizer = pytest.mark.parametrize("optimizer", ["muon", "adamw", "sgd"])


@pytest.fixture(scope="module")
def buffer():
    buffer = ReplayBuffer(CONNECT4.encoding, np.random.default_rng(0))
    for games in play_selfplay_games(CONNECT4, 10):
        buffer.add(games)
    return buffer


def create_learner(net=SMALL_MLP, **config):
    model = create_untrained_model(CONNECT4, net)
    config = LearnerConfig(**{"batch_size": 32, **config})
    rng, cpu = np.random.default_rng(0), torch.device("cpu")
    return Learner(model.architecture, CONNECT4.symmetries(), config, model.weights, rng, cpu)


@for_each_optimizer
def test_the_losses_decrease(optimizer, buffer):
    learner = create_learner(optimizer=optimizer, learning_rate=0.01)
    first, *_, last = (learner.train(buffer.sample(32 * 50)) for _ in range(6))
    assert last["policy"] < 0.9 * first["policy"]
    assert last["value"] < 0.7 * first["value"]


def test_mixed_precision_matches_full_precision(buffer, monkeypatch):
    samples, losses = buffer.sample(32 * 20), []
    for dtype in (torch.float32, torch.bfloat16):
        monkeypatch.setattr(learner_module, "select_dtype", lambda device, dtype=dtype: dtype)
        losses.append(create_learner(RESNET).train(samples))
    assert losses[0] != losses[1]
    assert losses[0] == pytest.approx(losses[1], rel=0.05)


def test_data_augmentation_mirrors_the_policy_target():
    states = np.concatenate([create_position(CONNECT4, "1 2"), create_position(CONNECT4, "7 6")])
    inputs = CONNECT4.encode_inputs(states, CONNECT4.get_status(states).legal)
    learner, rows = create_learner(), np.zeros(32 * 150, int)
    learner.train(
        TrainingBatch(
            inputs[rows],
            np.eye(7, dtype="f4")[rows + 1],
            np.zeros(len(rows), "f4"),
            np.zeros((len(rows), 0), "f4"),
        )
    )
    logits = TorchBackend(learner.architecture, learner.get_candidate())(inputs)[:, :7]
    assert logits.argmax(1).tolist() == [1, 5]


def test_data_augmentation_rotates_the_ownership_target():
    go, rows = create_game("go", size=3), np.zeros(32 * 150, int)
    model, state = create_untrained_model(go, RESNET), create_position(go, "A1 B1")
    config, rng = LearnerConfig(batch_size=32), np.random.default_rng(0)
    learner = Learner(model.architecture, go.symmetries(), config, model.weights, rng)
    extras = np.array([[1, -1, 0, 0, 0, 0, 0, 0, 0, 0]], "f4")
    inputs = go.encode_inputs(state, go.get_status(state).legal)
    pass_policy = np.eye(10, dtype="f4")[rows + 9]
    learner.train(TrainingBatch(inputs[rows], pass_policy, np.zeros(len(rows), "f4"), extras[rows]))
    net = model.architecture.build(learner.get_candidate()).eval()
    ownership = net(torch.tensor(go.get_observations(create_position(go, "C3 C2"))))[2][0, :9]
    assert (ownership.argmax(), ownership.argmin()) == (8, 5)


@pytest.mark.parametrize("count", [0, 1, 31])
def test_fewer_samples_than_batch_size_take_no_step(count, buffer):
    learner = create_learner()
    assert learner.train(buffer.sample(count)) == {}
    assert learner.steps == 0


@for_each_optimizer
def test_a_restored_learner_takes_the_same_steps(optimizer, buffer):
    original, restored = (
        create_learner(RESNET, optimizer=optimizer),
        create_learner(RESNET, optimizer=optimizer),
    )
    original.train(buffer.sample(32 * 40))
    restored.restore(original.get_state())
    samples = buffer.sample(32 * 5)
    for each in (original, restored):
        each.rng, each._steps_since_start = np.random.default_rng(1), 40
        each.train(samples)
    assert restored.steps == 45
    np.testing.assert_equal(restored.get_state().tensors, original.get_state().tensors)


@pytest.mark.parametrize(
    ("name", "optimizer", "muon_layers"),
    [
        ("connect4", "muon", ["tower.0.first.layer"]),
        (
            "go",
            "muon",
            ["tower.0.first.layer", "tower.1.whole_board.1", "heads.cells", "heads.summary"],
        ),
        ("kalah", "sgd", []),
    ],
)
def test_format1_checkpoints_restore_each_optimizer_slot_to_its_parameter(
    name, optimizer, muon_layers, rng
):
    """Muon stacks the momentum of equal shapes under the first weight, in `muon_layers`."""
    run = FIXTURES / name
    model = read_model(run, read_user_code(sorted(run.glob("code/*.py"))))
    tensors = load_file(max(run.glob("learner/*")))
    config, cpu = LearnerConfig(optimizer=optimizer), torch.device("cpu")
    learner = Learner(model.architecture, [], config, model.weights, rng, cpu)
    learner.restore(LearnerState(1, tensors))
    np.testing.assert_equal(learner.get_state().tensors, tensors)

    # Format 1 numbers the matrices that Muon does not train, and then the vectors.
    parameters = dict(learner.net.named_parameters())
    matrices = [p for p in parameters.values() if p.ndim > 1]
    vectors = [p for p in parameters.values() if p.ndim == 1]
    key, slot = ("muon_adamw", "exp_avg") if muon_layers else ("sgd", "momentum_buffer")
    ordered = ([matrices[0], matrices[-1]] if muon_layers else matrices) + vectors
    for index, parameter in enumerate(ordered):
        restored = learner._optimizers[key].state[parameter][slot]
        assert restored.shape == parameter.shape
        np.testing.assert_equal(restored.numpy(), tensors[f"{key}.{index}.{slot}"])
    for layer in muon_layers:
        weight = parameters[f"{layer}.weight"]
        stack_size = sum(matrix.shape == weight.shape for matrix in matrices[1:-1])
        momentum = learner._optimizers["muon"].state[weight]["momentum"]
        assert momentum.shape == (stack_size, *weight.shape)


def test_a_run_can_resume_with_another_optimizer(buffer):
    original, restored = create_learner(optimizer="muon"), create_learner(optimizer="adamw")
    original.train(buffer.sample(64))
    restored.restore(original.get_state())
    restored.train(buffer.sample(64))
    assert restored.steps == 4


@pytest.mark.parametrize(("clip", "order"), [("norm", 2), ("value", np.inf)])
def test_gradients_are_clipped(clip, order, buffer):
    learner = create_learner(clip=clip, clip_at=1e-3)
    learner.train(buffer.sample(32))
    gradient = torch.cat([parameter.grad.flatten() for parameter in learner.net.parameters()])
    assert gradient.norm(order).item() == pytest.approx(1e-3, rel=1e-3)


def test_the_candidate_is_an_ema_of_the_weights(buffer):
    learner, name = create_learner(), "output.weight"
    learner.train(buffer.sample(32 * 200))
    before = learner.get_candidate()[name]
    learner.train(buffer.sample(32))
    latest = learner.net.state_dict()[name].numpy()
    update_fraction = np.linalg.norm(learner.get_candidate()[name] - before) / np.linalg.norm(
        latest - before
    )
    assert 0.01 < update_fraction < 0.5


def test_a_nan_stops_the_learner_before_it_reaches_the_candidate(buffer):
    learner, samples = create_learner(), buffer.sample(32)
    with pytest.raises(DivergenceError, match=r"the gradient of output\.\w+ is NaN"):
        learner.train(samples._replace(value=samples.value * np.nan))
    assert all(np.isfinite(weights).all() for weights in learner.get_candidate().values())


def test_the_divergence_error_names_the_first_non_finite_layer(buffer):
    learner = create_learner()
    learner.train(buffer.sample(32))
    learner.net.tower[0].second.layer.weight.data[0] = 1e38
    with pytest.raises(DivergenceError, match=r"tower\.0\.second\.layer is NaN"):
        learner.train(buffer.sample(32 * 3))


def test_the_learning_rate_warms_up_stays_constant_and_decays():
    assert get_learning_rate_factor(0, 0) < 0.1
    assert get_learning_rate_factor(100, 0) == get_learning_rate_factor(10**6, 0.5) == 1
    assert 0 < get_learning_rate_factor(10**6, 1) < get_learning_rate_factor(10**6, 0.9) < 0.3


@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_muon_matches_torch(shape):
    gradients = torch.randn(3, *shape, generator=torch.Generator().manual_seed(0))
    actual, expected = (torch.nn.Parameter(torch.zeros(shape)) for _ in range(2))
    optimizers = (
        Muon([actual], torch.tensor(0.01), 0.1),
        torch.optim.Muon([expected], 0.01, 0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
    )
    for gradient in gradients:
        actual.grad, expected.grad = gradient.clone(), gradient.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (actual - expected).norm() < 0.03 * expected.norm()


@pytest.mark.parametrize(
    ("optimizer_class", "torch_class", "options"),
    [(SGD, torch.optim.SGD, {"momentum": 0.9}), (AdamW, torch.optim.AdamW, {"betas": (0.9, 0.99)})],
)
def test_sgd_and_adamw_match_torch(optimizer_class, torch_class, options):
    actual, expected = (torch.nn.Parameter(torch.ones(4, 3)) for _ in range(2))
    rate = torch.tensor(0.01)
    optimizer = optimizer_class([([actual], 0.1), ([], 0.0)], rate)
    reference = torch_class([expected], rate, weight_decay=0.1, fused=True, **options)
    for gradient in torch.randn(3, 4, 3, generator=torch.Generator().manual_seed(0)):
        actual.grad, expected.grad = gradient.clone(), gradient.clone()
        optimizer.step()
        reference.step()
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(optimizer.state_dict()["state"], reference.state_dict()["state"])


PARTLY_USED_NET = """
from torch import nn

class Net(nn.Module):
    def __init__(self, shape, moves):
        super().__init__()
        self.first = nn.Linear(shape[0] * shape[1] * shape[2], 16)
        self.used, self.unused = nn.Linear(16, 16), nn.Linear(16, 16)
        self.last = nn.Linear(16, moves + 1)

    def forward(self, x):
        output = self.last(self.used(self.first(x.flatten(1)).relu()).relu())
        return output[:, :-1], output[:, -1].tanh()
"""


@for_each_optimizer
def test_a_network_with_an_unused_layer_trains_and_restores(optimizer, buffer):
    net, code = NetConfig("custom", target="net.Net"), UserCode("net.py", PARTLY_USED_NET)
    architecture = Architecture(CONNECT4.encoding, net, code)
    config = LearnerConfig(batch_size=32, optimizer=optimizer)
    arguments = architecture, [], config, get_weights(architecture.build())
    first, second = (Learner(*arguments, np.random.default_rng(0)) for _ in range(2))
    before = first.train(buffer.sample(32 * 20))
    second.restore(first.get_state())
    *_, after = (second.train(buffer.sample(32 * 50)) for _ in range(3))
    assert after["value"] < 0.8 * before["value"]
