"""Runs pin their game and network files by hash, so editing an example locks its runs out."""

import agogo_dist
from helpers.runs import FORMAT_1_RUNS, KALAH


def test_the_kalah_example_opens_a_run_of_format_1():
    run = FORMAT_1_RUNS / "kalah"
    assert agogo_dist.load(run, [KALAH, run / "code" / "kalah_net.py"]).analyze("3", 0).best
