"""The optimizers (Muon, AdamW, SGD), their parameter groups, and the learning rate schedule."""

from abc import ABC, abstractmethod
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from agogo_dist.config.schema import LearnerConfig
from agogo_dist.networks.base import Network
from agogo_dist.networks.device import select_dtype

WARM_UP_STEPS, FINAL_RATE_FACTOR = 30, 0.03
MOMENTUM = 0.9
NEWTON_SCHULZ_COEFFICIENTS = [(3.4445, -4.7750, 2.0315)] * 5


def get_learning_rate_factor(steps: int, progress: float) -> float:
    """Linear warm-up, then linear decay over the second half of each launch's `progress`."""
    return min(1.0, (steps + 1) / WARM_UP_STEPS, max(FINAL_RATE_FACTOR, 2 * (1 - progress)))


def create_optimizers(net: nn.Module, config: LearnerConfig, rate: Tensor) -> dict[str, Optimizer]:
    """Checkpoint keys depend on the names, and on the order and grouping of the parameters."""
    parameters: list[Tensor] = [p for p in net.parameters() if p.requires_grad]
    matrices = [parameter for parameter in parameters if parameter.ndim > 1]
    # Muon does not help the input and output layers.
    if isinstance(net, Network):
        boundary: set[Tensor] = set(nn.ModuleList(net.get_boundary_layers()).parameters())
    else:
        boundary = {*matrices[:1], *matrices[-1:]}
    hidden = [p for p in matrices if p not in boundary] if config.optimizer == "muon" else []
    other_matrices = [p for p in matrices if p in boundary or not hidden]
    groups = [(other_matrices, config.weight_decay), ([p for p in parameters if p.ndim <= 1], 0.0)]
    if config.optimizer == "sgd":
        return {"sgd": SGD(groups, rate)}
    if not hidden:
        return {"adamw": AdamW(groups, rate)}
    return {"muon": Muon(hidden, rate, config.weight_decay), "muon_adamw": AdamW(groups, rate)}


class Optimizer(ABC):
    """The part of torch's `Optimizer` that the learner uses. That class imports torch._dynamo,
    which takes a second of each launch. Its functional forms do not."""

    def __init__(self, groups: list[tuple[list[Tensor], float]], rate: Tensor) -> None:
        """Each group is its weights and their weight decay."""
        self.param_groups: list[dict[str, Any]] = [
            {"params": weights, "weight_decay": decay} for weights, decay in groups
        ]
        self.state: defaultdict[Tensor, dict[str, Tensor]] = defaultdict(dict)
        self._rate = rate

    def state_dict(self) -> dict[str, dict[int, dict[str, Tensor]]]:
        weights = [weight for group in self.param_groups for weight in group["params"]]
        return {"state": {index: self.state[weight] for index, weight in enumerate(weights)}}

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            self._update_weights(group["params"], group["weight_decay"])

    @abstractmethod
    def _update_weights(self, weights: list[Tensor], weight_decay: float) -> None: ...

    def _get_slots(self, weights: list[Tensor], name: str, is_scalar: bool = False) -> list[Any]:
        """A slot starts at zero, with the shape and the memory format of its weight."""
        for weight in weights:
            if name not in (state := self.state[weight]):
                state[name] = weight.new_zeros(()) if is_scalar else torch.zeros_like(weight)
        return [self.state[weight][name] for weight in weights]


class SGD(Optimizer):
    def _update_weights(self, weights: list[Tensor], weight_decay: float) -> None:
        weights, gradients = _select_trained(weights)
        sgd(
            weights,
            gradients,
            self._get_slots(weights, "momentum_buffer"),
            fused=True,
            lr=self._rate,
            weight_decay=weight_decay,
            momentum=MOMENTUM,
            dampening=0.0,
            nesterov=False,
            maximize=False,
        )


class AdamW(Optimizer):
    def _update_weights(self, weights: list[Tensor], weight_decay: float) -> None:
        weights, gradients = _select_trained(weights)
        adamw(
            weights,
            gradients,
            exp_avgs=self._get_slots(weights, "exp_avg"),
            exp_avg_sqs=self._get_slots(weights, "exp_avg_sq"),
            max_exp_avg_sqs=[],
            state_steps=self._get_slots(weights, "step", is_scalar=True),
            fused=True,
            lr=self._rate,
            weight_decay=weight_decay,
            beta1=MOMENTUM,
            beta2=0.99,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )


class Muon(Optimizer):
    """Momentum with an orthogonalized update (Jordan et al., 2024). Unlike torch's, it accepts
    convolutions, avoids emulated bf16 and batches weights of equal shape."""

    def __init__(self, weights: list[Tensor], lr: Tensor, weight_decay: float) -> None:
        by_shape = defaultdict(list)
        for weight in weights:
            by_shape[weight.shape].append(weight)
        super().__init__([(group, weight_decay) for group in by_shape.values()], lr)
        self._dtype = select_dtype(weights[0].device)

    def _update_weights(self, weights: list[Tensor], weight_decay: float) -> None:
        # A layer that a custom network's forward pass skips has no gradient.
        gradients = [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
        gradient, state = torch.stack(gradients), self.state[weights[0]]
        if not state:
            state["momentum"] = torch.zeros_like(gradient)
        nesterov = gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM)
        update = _orthogonalize(nesterov.flatten(2).to(self._dtype))
        # Scaled to the RMS of an AdamW update, so that the two share a learning rate.
        update = update.float() * (0.2 * max(update.shape[1:]) ** 0.5 * self._rate)
        torch._foreach_mul_(weights, 1 - self._rate * weight_decay)
        torch._foreach_sub_(weights, update.reshape(gradient.shape).unbind())


def _select_trained(weights: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    """The weights that have a gradient, and those gradients."""
    gradients = {weight: weight.grad for weight in weights if weight.grad is not None}
    return list(gradients), list(gradients.values())


def _orthogonalize(x: Tensor) -> Tensor:
    """Moves the singular values of `x` [matrices, rows, columns] towards 1."""
    if x.shape[1] > x.shape[2]:
        return _orthogonalize(x.mT).mT
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for a, b, c in NEWTON_SCHULZ_COEFFICIENTS:
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
