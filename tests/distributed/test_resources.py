"""The nodes and CPUs that a run may use, against a fake of Ray's cluster state."""

from types import SimpleNamespace

import pytest

from agogo_dist.distributed import nodes
from agogo_dist.distributed.nodes import Nodes


@pytest.fixture
def cluster(monkeypatch):
    """Two nodes of 8 CPUs, of which another job holds 3."""
    state = SimpleNamespace(draining={}, free={"head": {"CPU": 5}, "worker": {"CPU": 8}})
    entries = [
        {"NodeID": name, "NodeManagerAddress": name, "Alive": True, "Resources": {"CPU": 8}}
        for name in ("worker", "head")
    ]
    context = SimpleNamespace(get_node_id=lambda: "head", gcs_address="none")
    monkeypatch.setattr("ray.nodes", lambda: entries)
    monkeypatch.setattr("ray.get_runtime_context", lambda: context)
    monkeypatch.setattr("ray._private.state.state.get_draining_nodes", lambda: state.draining)
    monkeypatch.setattr(nodes, "available_resources_per_node", lambda: state.free)
    return state


def test_a_kuberay_cluster_has_a_fixed_size_unless_max_cpus_is_set(cluster, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_KUBERAY_IN_USE", "1")
    assert Nodes(is_private=False).get_max_cpus() is None
    assert Nodes(is_private=False).get_max_cpus(136) == 136 - 3
    assert Nodes(is_private=True).get_max_cpus(136) is None


def test_a_draining_node_is_dropped_unless_it_is_the_head(cluster):
    view = Nodes(is_private=False)
    assert [node.id for node in view.list_alive()] == ["head", "worker"]
    cluster.draining = {"head": 0, "worker": 0}
    assert [node.id for node in view.list_alive()] == ["head"]
