"""The stateless endpoints of the page's board: positions, their analysis and stored games."""

import math
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import TypeAdapter, ValidationError

from agogo_dist.games.game import OVER
from agogo_dist.games.go import MAX_KOMI
from agogo_dist.networks.outputs import NamedOutputs
from agogo_dist.play.agent import Agent
from agogo_dist.play.render.board_view import apply_komi, create_board_view, create_board_views
from agogo_dist.storage.game_reader import GameReader
from agogo_dist.storage.layout import get_model_path
from agogo_dist.storage.model import read_model
from agogo_dist.utils.config_base import Config, bounded_field
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.user_code import UserCode

MAX_SIMULATIONS, MAX_SECONDS = 20_000, 20.0


@dataclass(frozen=True)
class Request(Config):
    moves: tuple[str, ...] = ()
    move: str | None = None
    seat: int = bounded_field(0, ge=0, le=1)
    model: int = bounded_field(0, ge=0, le=10**9)
    simulations: int = bounded_field(0, ge=0, le=MAX_SIMULATIONS)
    number: int | None = None
    komi: float | None = bounded_field(None, ge=-MAX_KOMI, le=MAX_KOMI)


class BoardService:
    def __init__(self, run: Path, code: list[UserCode]) -> None:
        torch.set_num_threads(1)  # a live run needs the cores
        self._run, self._code, self._reader = run, code, GameReader(run, code)
        self._get_model = lru_cache(2)(self._load_model)

    def handle_request(self, endpoint: str, body: bytes) -> dict[str, Any]:
        try:
            request = TypeAdapter(Request).validate_json(body)
        except ValidationError as error:
            first = error.errors()[0]
            raise AgogoError(f"{(*first['loc'], 'the request')[0]}: {first['msg']}") from None
        return getattr(self, f"get_{endpoint}")(request)

    def get_position(self, request: Request) -> dict[str, Any]:
        """After `moves`, and after the user's `move` from their `seat` if there is one."""
        game, moves = self._reader.game, list(request.moves)
        if request.move is not None:
            if game.get_status(game.replay_moves([moves])[0]).player[0] == 1 - request.seat:
                raise AgogoError("it is not your turn")
            moves.append(request.move)
        return {"game": str(game), **asdict(create_board_view(game, game.replay_moves([moves])[0]))}

    def get_analysis(self, request: Request) -> dict[str, Any]:
        """Overlays on moves are by name, and those on cells are rows from the bottom."""
        agent, network = self._get_model(request.model)
        game = apply_komi(agent.game, request.komi)
        states = game.replay_moves([request.moves])[0]
        if (player := game.get_status(states).player[0]) == OVER:
            raise AgogoError("the game is over")
        players = np.array([player])
        policy = next(agent.analyze_states(states, players, 0, math.inf)).policy
        analysis = next(agent.analyze_states(states, players, request.simulations, MAX_SECONDS))
        lines = agent.search.get_variations()
        names = game.get_move_names(states[0], [line.moves[0] for line in lines])
        observations = torch.tensor(game.get_observations(states), requires_grad=True)
        outputs = network(observations)
        outputs["value"].sum().backward()
        response = {
            "best": analysis.best,
            "value": analysis.value,
            "proven": analysis.proven,
            "policy": policy,
            "visits": {name: line.visits for name, line in zip(names, lines, strict=True)},
            "values": {name: line.value for name, line in zip(names, lines, strict=True)},
        }
        if "ownership" in outputs:  # for the first player
            response["ownership"] = (outputs["ownership"][0] * (1 - 2 * int(player))).tolist()
        if observations.ndim == 4 and observations.grad is not None:
            varying = observations.grad[0, : game.encoding.shape[0] - game.encoding.constant]
            response["saliency"] = varying.norm(dim=0).tolist()
        return response

    def get_game(self, request: Request) -> dict[str, Any]:
        stored, numbers = self._reader.read_game(request.number), self._reader.get_game_numbers()
        game = apply_komi(self._reader.game, stored.komi)
        views = [asdict(view) for view in create_board_views(game, stored.moves)]
        bounds = {"first": numbers[0], "last": numbers[-1]}
        return {**asdict(stored), "game": str(game), "views": views, **bounds}

    def _load_model(self, number: int) -> tuple[Agent, torch.nn.Module]:
        model = read_model(get_model_path(self._run, number), self._code)
        network = model.architecture.build(model.weights).requires_grad_(False)
        return Agent(model, torch.device("cpu")), NamedOutputs(network, model.game.encoding)
