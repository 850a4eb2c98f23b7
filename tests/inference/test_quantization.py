import copy
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from agogo_dist.config.network import NetConfig
from agogo_dist.games.random_play import sample_random_inputs
from agogo_dist.games.registry import create_game
from agogo_dist.inference.backend import NaNOutputError, TorchBackend
from agogo_dist.inference.factory import create_backend
from agogo_dist.inference.quantization import calibration, cpu_kernels, threads
from agogo_dist.inference.quantization.cpu_backend import Int8Backend
from agogo_dist.inference.quantization.cpu_layers import Int8Layer, Int8Pool, QuantizedTensor
from agogo_dist.networks.factory import Architecture
from agogo_dist.networks.layers import GlobalPool
from agogo_dist.networks.unpack import Unpacker
from helpers.fixtures import CONNECT4, STICKS
from helpers.networks import create_weights_and_outputs

pytestmark = pytest.mark.skipif(not cpu_kernels.IS_SUPPORTED, reason="needs a CPU with AVX2")
GO, CPU = create_game("go", size=5), torch.device("cpu")
RESNET = Architecture(GO.encoding, NetConfig("resnet", 3, 16))


def to_quantized(planes, zero_point=0):
    data = torch.nn.functional.pad(planes.flatten(2).mT, (0, -planes.shape[1] % cpu_kernels.LANES))
    return QuantizedTensor(np.ascontiguousarray(data, np.uint8), 1.0, zero_point)


@pytest.mark.parametrize(
    ("inputs", "outputs", "kernel_size"), [(5, 3, 3), (32, 48, 3), (20, 33, 1)]
)
@pytest.mark.parametrize("board", [(1, 1), (3, 7), (13, 4)], ids=str)
@torch.no_grad()
def test_int8_layers_match_torch_on_integer_inputs(inputs, outputs, kernel_size, board, rng):
    conv, max_weight = (
        torch.nn.Conv2d(inputs, outputs, kernel_size, padding="same"),
        cpu_kernels.MAX_WEIGHT,
    )
    conv.weight[:] = torch.tensor(
        rng.choice([-max_weight, -1, 0, 2, max_weight], conv.weight.shape)
    )
    conv.weight[:, 0, 0, 0] = max_weight
    x, shortcut = (
        torch.tensor(rng.choice([0.0, 1, 100, 255], (21, channels, *board))).float()
        for channels in (inputs, outputs)
    )
    bias = 1e4 * torch.tensor(rng.normal(size=(21, outputs, 1, 1))).float()
    floats = Int8Layer(conv, board, None)(to_quantized(x, zero_point=128))
    np.testing.assert_allclose(floats, conv(x - 128), atol=0.2)
    for added, argument in ((shortcut, to_quantized(shortcut)), (bias, bias), (0, None)):
        rounded = Int8Layer(conv, board, 100.0)(to_quantized(x), argument).data
        expected = to_quantized(((conv(x) + added) / 100).round().clamp(0, 255)).data
        assert np.abs(rounded.astype(int) - expected).max() <= 1
        assert (rounded != expected).mean() < 0.01
    pooled = Int8Pool(inputs, with_maxima=True)(to_quantized(x))
    np.testing.assert_allclose(pooled, GlobalPool(with_maxima=True)(x), rtol=1e-5)


def test_int8_layers_match_torch_on_a_cpu_without_vnni():
    haswell = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
    tests = f"{__file__}::{test_int8_layers_match_torch_on_integer_inputs.__name__}"
    command = [sys.executable, "-m", "pytest", "-q", "-pno:cacheprovider", tests]
    output = subprocess.run(
        command, env=os.environ | haswell, capture_output=True, text=True
    ).stdout
    assert "9 passed" in output, output


@pytest.mark.parametrize(
    ("game", "config"),
    [
        (GO, RESNET.config),
        (GO, NetConfig("mlp", 1, 50)),
        (CONNECT4, NetConfig("resnet", 2, 21)),
        (create_game("mnk", rows=2, columns=6, k=3), NetConfig("resnet", 0, 8)),
        (STICKS, NetConfig("mlp", 2, 32)),
    ],
    ids=str,
)
def test_int8_outputs_match_fp32_before_and_after_loading_weights(game, config, rng):
    architecture, inputs = Architecture(game.encoding, config), sample_random_inputs(game, 200, rng)
    (old, old_outputs), (new, new_outputs) = (
        create_weights_and_outputs(architecture, inputs, s) for s in (1, 2)
    )
    backend = create_backend(game, architecture, old, CPU)
    assert backend.is_accurate
    assert np.abs(backend(inputs) - old_outputs).mean() < 0.02
    backend.load(new)
    assert backend.is_accurate
    assert np.abs(backend(inputs) - new_outputs).mean() < 0.02
    assert np.abs(old_outputs - new_outputs).mean() > 0.06


