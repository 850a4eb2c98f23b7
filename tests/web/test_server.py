import asyncio
import json
import shutil
import socket

import pyarrow.parquet as pq
import pytest
from aiohttp.test_utils import TestClient, TestServer
from click.testing import CliRunner

from agogo_dist import AgogoError
from agogo_dist.cli.main import agogo
from agogo_dist.games.go import Go
from agogo_dist.web.board_service import BoardService, Request
from agogo_dist.web.server import create_app, serve
from helpers.fixtures import CONNECT4
from helpers.runs import create_stored_run


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return create_stored_run(tmp_path_factory.mktemp("run"), CONNECT4)


def send_request(run, path, request=None, **headers):
    async def exchange():
        async with TestClient(TestServer(create_app(run, []))) as client:
            method = "GET" if request is None else "POST"
            response = await client.request(method, path, json=request, headers=headers)
            return response.status, await response.text()

    return asyncio.run(exchange())


@pytest.mark.parametrize(
    ("endpoint", "request_", "message"),
    [
        ("position", {"moves": ["1"] * 6, "move": "1"}, "move 7, '1', is not legal"),
        ("position", {"moves": ["4"], "move": "4", "seat": 0}, "it is not your turn"),
        ("analysis", {"moves": list("1212121")}, "the game is over"),
        ("analysis", {"simulations": 10**9}, "simulations: Input should be less than"),
        ("analysis", {"model": "../best"}, "model: Input should be a valid integer"),
        ("analysis", {"model": 7}, "there is no model"),
        ("game", {"number": -1}, "and not -1"),
        ("game", [], "the request"),
    ],
)
def test_invalid_request_gets_status_400_with_the_cause(endpoint, request_, message, run):
    status, text = send_request(run, f"/api/{endpoint}", request_)
    assert (status, message in text) == (400, True)


def test_cross_origin_requests_and_path_traversal_are_rejected(run):
    assert send_request(run, "/api/run", Host="localhost:9", Origin="http://localhost:9")[0] == 200
    assert send_request(run, "/api/run", Host="localhost.example")[0] == 403
    assert send_request(run, "/api/position", {}, Origin="http://127.0.0.1:1")[0] == 403
    assert send_request(run, "/static/..%2Fserver.py")[0] == 404


def test_a_symlink_out_of_the_run_is_not_followed(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    (copy / "models/000002.safetensors").symlink_to(run / "best.safetensors")
    with pytest.raises(AgogoError, match="symlink out of the run"):
        create_app(copy, [])


def test_empty_run_is_rejected_and_a_partial_run_is_served(run, tmp_path):
    with pytest.raises(AgogoError, match="is not a run directory"):
        create_app(tmp_path, [])
    shutil.copy(run / "run.json", tmp_path)
    (tmp_path / "metrics.jsonl").write_text('{"kind": "progress", "sec')
    assert "too early to say" in send_request(tmp_path, "/api/run")[1]
    assert "has no best.safetensors" in send_request(tmp_path, "/api/position", {})[1]
    assert "Too early to say" in CliRunner().invoke(agogo, ["report", str(tmp_path)]).output


def test_port_in_use_raises_an_error(run):
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        pytest.raises(AgogoError, match="in use"),
    ):
        serve(run, [], listener.getsockname()[1], print)


def test_an_unexpected_exception_is_logged_and_sent_to_the_page(run, monkeypatch, caplog):
    monkeypatch.setattr("agogo_dist.web.server.get_dashboard", lambda _: {}["latest"])
    status, text = send_request(run, "/api/run")
    assert (status, json.loads(text)) == (500, {"error": "KeyError: 'latest'"})
    assert caplog.records[-1].exc_info[0] is KeyError


def test_a_go_self_play_game_is_scored_and_analyzed_with_its_own_komi(tmp_path):
    run = create_stored_run(tmp_path, Go(size=3, komi=0.5, komi_spread=20))
    service = BoardService(run, [])
    rows = pq.read_table(run / "games", columns=["game", "variant", "result"]).to_pylist()
    assert len({row["variant"] for row in rows}) > 4
    for row in rows[:8]:
        stored, game = (
            service.get_game(Request(number=row["game"])),
            Go(size=3, komi=row["variant"]),
        )
        end, score = (
            stored["views"][-1],
            game.get_scores(game.replay_moves([stored["moves"]])[0])[0],
        )
        assert f"komi={row['variant']}" in stored["game"]
        assert (end["result"], end["margin"]) == (row["result"], abs(score))
    passes = [
        service.get_analysis(Request(("B2", "pass"), simulations=8, komi=k)) for k in (8.5, 9.5)
    ]
    assert [analysis["best"] == "pass" for analysis in passes] == [True, False]
