"""A network of your own. From this folder:

python -m agogo_dist.launch net=custom net._target_=my_net.TwoConvolutions net.width=24
"""

from torch import Tensor, nn


class TwoConvolutions(nn.Module):
    def __init__(self, shape: tuple[int, int, int], moves: int, width: int = 16) -> None:
        super().__init__()
        planes, rows, columns = shape
        self.layers = nn.Sequential(
            nn.Conv2d(planes, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(width * rows * columns, moves + 1),
        )

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """Logits [batch, moves], and values [batch] from -1 to 1 for the player to move."""
        output = self.layers(observations)
        return output[:, :-1], output[:, -1].tanh()
