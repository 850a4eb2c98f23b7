import os

import numpy as np
import pytest
import torch

os.environ["JAX_PLATFORMS"] = "cpu"  # JAX would otherwise look for a cloud TPU
torch.set_num_threads(1)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session", autouse=True)
def use_private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
