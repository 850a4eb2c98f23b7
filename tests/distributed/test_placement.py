import pytest

from agogo_dist import AgogoError
from agogo_dist.config.resolve import resolve_settings
from agogo_dist.distributed.managed_actor import ActorProcess, ManagedActor
from agogo_dist.distributed.placement import Node, Placement, sum_hardware
from agogo_dist.distributed.routing import assign_peers
from helpers.fixtures import CONNECT4


def create_nodes(*hardware):
    return [Node(str(index), f"node{index}", *each) for index, each in enumerate(hardware)]


def create_placement(nodes, max_cpus=None, **choices):
    settings = resolve_settings({"game": {}, **choices}, CONNECT4, sum_hardware(nodes))
    return Placement(settings, CONNECT4, nodes, max_cpus)


@pytest.mark.parametrize(
    ("hardware", "expected"),
    [
        ([(2, 0)], ["1 buffer, 1 learner, 1 evaluator, 1 inference, 1 selfplay"]),
        ([(16, 0)], ["1 buffer, 1 learner, 1 evaluator, 5 inference, 8 selfplay"]),
        (
            [(8, 1), (16, 0)],
            [
                "1 buffer, 1 learner (GPU), 1 evaluator (GPU), 1 inference (GPU), 5 selfplay",
                "16 selfplay",
            ],
        ),
        (
            [(64, 8)],
            [
                "1 coordinator, 4 buffer, 3 learner (GPU), 1 evaluator (GPU), 5 inference (GPU),"
                " 51 selfplay"
            ],
        ),
        (
            [(48, 0), (48, 0)],
            [
                "1 buffer, 1 learner, 1 evaluator, 16 inference, 24 selfplay",
                "1 learner, 16 inference, 24 selfplay",
            ],
        ),
        (
            [(0, 0), (8, 4)],
            ["1 buffer", "1 learner (GPU), 1 evaluator (GPU), 3 inference (GPU), 4 selfplay"],
        ),
    ],
)
def test_default_layouts(hardware, expected):
    lines = str(create_placement(create_nodes(*hardware)).initial_layout).splitlines()
    assert [line.partition(": ")[2] for line in lines] == expected


def test_any_layout_has_every_role_and_reserves_no_more_than_a_node_has(rng):
    for _ in range(300):
        count, max_gpus = rng.integers(1, 6), rng.choice([1, 2, 5])
        hardware = zip(rng.integers(1, 20, count), rng.integers(max_gpus, size=count), strict=True)
        nodes = create_nodes(*((int(cpus), int(gpus)) for cpus, gpus in hardware))
        workers, replicas = (int(rng.integers(5)) or None for _ in range(2))
        placement = create_placement(
            nodes, selfplay={"workers": workers}, inference={"replicas": replicas}
        )
        assert placement.initial_layout.count_actors("selfplay") == (
            workers or placement.initial_layout.count_actors("selfplay")
        )
        for layout in (
            placement.initial_layout,
            placement.create_layout(nodes[:1]),
            placement.create_layout(nodes[::2]),
        ):
            assert len({spec.role for spec in layout.specs} - {"coordinator"}) == 5
            for node in layout.nodes:
                specs = [spec for spec in layout.specs if spec.node == node]
                assert sum(spec.cpus for spec in specs) <= node.cpus + 1e-9
                assert sum(spec.gpus for spec in specs) <= node.gpus + 1e-9


def test_counts_given_by_hand_are_spread_over_nodes_and_fit_two_cores():
    choices = {"learner": {"replicas": 2}, "buffer": {"shards": 2}}
    for hardware, expected in (([(1, 0), (2, 0)], {"0", "1"}), ([(2, 0)], {"0"})):
        layout = create_placement(create_nodes(*hardware), **choices).initial_layout
        for role in ("learner", "buffer"):
            assert layout.count_actors(role) == 2
            assert {spec.node.id for spec in layout.specs if spec.role == role} == expected


@pytest.mark.parametrize(
    ("hardware", "choices", "expected"),
    [
        ((8, 2), {"learner": {"replicas": 2}}, "learner.replicas=2 needs a GPU for each"),
        ((2, 0), {"learner": {"replicas": 9}}, "learner.replicas=9 puts 9 on node0"),
        ((2, 0), {"buffer": {"shards": 9}}, "buffer.shards=9 puts 9 on node0"),
    ],
)
def test_counts_that_do_not_fit_are_refused(hardware, choices, expected):
    with pytest.raises(AgogoError, match=expected):
        create_placement(create_nodes(hardware), **choices)


def test_a_worker_uses_the_servers_of_its_own_node_or_else_all():
    nodes = create_nodes((8, 2), (8, 2), (4, 0))
    specs = create_placement(nodes).initial_layout.specs
    actors = [ManagedActor(spec, ActorProcess(spec, ready_time=0.0)) for spec in specs]
    assign_peers(actors)
    used = {node.id: set() for node in nodes}
    for actor in actors:
        used[actor.spec.node.id] |= {server.node.id for server in actor.process.peers.servers}
    assert used == {"0": {"0"}, "1": {"1"}, "2": {"0", "1"}}


def test_a_node_that_joins_or_leaves_moves_no_other_actor():
    nodes = create_nodes((8, 1), (16, 0), (16, 0))
    placement = create_placement(nodes[:2])
    assert set(placement.initial_layout.specs) < set(placement.create_layout(nodes).specs)


def test_configured_workers_do_not_oversubscribe_the_remaining_nodes():
    nodes = create_nodes((8, 1), (60, 0))
    assert (
        create_placement(nodes, selfplay={"workers": 64})
        .create_layout(nodes[:1])
        .count_actors("selfplay")
        == 5
    )


def test_an_autoscaler_is_waited_for_only_if_it_can_give_enough():
    nodes, workers = create_nodes((8, 1)), {"workers": 64}
    assert "to add 59 CPUs" in str(create_placement(nodes, 100, selfplay=workers).initial_layout)
    with pytest.raises(AgogoError, match="needs 67 CPUs, and the autoscaler can give 40"):
        create_placement(nodes, 40, selfplay=workers)
    with pytest.raises(AgogoError, match="puts 64 on node0, which has 8 CPUs"):
        create_placement(nodes, selfplay=workers)
    with pytest.raises(AgogoError, match="no free CPU"):
        create_placement(create_nodes((0, 0)))
