"""Positions that calibrate a quantized network, and held-out positions that validate it."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from agogo_dist.games.game import OVER, Game
from agogo_dist.games.random_play import sample_random_states
from agogo_dist.networks.losses import mask_illegal_logits

HEADROOM = 1.1  # a layer's range, as a multiple of its largest activation during calibration
POLICY_PLIES = 16
VALUE_TOLERANCE, POLICY_TOLERANCE = 0.025, 0.05


class Calibration:
    """The positions depend only on the game and the weights, so predictions are reproducible."""

    def __init__(self, game: Game, position_count: int) -> None:
        self._game, game_count = game, 2 * max(1, position_count // POLICY_PLIES)
        states = sample_random_states(game, game_count + position_count, np.random.default_rng(0))
        self._starts, states = np.split(states, [game_count])
        legal = game.get_search_status(states).legal
        self._random_inputs = torch.from_numpy(game.encode_inputs(states, legal))

    def sample_inputs(self, predict: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
        """Returns the calibration and the held-out inputs, each [positions, row_bytes] uint8.

        A trained network reaches positions that random games do not, so the policy of `predict`
        plays on from random positions. Half of those games are held out.
        """
        game, states, rng, rows = self._game, self._starts.copy(), np.random.default_rng(0), []
        for _ in range(POLICY_PLIES):
            legal = game.get_search_status(states).legal
            rows.append(torch.from_numpy(game.encode_inputs(states, legal)))
            logits = predict(rows[-1])[:, :-1].numpy(force=True)
            scores = np.where(legal, np.nan_to_num(logits) + rng.gumbel(size=legal.shape), -np.inf)
            game.apply_actions(states, scores.argmax(1))
            is_over = game.get_status(states).player == OVER
            states[is_over] = self._starts[is_over]
        calibration, held_out = (part.flatten(0, 1) for part in torch.stack(rows).chunk(2, 1))
        return torch.cat([self._random_inputs, calibration]), held_out


def is_within_tolerance(outputs: Tensor, expected: Tensor, legal: Tensor) -> bool:
    """Compares [positions, moves + 1] outputs by mean value error and policy total variation."""
    policies = [mask_illegal_logits(each[:, :-1], legal).softmax(1) for each in (outputs, expected)]
    policy_error = float((policies[0] - policies[1]).abs().sum(1).mean() / 2)
    value_error = float((outputs - expected)[:, -1].abs().mean())
    return value_error < VALUE_TOLERANCE and policy_error < POLICY_TOLERANCE
