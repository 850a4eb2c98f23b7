"""GPUs that torch counts but cannot use, simulated by replacing torch's calls."""

import warnings

import numpy as np
import pytest
import torch

from agogo_dist import AgogoError
from agogo_dist.config.network import NetConfig
from agogo_dist.distributed import actors, cluster
from agogo_dist.games.registry import create_game
from agogo_dist.inference import backend
from agogo_dist.networks import device, layers
from helpers.fixtures import create_untrained_model

OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12020)."
OLD_GPU = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture(params=[OLD_DRIVER, OLD_GPU], ids=["old driver", "old GPU"])
def gpu_error(request, monkeypatch):
    def fail_on_gpu(*_, **__):
        warnings.warn("Found GPU0, which is of\ncompute capability 7.0", stacklevel=1)
        raise RuntimeError(f"{request.param}\nAdvice on debugging")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: request.param == OLD_GPU)
    monkeypatch.setattr(torch, "ones", fail_on_gpu)
    for function in (cached := (device.probe_cuda, device.count_usable_gpus)):
        function.cache_clear()
    yield request.param
    for function in cached:
        function.cache_clear()


def test_an_unusable_gpu_falls_back_to_the_cpu_with_one_warning(gpu_error, capsys):
    assert cluster.describe_local_node().gpus == 0
    assert device.select_device().type == "cpu"
    (warning,) = capsys.readouterr().err.splitlines()
    assert all(part in warning for part in (gpu_error, "of compute capability 7.0", "cu126"))


def test_an_actor_that_cannot_use_its_reserved_gpu_raises(gpu_error, monkeypatch):
    monkeypatch.setattr(actors.ray, "get_gpu_ids", lambda: [0])
    with pytest.raises(AgogoError, match="cannot run a kernel on the GPU"):
        actors._get_device()


@torch.no_grad()
def test_rocm_takes_the_unfused_path(monkeypatch):
    layer, x = layers.create_conv_layer(2, 2).eval(), torch.randn(3, 2, 4, 4)
    expected = layer(x, x)
    layer.fold_batch_norm()
    monkeypatch.setattr(torch.version, "hip", "7.0")
    monkeypatch.setattr(torch.Tensor, "is_cuda", True, raising=False)
    torch.testing.assert_close(layer(x, x), expected)


@pytest.mark.parametrize(("size", "expected"), [(9, 8192), (19, 2048)])
def test_the_gpu_batch_size_decreases_with_board_size(size, expected):
    assert backend._choose_gpu_batch_size(create_game("go", size=size).encoding) == expected


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_graphs_of_all_sizes_share_the_memory_of_the_largest():
    game = create_game("go", size=19)
    model = create_untrained_model(game, NetConfig("resnet", 2, 96))
    rows, reserved = np.zeros((2048, game.encoding.row_bytes), np.uint8), []
    for sizes in ([2048], range(64, 2049, 64)):
        torch.cuda.empty_cache()
        before = torch.cuda.memory_reserved()
        gpu_backend = backend.TorchBackend(model.architecture, model.weights)
        for size in sizes:
            gpu_backend(rows[:size])
        torch.cuda.empty_cache()
        reserved.append(torch.cuda.memory_reserved() - before)
        del gpu_backend
    assert reserved[1] < 3 * reserved[0]
