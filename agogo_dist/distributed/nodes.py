"""The nodes of a running Ray cluster, and the CPUs that its autoscaler can add."""

import math
from pathlib import Path

import psutil
import ray
import yaml
from ray._private.state import available_resources_per_node, state

from agogo_dist.distributed.placement import Node


class Nodes:
    """CPUs and GPUs that other jobs hold at the launch are left to them."""

    def __init__(self, is_private: bool) -> None:
        self._is_private, self._head = is_private, ray.get_runtime_context().get_node_id()
        self._free = available_resources_per_node()
        self._known: dict[str, Node] = {}
        self._excluded: set[str] = set()

    def exclude_node(self, node: Node) -> None:
        self._excluded.add(node.id)

    def list_alive(self) -> list[Node]:
        """The head, and then the others in the order of their joining."""
        # Ray lists a draining node as alive, but schedules no actor on it.
        unusable = {*state.get_draining_nodes(), *self._excluded} - {self._head}
        entries = [entry for entry in ray.nodes() if entry["NodeID"] not in unusable]
        alive = {entry["NodeID"]: entry for entry in entries if entry["Alive"]}
        for id in sorted(alive.keys() - self._known.keys(), key=self._head.__ne__):
            total = alive[id]["Resources"]
            free = self._free.get(id, total)
            cpus, gpus = (int(free.get(kind, 0)) for kind in ("CPU", "GPU"))
            memory = total.get("memory", math.inf) + total.get("object_store_memory", 0)
            name = "this machine" if self._is_private else alive[id]["NodeManagerAddress"]
            self._known[id] = Node(id, name, cpus, gpus, math.inf if self._is_private else memory)
        self._known = {id: node for id, node in self._known.items() if id in alive}
        return list(self._known.values())

    def count_foreign_cpus(self) -> int:
        """The CPUs that other jobs held at the launch, on the nodes that are still usable."""
        totals = {entry["NodeID"]: int(entry["Resources"].get("CPU", 0)) for entry in ray.nodes()}
        return sum(totals[node.id] - node.cpus for node in self.list_alive())

    def get_max_cpus(self, max_cpus: int | None = None) -> float | None:
        """The CPUs that this run can grow to, or None if the cluster has a fixed size."""
        if self._is_private:
            return None
        limit = max_cpus or _read_autoscaler_cpu_limit()
        return None if limit is None else limit - self.count_foreign_cpus()


def _read_autoscaler_cpu_limit() -> float | None:
    config = _read_autoscaler_config()
    if not config or config["provider"]["type"] == "local":
        return None
    return sum(
        kind.get("resources", {}).get("CPU", math.inf) * count
        for name, kind in config["available_node_types"].items()
        if (count := kind.get("max_workers", math.inf) + (name == config["head_node_type"]))
    )


def _read_autoscaler_config() -> dict | None:
    """The file that this cluster's autoscaler was started with."""
    gcs_argument = f"--gcs-address={ray.get_runtime_context().gcs_address}"
    option = "--autoscaling-config="
    for process in psutil.process_iter(["cmdline"]):
        if gcs_argument in (arguments := process.info["cmdline"] or []):
            for argument in arguments:
                if argument.startswith(option):
                    return yaml.safe_load(Path(argument[len(option) :]).expanduser().read_bytes())
    return None
