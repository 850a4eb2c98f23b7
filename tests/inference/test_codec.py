import numpy as np
import pytest
import torch

from agogo_dist.games.encoding import Encoding
from agogo_dist.inference.codec import decode_outputs, encode_outputs


def encode_and_decode(encoding, legal, outputs):
    inputs = encoding.pack(np.ones((len(legal), *encoding.shape), np.float32), legal)
    codes = encode_outputs(encoding, inputs, outputs.astype(np.float32))
    assert codes.nbytes == 2 * (legal.sum() + len(legal))
    return decode_outputs(encoding, inputs, codes)


def compute_policy(outputs, legal):
    return torch.tensor(np.where(legal, outputs[:, :-1], -np.inf)).double().softmax(1).numpy()


@pytest.mark.parametrize("binary", [0, 1, 63, 64, 65])
@pytest.mark.parametrize("moves", [1, 7, 63, 64, 65, 4672])
def test_priors_and_values_survive_at_any_offset_of_the_logits(binary, moves, rng):
    legal = rng.random((20, moves)) < rng.random((20, 1))
    legal[np.arange(20), rng.integers(moves, size=20)] = True
    outputs = rng.normal(rng.choice([-1000, 0, 1000], (20, 1)), 4, (20, moves + 1))
    outputs[:, :-1][~legal] = 1e30
    outputs[:, -1] = [-1, 0, 1, *rng.uniform(-1, 1, 17)]
    decoded = encode_and_decode(Encoding((binary + 1,), moves, binary), legal, outputs)
    policies = (compute_policy(each, legal) for each in (decoded, outputs))
    np.testing.assert_allclose(*policies, rtol=2e-3)
    np.testing.assert_allclose(decoded[:, -1], outputs[:, -1], atol=2e-5)
    assert decoded[:3, -1].tolist() == [-1, 0, 1]


def test_extreme_logits_saturate():
    outputs = np.array([[0, -np.inf, -1e9, 0], [np.inf, 0, np.inf, 0], [-np.inf] * 3 + [0]])
    legal = np.ones((3, 3), bool)
    policy = compute_policy(encode_and_decode(Encoding((1,), 3), legal, outputs), legal)
    np.testing.assert_allclose(policy, [[1, 0, 0], [0.5, 0, 0.5], [1 / 3] * 3], atol=1e-27)
