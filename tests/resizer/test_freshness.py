"""The leader follows its caches, but not while they lag behind the replica that admitted a pod."""

from asyncio import sleep

import pytest

from tests.builders import NAMESPACE, container, node, pod, policy
from tests.resizer.faulty_api import FaultyApi
from tests.resizer.pods import Cluster, running, stored
from tests.resizer.virtual_time import in_virtual_time

APP = container("app", "cpu=100m")
TENTH, FIFTH = policy({"request-cpu": "10%"}), policy({"request-cpu": "20%"})


@pytest.mark.parametrize(
    ("before", "change"),
    [([TENTH], FIFTH), ([], FIFTH), ([TENTH], node("cpu=8"))],
    ids=["edited policy", "new policy", "grown node"],
)
@in_virtual_time
async def test_it_leaves_a_newer_size_alone(before, change):
    ahead, api = Cluster(*before, change), FaultyApi(Cluster(*before))
    async with api.replica():
        await sleep(1)
        api.cluster.live = ahead.live
        api.store(running(ahead.admitted(pod({}, APP))))
        await sleep(300)
        api.cluster.put(change)
        await sleep(300)
    assert (api.cpu(), api.calls) == ("800m", [])


@in_virtual_time
async def test_it_goes_on_once_it_has_caught_up():
    api = FaultyApi(Cluster(TENTH), running(stored(pod({}, APP))))
    api.cluster.live = Cluster(FIFTH).live
    async with api.replica():
        await sleep(5)
        api.cluster.put(FIFTH)
        await sleep(10)
    assert (api.cpu(), len(api.made("resize"))) == ("800m", 1)


@in_virtual_time
async def test_one_read_of_the_policies_serves_all_pods():
    pods = [running(stored(pod({}, APP), f"p{index}")) for index in range(100)]
    api = FaultyApi(Cluster(policy({"request-cpu": "1"}), node("cpu=200")), *pods)
    async with api.replica():
        await sleep(15)
    assert (len(api.made("resize")), api.reads) == (100, ["sizingpolicies"])


@in_virtual_time
async def test_a_change_of_quota_is_noticed():
    quota = {"kind": "ResourceQuota", "metadata": {"name": "q", "namespace": NAMESPACE}}
    cluster = Cluster(quota | {"spec": {"hard": {"limits.cpu": "8"}}})
    api = FaultyApi(cluster, running(stored(pod({"limit-cpu": "none"}, container("app", "cpu=1", "cpu=2")))))
    async with api.replica():
        await sleep(1)
        assert not api.events
        cluster.put(quota | {"spec": {"hard": {}}})
        await sleep(1)
    assert api.told() == ["removal"]
