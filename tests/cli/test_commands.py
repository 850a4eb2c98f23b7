import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import agogo_dist
from agogo_dist.cli.main import agogo
from helpers.fixtures import CONNECT4, TICTACTOE, create_untrained_model

AGOGO = str(Path(sys.executable).with_name("agogo"))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    for game in (CONNECT4, TICTACTOE):
        (directory / game.name).write_bytes(create_untrained_model(game).encode())
    return directory


def invoke(*arguments, text):
    return CliRunner().invoke(agogo, list(map(str, arguments)), text, catch_exceptions=False).stdout


def analyze(model, text, simulations=50):
    output = invoke("analyze", model, "--simulations", simulations, text=text)
    return [json.loads(line) for line in output.splitlines()]


def test_analyze_prints_one_analysis_per_line_in_order(models):
    start, win, block, over = analyze(
        models / "connect4", "-\n1 2 1 2 1 2\n7 1 7 1 7\n" + "1 2 " * 3 + "1"
    )
    assert list(start["policy"]) == list("1234567")
    assert sum(start["policy"].values()) == pytest.approx(1)
    assert (win["best"], win["value"], win["proven"]) == ("1", 1, True)
    assert block["best"] == "7"
    assert (over["best"], over["value"], over["policy"]) == (None, -1, {})


def test_zero_simulations_give_the_prior_and_no_proof(models):
    (alone,) = analyze(models / "connect4", "1 2 1 2 1 2", simulations=0)
    assert (alone["proven"], alone["simulations"]) == (False, 0)
    assert alone["best"] == max(alone["policy"], key=alone["policy"].get)


@pytest.mark.parametrize(
    "text", ["\ufeffB2 A1\r\n-\r\n", "b2\ta1 \r-", "\n\n  B2   a1\n \n-\n\n", "B2\u00a0A1\n-"]
)
def test_analyze_ignores_bom_line_endings_and_whitespace(models, text):
    model = models / "tictactoe"
    assert analyze(model, text.encode()) == analyze(model, "B2 A1\n-\n")


def test_analyze_reassembles_lines_across_reads(models):
    analyses = analyze(models / "tictactoe", "A1 A2 B1 B2\r\n" * 12_000, simulations=1)
    assert [analysis["best"] for analysis in analyses] == ["C1"] * 12_000


def test_analyze_is_interactive_imports_no_ray_and_names_an_invalid_line(models):
    command = [sys.executable, "-X", "importtime", AGOGO, "analyze", models / "connect4"]
    with (models / "log").open("w+") as log:
        process = subprocess.Popen(command, stdin=-1, stdout=-1, stderr=log, text=True)
        print("4", file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())["simulations"] == 600
        analyses = process.communicate("\n4 4\n4 9\n8\n")[0].splitlines()
    *imports, error = (models / "log").read_text().splitlines()
    assert (process.returncode, len(analyses)) == (1, 1)
    assert error == "error: line 4: move 2, '9', is not legal (legal: 1 2 3 4 5 6 7)"
    imported = {line.split()[-1] for line in imports}
    assert "torch" in imported
    assert not imported & {"ray", "hydra"}


@pytest.mark.parametrize(
    ("model", "arguments", "text", "message"),
    [
        ("absent", [], "", "no model file or run directory"),
        ("", [], "", "has no best.safetensors"),
        ("connect4", ["--simulations", -1], "", "simulations must be from 0"),
        ("connect4", ["--simulations", 10**12], "", "simulations must be from 0"),
        ("connect4", [], "4\n".encode("utf-16"), "not UTF-8"),
        ("connect4", [], "4 " * 10**6, "line 1 is longer than"),
    ],
    ids=range(6),
)
def test_invalid_analyze_input_raises_an_error_with_the_cause(
    models, model, arguments, text, message
):
    with pytest.raises(agogo_dist.AgogoError, match=message):
        invoke("analyze", models / model, *arguments, text=text)


def test_play_handles_hint_undo_strength_and_an_illegal_move(models):
    inputs = ["undo", "b1", "undo", "A1", "a1", "HINT", "strength 7", "strength x", "moves", "quit"]
    output = invoke("play", models / "tictactoe", "--strength", "max", text="\n".join(inputs))
    assert "no move of yours to undo" in output
    assert output.count(" 3 . . .\n 2 . . .\n 1 . . .") == 2
    assert " 2 . O .\n 1 X . ." in output  # the only reply that does not lose
    assert "'a1', is not legal" in output
    assert "Hint: " in output
    assert "now uses 7 simulations" in output
    assert "a strength is easy, medium" in output
    assert "B1 C1 A2 C2 A3 B3 C3" in output


def test_play_from_the_second_seat_reaches_the_end(models):
    output = invoke("play", models / "connect4", "--seat", "second", text="\n".join("1234567" * 30))
    assert output.index("The agent plays") < output.index("Your move")
    assert "The agent wins." in output


def test_python_api_gives_the_same_analysis_as_the_command(models):
    agent = agogo_dist.load(models / "connect4")
    assert agent.analyze("7 1 7 1 7", simulations=50).best == "7"
    assert vars(agent.analyze([4, 4], 50)) == analyze(models / "connect4", "4 4")[0]
