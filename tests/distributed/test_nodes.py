"""A run on Ray's own test cluster."""

import psutil

from helpers.isolation import run_isolated, use_private_home
from helpers.launch import (
    QUICK_OVERRIDES,
    Launch,
    assert_each_game_is_stored_once,
    get_latest_metric,
)
from helpers.runs import KALAH


@run_isolated
def test_actors_follow_nodes_that_join_and_are_cut_off(tmp_path, monkeypatch):
    use_private_home(tmp_path)
    monkeypatch.setenv("RES_OPTIONS", "attempts:0")  # torch queries DNS, which is unreachable
    from ray.cluster_utils import Cluster

    cluster = Cluster(True, head_node_args={"num_cpus": 2, "include_dashboard": False})
    directory, address = tmp_path / "run", f"cluster.address={cluster.address}"
    layout = "learner.threads=1", "learner.replicas=2", "buffer.shards=2", "selfplay.workers=2"
    layout += ("inference.replicas=1",)  # so one worker's server is on another node
    with Launch(directory, address, f"game.path={KALAH}", *QUICK_OVERRIDES, *layout) as launch:
        launch.wait_until(lambda: get_latest_metric(directory, "workers"))
        largest = cluster.add_node(num_cpus=3)  # it gets the evaluator, a replica and a shard
        launch.wait_until(lambda: "joined" in launch.output)
        launch.wait_for_training()
        counts = [get_latest_metric(directory, name) for name in ("nodes", "workers", "servers")]
        assert counts == [2, 2, 1]
        raylet = psutil.Process(largest.all_processes["raylet"][0].process.pid)
        titles = [" ".join(process.cmdline()) for process in raylet.children(recursive=True)]
        for role in ("Learner", "Replay"):
            assert sum(f"ray::{role}Actor" in title for title in titles) == 1
        assert not launch.count_restarts()

        for process in (frozen := [raylet, *raylet.children(recursive=True)]):
            process.suspend()
        launch.wait_until(lambda: "left" in launch.output)
        launch.wait_for_training()
        counts = [get_latest_metric(directory, name) for name in ("nodes", "learners", "shards")]
        assert counts == [1, 2, 2]
        for process in frozen:
            process.kill()
        launch.process.terminate()
        assert launch.finish().endswith(f"--code {KALAH}\n")
        assert "The rules are compiled" in launch.output
    assert assert_each_game_is_stored_once(directory) == get_latest_metric(directory, "games")
