"""Untrained networks for tests of inference."""

import torch

from agogo_dist.networks.factory import get_weights
from agogo_dist.networks.unpack import Unpacker


def create_weights_and_outputs(architecture, inputs, seed):
    """Random weights with batch norm statistics from `inputs`, and their fp32 outputs."""
    net, encoding = architecture.build(seed=seed), architecture.encoding
    observations = Unpacker(encoding, torch.device("cpu"), torch.float32)(torch.tensor(inputs))[0]
    observations = observations.reshape(-1, *encoding.shape)
    for _ in range(20):
        net(observations)
    return get_weights(net), torch.column_stack(net.eval()(observations)[:2]).numpy(force=True)
