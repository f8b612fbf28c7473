"""What the resizer makes of each answer of a kubelet."""

import json
from asyncio import sleep
from itertools import pairwise

import pytest

from tests.builders import container, pod, policy, resources
from tests.resizer.faulty_api import FaultyApi
from tests.resizer.pods import Cluster, kubelet_status, running, stored
from tests.resizer.virtual_time import in_virtual_time
from webhook.resize.holds import Hold

APP = container("app", "cpu=100m memory=100Mi", "cpu=1 memory=4Gi")
BOTH = {"request-cpu": "10%", "request-memory": "1Gi"}


def one_pod(settings, kubelet=None):
    api = FaultyApi(Cluster(policy(settings)), running(stored(pod({}, APP), owner="agents")))
    api.kubelet = kubelet
    return api


def holds(api, now=0.0):
    return list(api.cluster.decide(api.pods["p"], now).holds)


@in_virtual_time
async def test_each_state_before_the_last_is_in_progress():
    api = one_pod(BOTH)
    async with api.replica():
        await sleep(1)
    assert holds(api) == [Hold.IN_PROGRESS]
    api.pods["p"]["status"]["observedGeneration"] = 2  # as after a restart of the kubelet
    assert holds(api) == [Hold.IN_PROGRESS]
    api.report("p", applying="")
    assert holds(api) == [Hold.IN_PROGRESS]
    api.report("p")
    assert holds(api) == []


@pytest.mark.parametrize(
    ("missing", "expected"),
    [
        ((), []),
        (("observedGeneration",), []),
        (("allocatedResources",), []),
        (("observedGeneration", "allocatedResources"), [Hold.IN_PROGRESS]),
    ],
)
@in_virtual_time
async def test_values_that_never_equal_the_spec_count_only_where_nothing_else_is_reported(missing, expected):
    api = one_pod(BOTH)
    async with api.replica():
        await sleep(1)
    api.report("p")
    status = api.pods["p"]["status"]
    status["containerStatuses"][0]["resources"]["requests"]["cpu"] = "399m"
    for field in missing:
        status.pop(field, None)
        status["containerStatuses"][0].pop(field, None)
    assert holds(api) == expected


@in_virtual_time
async def test_a_limit_alone_is_not_confirmed_by_the_generation_at_once():
    api = one_pod({"limit-cpu": "2"})
    async with api.replica():
        await sleep(1)
    api.pods["p"]["status"]["observedGeneration"] = 2
    since = api.record()["probation"]["since"]
    assert (holds(api, since + 30), holds(api, since + 61)) == ([Hold.IN_PROGRESS], [])


@pytest.mark.parametrize(
    ("answer", "hold"), [({"pending": "Infeasible"}, "infeasible"), ({"applying": "Error"}, "resize-error")]
)
@in_virtual_time
async def test_a_target_that_fails_is_taken_back_and_the_part_that_can_pass_is_applied(answer, hold):
    def kubelet(each):
        fails = each["spec"]["containers"][0]["resources"]["requests"]["memory"] != "100Mi"
        return kubelet_status(each, **answer, message="swap is on") if fails else kubelet_status(each)

    api = one_pod(BOTH, kubelet)
    async with api.replica():
        await sleep(60)
    sent = len(api.resized())
    async with api.replica():
        await sleep(3600)
        assert (api.resources()["requests"], len(api.resized())) == ({"cpu": "400m", "memory": "100Mi"}, sent)
        [event] = api.events.values()
        assert event["message"].startswith(hold)
        assert "(swap is on)" in event["message"]
        api.kubelet = kubelet_status
        api.cluster.put(policy(BOTH | {"request-memory": "2Gi"}))
        await sleep(5)
    assert api.resources()["requests"]["memory"] == "2Gi"


@in_virtual_time
async def test_each_part_is_tried_once_and_only_after_the_kubelet_has_answered_the_last():
    def kubelet(each):
        fails = each["spec"]["containers"][0]["resources"]["requests"]["memory"] != "100Mi"
        return kubelet_status(each, pending="Infeasible" if fails else None)

    api = one_pod({"limit-cpu": "2", "request-memory": "1Gi"}, kubelet)
    async with api.replica():
        await sleep(120)
    assert api.resources() == resources("cpu=100m memory=100Mi", "cpu=2 memory=4Gi")
    assert [round(later.at - earlier.at) for earlier, later in pairwise(api.made("resize"))] == [1, 1, 1, 1]


@in_virtual_time
async def test_a_deferred_target_stays_without_fit_and_is_taken_back_with_it():
    def kubelet(each):
        too_much = each["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "2"
        return kubelet_status(each, pending="Deferred" if too_much else None)

    api = one_pod({"request-cpu": "2", "fit": "false"}, kubelet)
    api.store(stored(pod({}, container("app", "cpu=3"), labels={}), "neighbour"))
    async with api.replica():
        await sleep(600)
        assert (api.cpu(), api.told()) == ("2", ["deferred"])
        api.cluster.put(policy({"request-cpu": "2"}))
        await sleep(60)
    assert (api.cpu(), holds(api)) == ("800m", [Hold.NO_ROOM])


@in_virtual_time
async def test_a_container_that_was_down_during_a_resize_is_reported_until_another_repairs_it():
    api = one_pod(BOTH, lambda each: kubelet_status(each, ended="Error", down=True))
    async with api.replica():
        await sleep(5)
        api.report("p", restarts=1, ended="Error")
        await sleep(3600)
        assert (holds(api), api.told()) == ([Hold.STALE_CGROUP], ["stale-cgroup"])
        assert "stale-cgroup" in api.pods["p"]["metadata"]["annotations"]["nodeshare.io/status"]
        api.kubelet = lambda each: kubelet_status(each, restarts=1)
        api.cluster.put(policy(BOTH | {"request-cpu": "20%"}))
        await sleep(60)
    assert api.record()["staleCgroup"] == ["memory"]


@in_virtual_time
async def test_a_restart_after_the_confirmation_is_no_such_case():
    api = one_pod(BOTH, kubelet_status)
    async with api.replica():
        await sleep(2)
        api.report("p", restarts=1, ended="Error")
        await sleep(60)
    assert (holds(api), api.events, api.halts) == ([], {}, {})


@in_virtual_time
async def test_a_container_that_has_just_restarted_must_run_for_a_while_first():
    api = one_pod(BOTH)
    async with api.replica():
        api.report("p", restarts=3, ended="Error")
        await sleep(8)
        assert not api.calls
        await sleep(3)
    assert api.cpu() == "400m"


def test_a_pod_that_the_first_release_resized_before_it_started_is_reported():
    entry = {"declared": resources("cpu=100m"), "written": resources("cpu=400m")}
    record = json.dumps({"version": 1, "containers": {"app": entry}})
    subject = running(stored(pod({"request-cpu": "10%", "declared": record}, container("app", "cpu=400m"))))
    assert Cluster().decide(subject).holds == {}
    subject["metadata"]["managedFields"] = [{"manager": "nodeshare", "subresource": "resize"}]
    assert Cluster().decide(subject).holds == {Hold.STALE_CGROUP: "cpu"}
