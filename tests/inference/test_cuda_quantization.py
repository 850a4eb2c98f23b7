"""The Triton kernels, on a GPU if there is one and otherwise in Triton's interpreter."""

import os

import numpy as np
import pytest
import torch

from agogo_dist.config.network import NetConfig
from agogo_dist.games.random_play import sample_random_inputs
from agogo_dist.games.registry import create_game
from agogo_dist.inference import backend
from agogo_dist.inference.quantization import calibration
from agogo_dist.networks.device import select_device
from agogo_dist.networks.factory import Architecture
from agogo_dist.networks.layers import GlobalPool
from helpers.fixtures import CONNECT4
from helpers.networks import create_weights_and_outputs

DEVICE = select_device()
if DEVICE.type == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"
pytest.importorskip("triton")
from agogo_dist.inference.quantization import cuda_backend, cuda_layers  # noqa: E402


@pytest.mark.parametrize(("inputs", "outputs"), [(16, 16), (96, 96), (32, 256), (48, 48)])
@pytest.mark.parametrize("board", [(1, 1), (3, 7), (9, 2)], ids=str)
@torch.no_grad()
def test_integer_convolution_and_pooling_equal_torch(inputs, outputs, board, rng):
    def sample_tensor(values, *shape):
        return torch.tensor(rng.choice(values, shape)).double()

    def to_int8(tensor):
        return tensor.to(DEVICE, torch.int8, memory_format=torch.channels_last)

    layer = torch.nn.Conv2d(inputs, outputs, 3, padding=1).double()
    layer.weight[:] = sample_tensor([-127, -1, 0, 2, 127], *layer.weight.shape)
    x, shortcut = (
        sample_tensor([0, 1, 50, 127], 8, channels, *board) for channels in (inputs, outputs)
    )
    bias, sums = sample_tensor([-3e4, 0, 5e4], 8, outputs, 1, 1), layer(x)
    scales = [
        torch.full([size], scale, device=DEVICE)
        for size, scale in [(inputs, 1.0), (outputs, 999.0), (outputs, 300.0)]
    ]
    quantized = cuda_layers.Int8Convolution(layer.to(DEVICE).float(), torch.float32, *scales)
    for added, given in (
        (300 * shortcut, to_int8(shortcut)),
        (bias, bias.float().to(DEVICE)),
        (0, None),
    ):
        expected = ((sums + added) / 999).clamp(0, 127)
        assert (quantized(to_int8(x), given).cpu() - expected).abs().max() < 0.501
    pooled = cuda_layers.TritonPool(with_maxima=True, dtype=torch.float32)(to_int8(shortcut))
    np.testing.assert_allclose(pooled.cpu(), GlobalPool(with_maxima=True)(shortcut), rtol=1e-5)


@pytest.mark.parametrize(
    ("game", "blocks"), [(create_game("go", size=2), 2), (CONNECT4, 0)], ids=["go", "connect4"]
)
def test_predictions_follow_new_weights_and_fall_back_if_inaccurate(game, blocks, rng, monkeypatch):
    monkeypatch.setattr(cuda_backend, "CALIBRATION_POSITIONS", 16)
    if DEVICE.type == "cpu":  # the interpreter has no bf16 product
        monkeypatch.setattr(backend, "select_dtype", lambda device: torch.float32)
    architecture = Architecture(game.encoding, NetConfig("resnet", blocks, 16))
    inputs = sample_random_inputs(game, 24, rng)
    (old, old_outputs), (new, new_outputs) = (
        create_weights_and_outputs(architecture, inputs, s) for s in (1, 2)
    )
    quantized = cuda_backend.CudaInt8Backend(game, architecture, old, DEVICE)
    assert np.abs(quantized(inputs) - old_outputs).mean() < 0.02
    quantized.load(new)
    assert quantized.is_accurate
    assert np.abs(quantized(inputs) - new_outputs).mean() < 0.02
    assert np.abs(old_outputs - new_outputs).mean() > 0.06

    monkeypatch.setattr(calibration, "POLICY_TOLERANCE", 0)
    quantized.load(old)
    expected = backend.TorchBackend(architecture, old, DEVICE)(inputs)
    np.testing.assert_allclose(quantized(inputs), expected, atol=1e-5)
