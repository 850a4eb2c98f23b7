"""Batch norm over the batches of all replicas. Torch's `SyncBatchNorm` runs only on GPUs."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from agogo_dist.learner.replicas import ReplicaGroup


def synchronize_batch_norms(net: nn.Module, group: ReplicaGroup) -> None:
    """Replaces their forward passes, and so leaves the names in the state dict unchanged."""
    for module in net.modules():
        # One function serves every dimension. A subclass with its own `forward` is left alone.
        if type(module).forward is nn.BatchNorm2d.forward and module.training:
            module.forward = partial(_normalize_batch, module, group)


class _ReplicaMean(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Tensor, group: ReplicaGroup) -> Tensor:
        context.group = group
        return group.compute_mean(tensor)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.group.compute_mean(gradient), None


def _normalize_batch(norm: Any, group: ReplicaGroup, x: Tensor) -> Tensor:
    """`x` is [batch, channels, ...], with the same shape in every replica."""
    values, channel_shape = x.float(), (-1, *[1] * (x.ndim - 2))
    local = torch.var_mean(values, [0, *range(2, x.ndim)], correction=0)
    # In float64, since the variance is the difference of two close numbers.
    local_variance, local_mean = (moment.double() for moment in local)
    moments = torch.stack([local_mean, local_variance + local_mean.square()])
    mean, mean_square = _ReplicaMean.apply(moments, group)
    mean, variance = mean.float(), (mean_square - mean.square()).float()
    if norm.track_running_stats:
        _update_running_stats(norm, mean, variance, group.size * x.numel() // x.shape[1])
    scale = (variance + norm.eps).rsqrt() * (1 if norm.weight is None else norm.weight)
    shift = (0 if norm.bias is None else norm.bias) - mean * scale
    return torch.addcmul(shift.view(channel_shape), values, scale.view(channel_shape)).to(x.dtype)


@torch.no_grad()
def _update_running_stats(norm: Any, mean: Tensor, variance: Tensor, value_count: int) -> None:
    norm.num_batches_tracked += 1
    weight = 1 / norm.num_batches_tracked if norm.momentum is None else norm.momentum
    norm.running_mean.lerp_(mean, weight)
    norm.running_var.lerp_(variance * value_count / (value_count - 1), weight)