def test_outputs_do_not_depend_on_thread_count_or_batch(rng, monkeypatch):
    inputs = sample_random_inputs(GO, 50, rng)
    monkeypatch.setattr(threads, "MIN_MULTIPLICATIONS_PER_THREAD", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    backend = Int8Backend(GO, RESNET, create_weights_and_outputs(RESNET, inputs, 1)[0])
    unbatched = np.concatenate([backend(row[None]) for row in inputs])
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    with ThreadPoolExecutor(2) as executor:
        for batched in executor.map(backend, [inputs] * 6):
            np.testing.assert_allclose(batched, unbatched, atol=1e-3)


def test_out_of_range_inputs_and_large_errors_fall_back_to_floats(rng, monkeypatch):
    inputs, out_of_range = (
        sample_random_inputs(game, 50, rng) for game in (GO, create_game("go", size=5, komi=500))
    )
    weights = create_weights_and_outputs(RESNET, inputs, 1)[0]
    float_backend, backend = TorchBackend(RESNET, weights, CPU), Int8Backend(GO, RESNET, weights)
    assert not np.array_equal(backend(inputs), float_backend(inputs))
    np.testing.assert_array_equal(backend(out_of_range), float_backend(out_of_range))
    monkeypatch.setattr(calibration, "POLICY_TOLERANCE", 1e-9)
    backend = Int8Backend(GO, RESNET, weights)
    np.testing.assert_array_equal(backend(inputs), float_backend(inputs))
    weights["heads.cells.weight"][0] = np.nan
    monkeypatch.undo()
    backend.load(weights)
    with pytest.raises(NaNOutputError):
        backend(inputs)


def test_loading_unchanged_weights_does_not_quantize_again(rng, monkeypatch):
    weights = create_weights_and_outputs(RESNET, sample_random_inputs(GO, 50, rng), 1)[0]
    backend, quantize = Int8Backend(GO, RESNET, weights), Mock()
    monkeypatch.setattr(backend, "_quantize_network", quantize)
    backend.load(copy.deepcopy(weights))
    quantize.assert_not_called()
    weights["heads.output.bias"] += 1
    backend.load(weights)
    backend.load(weights)
    quantize.assert_called_once()


def test_validation_detects_activations_beyond_the_calibrated_range(rng, monkeypatch):
    """Calibrated on empty boards, a network clips in real play, though never on those boards."""
    weights = create_weights_and_outputs(RESNET, sample_random_inputs(GO, 50, rng), 1)[0]
    assert Int8Backend(GO, RESNET, weights).is_accurate
    sample_inputs, start = calibration.Calibration.sample_inputs, GO.create_initial_states(8)
    empty_boards = torch.tensor(GO.encode_inputs(start, GO.get_status(start).legal))
    monkeypatch.setattr(
        calibration.Calibration,
        "sample_inputs",
        lambda *arguments: (empty_boards, sample_inputs(*arguments)[1]),
    )
    assert not Int8Backend(GO, RESNET, weights).is_accurate


def test_held_out_positions_follow_the_policy_and_are_not_the_calibration_positions():
    def prefer_left(inputs):
        return -100 * torch.arange(8.0).expand(len(inputs), -1)

    calibration_inputs, held_out = calibration.Calibration(CONNECT4, 128).sample_inputs(prefer_left)
    planes = Unpacker(CONNECT4.encoding, CPU, torch.float32)(held_out)[0]
    stones_by_column = planes.reshape(-1, *CONNECT4.encoding.shape)[:, :2].sum((0, 1, 2))
    assert stones_by_column[0] > 1.4 * stones_by_column[-1]
    overlap = set(map(bytes, calibration_inputs.numpy())) & set(map(bytes, held_out.numpy()))
    assert len(overlap) < 0.05 * len(held_out)


def test_the_vnni_kernel_compiles_to_the_dot_product_instruction(tmp_path):
    script = """
import numpy as np
from agogo_dist.inference.quantization.cpu_kernels import apply_layer
indices, floats = np.zeros((1, 1, 3), int), np.zeros(1, "f4")
inputs, weights = np.zeros((1, 1, 1), "u1"), np.zeros((1, 1, 1, 1), "i1")
arguments = 0, 1, inputs, 1, indices, indices, indices, weights, floats, floats[None], None
signature = tuple(map(apply_layer.typeof_pyval, (*arguments, floats[0], inputs)))
apply_layer.compile(signature)
print(apply_layer.inspect_asm(signature))
"""
    target = {"NUMBA_CPU_NAME": "znver4", "NUMBA_CPU_FEATURES": "+avx2,+avx512f,+avx512vnni"}
    environment = os.environ | target | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert b"vpdpbusd" in subprocess.check_output([sys.executable, "-c", script], env=environment)
