"""A network's outputs by name, with ownership from -1 to 1 and the score in points."""

from torch import Tensor, nn

from agogo_dist.games.encoding import Encoding


class NamedOutputs(nn.Module):
    def __init__(self, net: nn.Module, encoding: Encoding) -> None:
        super().__init__()
        self.net, self.encoding = net, encoding
        self.eval()

    def forward(self, observations: Tensor) -> dict[str, Tensor]:
        logits, value, *auxiliary = self.net(observations)
        outputs, encoding = {"logits": logits, "value": value}, self.encoding
        if auxiliary and encoding.ownership:
            ownership = auxiliary[0][:, : encoding.cells].div(2).tanh()
            outputs["ownership"] = ownership.unflatten(1, encoding.shape[1:])
        if auxiliary and encoding.clear_lead:
            outputs["score"] = auxiliary[0][:, -1] * encoding.clear_lead
        return outputs
