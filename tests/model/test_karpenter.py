"""The ceiling on a DaemonSet's requests, on a node that Karpenter has just launched."""

from datetime import UTC, datetime

import msgspec
import pytest

from tests.builders import amounts, node
from tests.model.cluster import cluster, live, text
from webhook.model.objects import NodeClaim, NodeObject
from webhook.model.room import room_for

LAUNCH = datetime(2027, 1, 1, tzinfo=UTC)
NEW = live("new", "cpu=500m", owner="agent")
FLEET = [
    live("small", "cpu=200m", on="a", declared="cpu=500m", owner="agent"),
    live("large", "cpu=3", on="b", declared="cpu=500m", owner="agent"),
    live("log", "cpu=1", on="a", declared="cpu=1m", owner="log"),
    live("plain", "cpu=1", on="a", owner="plain"),
]


def launched(*pods, claimed="cpu=8", labels=None):
    state, new = cluster(*pods), node("cpu=10 pods=110", labels=labels)
    new["metadata"]["creationTimestamp"], new["spec"]["providerID"] = LAUNCH.isoformat(), "cloud://1"
    state.nodes.put(msgspec.convert(new, NodeObject))
    if claimed:
        claim = {"spec": {"resources": {"requests": amounts(claimed)}}, "status": {"providerID": "cloud://1"}}
        state.node_claims.put(msgspec.convert(claim | {"metadata": {"name": "claim"}}, NodeClaim))
    return state


def ceiling(state, pod=NEW, seconds=5):
    return text(room_for(state, pod, "apps", state.nodes["n1"], LAUNCH.timestamp() + seconds).ceiling)


def test_the_sized_daemon_sets_share_what_is_left_over_above_their_smallest_pods():
    assert ceiling(launched(*FLEET)) == "cpu=1200m"
    assert ceiling(launched(*FLEET, claimed="cpu=11")) == "cpu=200m"


def test_the_smallest_pod_and_the_sharers_follow_the_pods():
    state = launched(*FLEET)
    assert ceiling(state) == "cpu=1200m"
    state.pods.remove("apps/small")
    state.pods.remove("apps/log")
    assert ceiling(state) == "cpu=5"


@pytest.mark.parametrize("pod", [NEW, live("new", "cpu=4", declared="cpu=500m", owner="agent")])
def test_a_daemon_sets_first_pod_stays_as_declared(pod):
    assert ceiling(launched(*FLEET[2:]), pod) == "cpu=500m"


def test_a_running_pod_keeps_what_it_has():
    running = live("new", "cpu=700m", declared="cpu=500m", owner="agent")
    assert ceiling(launched(*FLEET, running), running) == "cpu=700m"


def test_nothing_is_shared_on_karpenters_node_whose_claim_is_not_known_yet():
    state = launched(*FLEET, labels={"karpenter.sh/nodepool": "default"})
    state.node_claims.remove("claim")
    assert ceiling(state) == "cpu=200m"


def test_other_nodes_other_pods_and_later_times_have_no_ceiling():
    assert ceiling(launched(*FLEET, claimed="")) == ""
    assert ceiling(launched(*FLEET), live("web", "cpu=1", owner="web", kind="ReplicaSet")) == ""
    assert ceiling(launched(*FLEET), seconds=600) == ""
