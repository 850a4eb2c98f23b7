"""The training losses: policy, value, and the auxiliary ownership and score."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional

from agogo_dist.games.encoding import Encoding

LOSS_NAMES = "policy", "value", "ownership", "score"


def compute_losses(
    outputs: Sequence[Tensor], legal: Tensor, targets: Sequence[Tensor], encoding: Encoding
) -> dict[str, Tensor]:
    """Scalar means. `targets` are policy [batch, moves], value [batch], extras [batch, extras]."""
    (logits, values, *auxiliary), (policy, value, extras) = outputs, targets
    log_policy = mask_illegal_logits(logits.float(), legal).log_softmax(1)
    losses = {"policy": -(policy * log_policy).sum(1).mean()}
    losses["value"] = (values.float() - value).square().mean()
    if auxiliary:
        predicted, cells = auxiliary[0].float(), encoding.cells
        if encoding.ownership:  # the logits that the player to move will own each cell
            ownership = predicted[:, :cells], (1 + extras[:, :cells]) / 2
            losses["ownership"] = functional.binary_cross_entropy_with_logits(*ownership)
        if encoding.clear_lead:
            losses["score"] = functional.huber_loss(predicted[:, -1], extras[:, -1])
    return losses


def mask_illegal_logits(logits: Tensor, legal: Tensor) -> Tensor:
    """Both are [batch, moves], and `legal` is bool. A softmax then gives illegal moves 0."""
    return logits.masked_fill(~legal, -1e9)
