"""measure, export, gif, DOT trees and stored games."""

import json
import subprocess
from dataclasses import replace

import numpy as np
import onnxruntime
import pyarrow.parquet as pq
import pytest
import torch
from click.testing import CliRunner
from PIL import Image, ImageDraw

import agogo_dist
from agogo_dist import AgogoError
from agogo_dist.cli.main import agogo
from agogo_dist.config.network import NetConfig
from agogo_dist.games.registry import create_game
from agogo_dist.learner.measure import measure_model, read_model_and_batch
from agogo_dist.storage.game_files import GameFileWriter
from agogo_dist.storage.game_reader import GameReader
from agogo_dist.storage.model import read_model
from agogo_dist.utils.user_code import UserCode
from helpers.fixtures import CONNECT4, TICTACTOE, create_untrained_model
from helpers.isolation import require_programs
from helpers.replay import write_games
from helpers.runs import KALAH, create_stored_run

RESNET = NetConfig("resnet", 2, 8)


@pytest.fixture(scope="module")
def go(tmp_path_factory):
    return create_stored_run(tmp_path_factory.mktemp("go"), create_game("go", size=5), RESNET)


def invoke(*arguments, text=""):
    return CliRunner().invoke(agogo, [*map(str, arguments)], text, catch_exceptions=False).stdout


def test_measure_gives_each_loss_and_the_gradient_by_layer(go):
    result = json.loads(invoke("measure", go / "models/000000.safetensors", "--json"))
    assert result["positions"] == len(
        pq.read_table(go / "games")["positions"].combine_chunks().flatten()
    )
    assert list(result["losses"]) == ["policy", "value", "ownership", "score", "total"]
    assert result["gradient"] == pytest.approx(
        np.linalg.norm([*result["layer_gradients"].values()])
    )
    assert "tower.1.whole_board" in invoke("measure", go, "--positions=1")


def test_the_input_gradient_agrees_with_a_finite_difference(go):
    model, batch = read_model_and_batch(go, None, 1, ())
    gradient = agogo_dist.measure(go, positions=1, planes=[0, 13]).input_gradient
    assert gradient.shape == (1, 2, 5, 5)
    losses = []
    for change in (0.01, -0.01):  # the last number of a packed row is the komi plane
        inputs = batch.inputs.copy()
        inputs.view(np.float32)[0, -1] += change
        losses.append(measure_model(model, batch._replace(inputs=inputs)).losses["total"])
    assert gradient[0, 1].sum() == pytest.approx((losses[0] - losses[1]) / 0.02, rel=0.1)


def test_the_trace_stops_at_the_first_nan(go, tmp_path, capsys):
    assert "heads.cells" in invoke("measure", go, "--trace")
    model = read_model(go)
    broken = {"tower.1.first.layer.weight": model.weights["tower.1.first.layer.weight"] * np.nan}
    (tmp_path / "nan").write_bytes(replace(model, weights=model.weights | broken).encode())
    with pytest.raises(AgogoError, match=r"tower\.1\.first\.layer is the first"):
        agogo(["measure", str(tmp_path / "nan"), f"--games={go}", "--trace"])
    assert capsys.readouterr().out.splitlines()[-1].startswith("tower.1.first.layer")


def test_measure_rejects_games_of_another_game(go, tmp_path):
    (tmp_path / "model").write_bytes(create_untrained_model(CONNECT4).encode())
    with pytest.raises(AgogoError, match="in no run directory"):
        agogo_dist.measure(tmp_path / "model")
    with pytest.raises(AgogoError, match="are not games of connect4"):
        agogo_dist.measure(tmp_path / "model", go)


def test_onnx_runtime_matches_torch_at_any_batch_size(go, tmp_path):
    invoke("export", go, tmp_path / "go.onnx")
    session, model = onnxruntime.InferenceSession(tmp_path / "go.onnx"), read_model(go)
    batch = np.stack([agogo_dist.load(go).observe(moves) for moves in ("", "C3", "C3 B2")] * 11)
    logits, value, ownership, score = session.run(None, {"observations": batch})
    expected = model.architecture.build(model.weights).eval()(torch.tensor(batch))
    np.testing.assert_allclose(logits, expected[0].detach(), atol=1e-4)
    np.testing.assert_allclose(value, expected[1].detach(), atol=1e-4)
    assert (ownership.shape, score.shape) == ((33, 5, 5), (33,))
    assert json.loads(session.get_modelmeta().custom_metadata_map["moves"])[-2:] == ["E5", "pass"]
    assert b"site-packages" not in (tmp_path / "go.onnx").read_bytes()


