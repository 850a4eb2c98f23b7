"""Which peers each actor calls."""

from collections import defaultdict

from ray.actor import ActorHandle

from agogo_dist.distributed.handles import Peers
from agogo_dist.distributed.managed_actor import ManagedActor
from agogo_dist.distributed.placement import Node
from agogo_dist.selfplay.worker import PIPELINE_DEPTH


def assign_peers(actors: list[ManagedActor]) -> None:
    """Replaces `process.peers` where they have changed.

    A learner gets every shard. A worker gets one shard for its lifetime, and a server for each
    request in flight, from its own node if that has any.
    """
    by_role, servers_by_node = defaultdict(list), defaultdict[Node, list[ActorHandle]](list)
    for actor in actors:
        by_role[actor.spec.role].append(actor)
        if actor.spec.role == "inference" and actor.is_ready:
            servers_by_node[actor.spec.node].append(actor.ready_handle)
    all_servers = [server for servers in servers_by_node.values() for server in servers]
    shards = tuple(shard.ready_handle for shard in by_role["buffer"])
    head = (by_role["coordinator"] or by_role["buffer"])[0].ready_handle
    leader = by_role["learner"][0].ready_handle
    peers_by_role = {"learner": Peers(head, leader, shards), "evaluator": Peers(head, leader)}
    for role, members in by_role.items():
        for index, actor in enumerate(members):
            peers = peers_by_role.get(role, Peers(head))
            if role == "selfplay":
                usable = servers_by_node.get(actor.spec.node) or all_servers
                slots = range(PIPELINE_DEPTH * index, PIPELINE_DEPTH * (index + 1))
                servers = tuple(usable[slot % len(usable)] for slot in slots if usable)
                peers = Peers(shards=(shards[actor.process.serial % len(shards)],), servers=servers)
            if peers != actor.process.peers:
                actor.process.peers = peers
