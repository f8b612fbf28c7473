"""Raises take only room, and growth is a loan."""

from asyncio import sleep

import pytest

from tests.builders import NAMESPACE, container, node, pod, policy, resources
from tests.resizer.faulty_api import FaultyApi
from tests.resizer.pods import (
    Cluster,
    kubelet_status,
    pinned_to,
    running,
    shown,
    stamp,
    stored,
    unschedulable,
)
from tests.resizer.virtual_time import in_virtual_time
from webhook.cluster.errors import ApiError
from webhook.resources import MILLI, parse_quantity

APP = container("app", "cpu=100m")
HALF = {"request-cpu": "50%"}


def cluster_with(*pods, objects=()):
    api = FaultyApi(Cluster(*objects), *pods)
    api.kubelet = kubelet_status
    return api


def neighbour(cpu, name="neighbour"):
    return running(stored(pod({}, container("app", f"cpu={cpu}"), labels={}), name))


def stranded(cpu, name="stranded"):
    return unschedulable(
        stored(pod({}, container("app", f"cpu={cpu}"), node=None, affinity=pinned_to("n1")), name)
    )


def grown(cpu, name, **settings):
    return running(Cluster().admitted(pod({"request-cpu": cpu, **settings}, APP), name=name))


def millis(api, *names):
    return [parse_quantity(api.cpu(name)) // MILLI for name in names]


def quota(used, hard="4"):
    status = {"hard": {"requests.cpu": hard}, "used": {"requests.cpu": used}}
    return {"kind": "ResourceQuota", "metadata": {"name": "q", "namespace": NAMESPACE}, "status": status}


@in_virtual_time
async def test_pods_that_are_raised_together_never_take_the_same_room():
    names = [f"p{index}" for index in range(12)]
    api = cluster_with(*(running(stored(pod({"request-cpu": "20%"}, APP), name)) for name in names))
    async with api.replica():
        await sleep(3600)
    assert 3790 <= sum(millis(api, *names)) <= 3800


@in_virtual_time
async def test_a_raise_waits_until_no_pod_was_bound_for_a_moment_but_not_for_ever():
    api = cluster_with(running(stored(pod({}, APP))))
    async with api.replica():
        await sleep(10)
        api.store(neighbour("1m"))
        await sleep(0.1)
        api.cluster.put(policy({"request-cpu": "10%"}))
        await sleep(2.5)
        assert api.cpu() == "100m"
        await sleep(1)
        assert api.cpu() == "400m"
        for index in range(16):
            api.store(neighbour("1m", f"busy-{index}"))
            await sleep(0.1)
            api.cluster.put(policy({"request-cpu": "20%"}))
            assert api.cpu() == "400m" or index == 15
            await sleep(1.9)
        assert api.cpu() == "800m"


@in_virtual_time
async def test_a_pod_that_got_less_takes_only_room_that_was_free_at_two_looks():
    cluster = Cluster()
    cluster.place(neighbour("3"))
    api = cluster_with(running(cluster.admitted(pod(HALF, APP))), neighbour("3"))
    before = api.cpu()
    async with api.replica():
        await sleep(590)
        api.remove("neighbour")  # it restarts across a look
        await sleep(20)
        api.store(neighbour("3"))
        await sleep(1500)
        api.remove("neighbour")
        await sleep(600)
        assert (api.cpu(), api.calls) == (before, [])
        await sleep(600)
    assert api.cpu() == "2"


@pytest.mark.parametrize(
    ("needs", "left"), [("500m", [1700, 1800]), ("2500m", [100, 1400]), ("3900m", [2000, 1800])]
)
@in_virtual_time
async def test_growth_goes_back_at_once_as_far_as_a_stranded_pod_needs_and_only_if_that_helps(needs, left):
    api = cluster_with(grown("2", "a"), grown("1800m", "b"))
    async with api.replica():
        await sleep(5)
        api.store(stranded(needs))
        await sleep(5)
        assert millis(api, "a", "b") == pytest.approx(left, abs=2)
        calls = len(api.calls)
        await sleep(3600)
    assert (len(api.calls), api.events) == (calls, {})


@pytest.mark.parametrize("setting", [{"minimum-cpu": "2"}, {"fit": "false"}, {"resize": "false"}])
@in_virtual_time
async def test_some_growth_is_not_the_resizers_to_take(setting):
    api = cluster_with(grown("2", "a", **setting), grown("1800m", "b"), stranded("500m"))
    async with api.replica():
        await sleep(60)
    assert millis(api, "a", "b") == pytest.approx([2000, 1500], abs=1)


@in_virtual_time
async def test_a_cut_that_the_kubelet_is_slow_to_confirm_is_not_made_twice():
    api = cluster_with(grown("2", "a"), grown("1800m", "b"), stranded("500m"))
    api.kubelet = None
    async with api.replica():
        await sleep(60)
    assert api.resized() == ["a"]


@in_virtual_time
async def test_a_quota_past_nine_tenths_goes_back_to_eight_however_late_its_status_shows_that():
    api = cluster_with(grown("2", "a"), grown("1500m", "b"), objects=[quota("3500m"), node("cpu=4")])
    async with api.replica():
        await sleep(60)
        assert not api.calls
        api.store(neighbour("200m"))
        api.cluster.put(quota("3700m"))
        await sleep(3600)
    assert (api.resized(), millis(api, "a", "b")) == (["a"], pytest.approx([1500, 1500], abs=1))


@in_virtual_time
async def test_a_cut_of_a_limit_that_raises_its_request_takes_only_room_too():
    names, declared = [f"p{index}" for index in range(30)], container("app", "cpu=100m", "cpu=8")
    pods = [running(stored(pod({}, declared), name, "replicas")) for name in names]
    api, totals = cluster_with(*pods, objects=[node("cpu=32")]), []
    api.after = lambda _: totals.append(sum(millis(api, *names)))
    async with api.replica():
        await sleep(60)
        api.cluster.put(policy({"request-cpu": "10%", "limit-cpu": "20%"}))
        await sleep(900)
    assert max(totals) == pytest.approx(30400, abs=1)


def test_a_raise_does_not_count_on_the_room_of_a_terminating_sibling():
    cluster, old = Cluster(), running(stored(pod({}, container("app", "cpu=3")), "old", "replicas"))
    old["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    cluster.place(old)
    decision = cluster.decide(running(stored(pod(HALF, APP), owner="replicas")))
    assert shown(decision.target)["app"]["requests"]["cpu"] == "800m"


@pytest.mark.parametrize(("declared", "least"), [("memory=100Mi", "0"), ("", "1m")])
@in_virtual_time
async def test_a_request_that_was_never_declared_goes_back_as_far_as_the_class_allows(declared, least):
    api = cluster_with(running(Cluster().admitted(pod(HALF, container("app", declared)))), stranded("3"))
    async with api.replica():
        await sleep(5)
        assert api.cpu() == "1"
        api.remove("stranded")
        del api.pods["p"]["metadata"]["annotations"]["nodeshare.io/request-cpu"]
        api.store(api.pods["p"])
        await sleep(600)
    assert api.cpu() == least


@pytest.mark.parametrize(
    ("more", "left"), [({}, "100m"), ({"minimum-cpu": "300m"}, "300m"), ({"fit": "false"}, "800m")]
)
@in_virtual_time
async def test_a_pod_that_the_scheduler_refuses_where_we_see_room_loses_its_growth_until_it_runs(more, left):
    api = cluster_with(unschedulable(Cluster().admitted(pod({"request-cpu": "20%"} | more, APP, node=None))))
    async with api.replica():
        await sleep(600)
        assert (api.cpu(), len(api.resized()) <= 1) == (left, True)
        api.pods["p"]["spec"]["nodeName"] = "n1"
        api.report("p")
        await sleep(5)
    assert api.cpu() == "800m"


def waiting(settings, declared, name="p"):
    return unschedulable(
        Cluster().admitted(pod(settings, declared, node=None, affinity=pinned_to("n1")), name=name)
    )


@in_virtual_time
async def test_unschedulable_pods_are_lowered_oldest_first():
    pods = [waiting(HALF, APP, name) for name in ("young", "old", "middle")]
    for each, created in zip(pods, (300, 100, 200), strict=True):
        each["metadata"]["creationTimestamp"] = stamp(created)
    api = cluster_with(*pods, neighbour("3"))
    async with api.replica():
        await sleep(60)
    assert (api.resized()[:3], millis(api, "old", "middle", "young")) == (
        ["old", "middle", "young"],
        [800, 100, 100],
    )


@in_virtual_time
async def test_where_a_lower_memory_limit_is_refused_as_by_1_33_the_requests_are_still_lowered():
    subject = waiting(
        {"request-memory": "50%", "limit-memory": "50%"}, container("app", "memory=1Gi", "memory=2Gi")
    )
    subject["metadata"]["annotations"] |= {
        f"nodeshare.io/{each}-memory": "25%" for each in ("request", "limit")
    }
    api, refusals = cluster_with(subject), iter([ApiError(422, "memory limits cannot be decreased")])
    api.fault = lambda _: next(refusals, None)
    async with api.replica():
        await sleep(5)
    assert api.resources() == resources("memory=4Gi", "memory=8Gi")