@pytest.mark.parametrize("command", ["export", "gif"])
def test_arguments_in_the_wrong_order_overwrite_nothing(command, go):
    with pytest.raises(AgogoError, match="must end in"):
        invoke(command, go, go / "best.safetensors")


def test_stored_games_are_read_in_order_even_while_game_files_are_merged(tmp_path, monkeypatch):
    run = create_stored_run(tmp_path, TICTACTOE)
    table, iterator = pq.read_table(run / "games"), agogo_dist.read_games(run, first=3)
    games = [next(iterator)]
    monkeypatch.setattr("agogo_dist.storage.game_files.MERGE_COUNT", 2)
    game_writer = GameFileWriter(run / "games")
    write_games(game_writer, game_writer.reopen(lambda seen: 1, 1e9)[-1].drop_columns("game")[-1:])
    games += iterator
    assert [game.number for game in games] == list(range(3, len(table) + 1))
    assert [game.moves for game in games[:-1]] == [
        *map(TICTACTOE.format_moves, table["moves"][3:].to_pylist())
    ]
    with pytest.raises(AgogoError, match=f"holds games 0 to {len(table)}, and not 999"):
        GameReader(run).read_game(999)


def test_a_gif_has_a_frame_for_each_position_of_a_run_or_a_match(go, tmp_path):
    result = agogo_dist.match("random", "rollout:8", 4, game=str(KALAH), out=tmp_path / "match")
    assert result.wins + result.draws + result.losses == 4
    for directory in (go, tmp_path / "match"):
        invoke("gif", directory, tmp_path / "game.gif", "--number=2", f"--code={KALAH}")
        moves = GameReader(directory, [UserCode.read(KALAH)]).read_game(2).moves
        assert Image.open(tmp_path / "game.gif").n_frames == 1 + len(moves)


def test_graphviz_reads_the_tree_that_was_searched(go, tmp_path):
    require_programs("dot")
    file = tmp_path / "tree.dot"
    analysis = json.loads(invoke("analyze", go, "--simulations=60", f"--dot={file}", text="C3"))
    graph = json.loads(subprocess.check_output(["dot", "-Tjson0", file]))
    parents = {edge["head"]: edge["tail"] for edge in graph["edges"]}
    labels = [graph["objects"][node]["label"].split("\\n") for node in parents if not parents[node]]
    fractions = {label[0]: int(label[1].split()[1]) / analysis["simulations"] for label in labels}
    assert fractions == pytest.approx({move: p for move, p in analysis["policy"].items() if p})
    assert {parents.get(parent, 0) for parent in parents.values()} == {0}
    assert len(parents) > len(labels)


def test_a_gif_gives_the_komi_and_score_of_its_self_play_game(go, tmp_path, monkeypatch):
    captions = []
    monkeypatch.setattr(ImageDraw.ImageDraw, "text", lambda *args, **_: captions.append(args[2]))
    stored = next(game for game in agogo_dist.read_games(go) if game.komi != 7.5)
    invoke("gif", go, tmp_path / "game.gif", f"--number={stored.number}")
    game = create_game("go", size=5, komi=stored.komi)
    score = game.get_scores(game.replay_moves([stored.moves])[0])[0]
    winner = "first" if score > 0 else "second"
    assert captions[-1].endswith(f"{winner} player wins by {abs(score)}, komi {stored.komi}")


def test_a_terminal_game_ends_with_the_score(tmp_path):
    (tmp_path / "model").write_bytes(
        create_untrained_model(create_game("go", size=2, komi=9.5)).encode()
    )
    output = invoke("play", tmp_path / "model", "--simulations=8", text="pass\n")
    assert "The agent plays pass." in output
    assert "The agent wins by 9.5." in output
