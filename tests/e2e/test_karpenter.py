"""A model of Karpenter launches nodes for the real scheduler, and the real webhook sizes their agents."""

import pytest

from tests.karpenter.fleet import agents
from tests.karpenter.simulation import Simulation, burst, node_claim_crd, tiered

# Small nodes in turn with large ones that are packed nearly full, in CPU or in memory, and one half empty.
BURSTS = [
    burst(1, "cpu=1 memory=1Gi"),
    burst(9, "cpu=7 memory=7Gi"),
    burst(1, "cpu=3 memory=3Gi"),
    burst(10, "cpu=19 memory=19Gi"),
    burst(1, "cpu=1 memory=26Gi"),
    burst(6, "cpu=10 memory=119Gi"),
    burst(1, "cpu=100 memory=100Gi"),
]


@pytest.fixture(scope="module")
def outcomes(plane, controllers, replica):
    plane.create(node_claim_crd())  # after the replica has started

    def run(daemon_sets):
        with Simulation(plane, daemon_sets) as simulation:
            for pods in BURSTS:
                simulation.serve(pods)
        assert len({each.launch.instance_type.cores for each in simulation.outcomes}) > 3
        return simulation.outcomes

    return run


def test_without_fit_the_agents_take_the_room_of_the_pods_that_a_node_was_launched_for(outcomes):
    assert any(each.left_pending for each in outcomes(agents(fit="false")))


def test_by_default_no_launch_leaves_a_pod_pending_and_agents_grow_into_what_is_left(outcomes):
    found = outcomes(agents())

    assert not any(each.left_pending for each in found)
    assert any(each.agents["cpu"] > each.launch.agents["cpu"] for each in found)


def test_with_tiers_the_estimate_is_what_the_agents_request(outcomes, tmp_path):
    found = outcomes(tiered(tmp_path))

    assert [each.agents for each in found] == [each.launch.agents for each in found]
    assert len({each.agents["cpu"] for each in found}) > 1
    assert not any(each.left_pending for each in found)
