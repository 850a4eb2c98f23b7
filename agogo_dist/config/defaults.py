"""Heuristic defaults, derived from the game and the hardware."""

import math
from typing import Any, NamedTuple

from agogo_dist.config.network import NetConfig
from agogo_dist.config.schema import RunConfig
from agogo_dist.games.encoding import Encoding
from agogo_dist.games.game import Game

ConfigTree = dict[str, Any]


class Hardware(NamedTuple):
    cpus: int
    gpus: int


# (blocks, width) for fewer than MANY_CPUS CPUs, for more, and for a GPU
NET_SIZES = {"mlp": [(2, 256), (3, 320), (4, 512)], "resnet": [(3, 32), (4, 48), (6, 96)]}
MANY_CPUS, LARGE_CLUSTER_CPUS, SMALL_ACTION_SPACE = 8, 512, 8
PYTHON_RULES_COST = 5e6
"""The CPU time of one position under uncompiled rules, in network multiplications."""


def get_default_network(encoding: Encoding, hardware: Hardware, kind: str | None) -> ConfigTree:
    cells = encoding.cells
    # On a small board, an MLP learns more per CPU second than a ResNet.
    is_small = cells <= 16 or (cells <= 64 and not encoding.moves_are_cells and not hardware.gpus)
    kind = kind or ("mlp" if is_small else "resnet")
    if kind == "custom":
        return {}
    blocks, width = NET_SIZES[kind][2 if hardware.gpus else hardware.cpus >= MANY_CPUS]
    return {"kind": kind, "blocks": blocks, "width": width}


def get_role_defaults(game: Game, net: NetConfig, hardware: Hardware, run: RunConfig) -> ConfigTree:
    cpus, gpus = hardware.cpus, hardware.gpus
    # The cost of evaluating each position of one game, in units of 1e7 multiplications
    rules_cost = 0 if game.is_compiled else PYTHON_RULES_COST
    cost = (net.estimate_multiplications(game.encoding) + rules_cost) * game.max_moves / 1e7
    # More games make fewer, larger requests. Fewer end sooner, and so feed the learner sooner.
    if gpus and game.is_compiled:
        games = _to_power_of_two(2**17 / game.max_moves, 64, 1024)
    else:
        games = _to_power_of_two(2900 / cost ** (2 / 3), 32, 2048)
    if run.games is not None:  # games in progress at the limit are discarded
        games = min(games, max(16, run.games // (2 * cpus if gpus else cpus)))
    pairs = 128 if gpus else _to_power_of_two(64 / cost**0.25, 16, 64)
    # Never 0: values improve before the policy does, and only a search shows that.
    gate_simulations = 8 if gpus else _to_power_of_two(10 / cost**0.25, 2, 8)
    return {
        "search": {
            "simulations": _get_simulation_count(game, net, hardware),
            # The longer the game, the less one move changes its value.
            "value_scale": round(min(1.0, max(0.1, game.max_moves / 400)), 2),
        },
        "selfplay": {"games": games, "opening_moves": min(game.max_moves * 2 // 5, 18)},
        "learner": _get_learner_defaults(game, net, hardware),
        "gate": {"pairs": pairs, "simulations": gate_simulations},
    }


def _get_simulation_count(game: Game, net: NetConfig, hardware: Hardware) -> int:
    if hardware.gpus:  # a large cluster would record positions faster than its head stores them
        return 128 if hardware.cpus >= LARGE_CLUSTER_CPUS else 64
    if game.encoding.moves > SMALL_ACTION_SPACE:
        return 32
    # With an MLP and compiled rules the learner is the bottleneck, so self-play has time to spare.
    return 36 if net.kind == "mlp" and game.is_compiled else 24


def _get_learner_defaults(game: Game, net: NetConfig, hardware: Hardware) -> ConfigTree:
    is_mlp = net.kind == "mlp"
    if is_mlp and not game.is_compiled:  # positions are expensive, and steps are cheap
        return {"batch_size": 512, "reuse": 8}
    if is_mlp:  # a large batch amortizes Muon's fixed cost per step
        return {"batch_size": 2048, "learning_rate": 0.014}
    return {"batch_size": 1024 if hardware.gpus else 256}


def _to_power_of_two(value: float, minimum: int, maximum: int) -> int:
    return min(maximum, max(minimum, 2 ** round(math.log2(value))))
