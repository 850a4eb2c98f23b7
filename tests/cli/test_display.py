"""The rating of model 0, in the live display and in the report."""

import json
import shutil

import pytest

from agogo_dist.cli.display import Display
from agogo_dist.cli.report import write_report
from helpers.launch import read_records
from helpers.runs import FORMAT_1_RUNS

STORED_RUN = FORMAT_1_RUNS / "connect4"


@pytest.mark.parametrize(
    ("player", "init", "label"),
    [
        ("model 0", "null", " (the untrained network with search)"),
        ("model 0", "other", " (the network of run.init with search)"),
        ("model 1", "null", ""),
    ],
)
def test_live_display_labels_the_rating_of_model_0(player, init, label, tmp_path, capsys):
    (tmp_path / "config.yaml").write_text(f"run: {{init: {init}}}")
    with Display("game", tmp_path) as display:
        display.show({"kind": "rating", "first": player, "elo": 321.0})
        display.show(read_records(STORED_RUN, "progress")[-1] | {"bottleneck": "learner"})
    assert f"rating 321 Elo above random{label} |" in capsys.readouterr().out


def test_report_labels_the_rating_of_model_0(tmp_path, capsys):
    shutil.copy(STORED_RUN / "run.json", tmp_path)
    (tmp_path / "metrics.jsonl").write_text(json.dumps(read_records(STORED_RUN, "rating")[0]))
    write_report(tmp_path, None)
    assert "Model 0 (the untrained network with search) is rated" in capsys.readouterr().out
