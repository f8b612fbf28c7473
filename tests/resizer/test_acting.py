"""The resizer under faults, and over long stretches of time."""

import time
from asyncio import sleep
from itertools import pairwise

import pytest
from prometheus_client import REGISTRY

from tests.builders import container, namespace, node, pod, policy, resources
from tests.resizer.faulty_api import FaultyApi
from tests.resizer.pods import Cluster, kubelet_status, running, stored
from tests.resizer.virtual_time import in_virtual_time
from webhook.cluster.errors import ApiError, MissingPermissionError, UnreachableError

APP = container("app", "cpu=100m")
WHOLE_RESIZE = ["dry-run", "annotate", "resize", "annotate"]


def fleet(count=1, *, owner="agents"):
    """Running pods at 100m, of which the policy wants 400m. The first is `p`, then `p1` and so on.

    Each has a node of its own. Without an owner they take no turns.
    """
    nodes = [node(name=f"n{index + 1}") for index in range(count)]
    pods = [
        running(stored(pod({}, APP, node=f"n{index + 1}"), f"p{index or ''}", owner))
        for index in range(count)
    ]
    return FaultyApi(Cluster(policy({"request-cpu": "10%"}), *nodes), *pods)


def first(count, what, error):
    """A fault for the first calls of one kind."""
    left = iter([error] * count)
    return lambda call: next(left, None) if call.what == what else None


@in_virtual_time
async def test_the_order_of_calls_and_then_silence():
    api = fleet()
    async with api.replica():
        await sleep(1)
        api.report("p")
        await sleep(3600)
        assert REGISTRY.get_sample_value("nodeshare_resizer_pods", {"verdict": "converged"}) == 1
    assert [call.what for call in api.calls] == WHOLE_RESIZE
    assert api.record()["containers"] == {
        "app": {"declared": resources("cpu=100m"), "written": resources("cpu=400m")}
    }
    assert api.pods["p"]["metadata"]["annotations"]["nodeshare.io/status"] == "sized on n1 by policy sizes"
    assert REGISTRY.get_sample_value("nodeshare_resizer_pods", {"verdict": "converged"}) is None


@pytest.mark.parametrize("calls", [1, 2, 3, 4])
@pytest.mark.parametrize(("then", "cpu"), [("10%", "400m"), ("20%", "800m"), ("100m", "100m")])
@in_virtual_time
async def test_a_crash_after_any_call_loses_no_declared_value(calls, then, cpu):
    api = fleet()
    async with api.replica() as task:
        api.fault = lambda _: UnreachableError("gone") if len(api.calls) > calls else None
        api.after = lambda _: len(api.calls) == calls and task.cancel() and None
        await sleep(1)
    api.fault = api.after = lambda _: None
    api.cluster.put(policy({"request-cpu": then}))
    async with api.replica():
        await sleep(600)
    assert api.cpu() == cpu
    if api.made("annotate"):
        recorded = api.record()["containers"]["app"]
        recorded.pop("beforeCut", None)
        assert recorded == {"declared": resources("cpu=100m"), "written": resources(f"cpu={cpu}")}
    assert set(api.told()) <= {"unconfirmed"}


@in_virtual_time
async def test_a_resize_whose_answer_is_lost_is_neither_repeated_nor_forgotten():
    api = fleet(2)
    api.after = first(1, "resize", UnreachableError("no answer in time"))
    async with api.replica():
        await sleep(60)
    [name] = api.resized()
    assert "target" not in api.record(name)["containers"]["app"]


@pytest.mark.parametrize("what", ["dry-run", "annotate", "resize"])
@pytest.mark.parametrize(
    "error",
    [
        ApiError(409, "conflict"),
        ApiError(504, "timeout"),
        UnreachableError("away"),
        MissingPermissionError(403, "rule"),
    ],
    ids=repr,
)
@in_virtual_time
async def test_passing_faults_are_retried_with_back_off(what, error):
    api = fleet()
    api.fault = first(10, what, error)
    async with api.replica():
        await sleep(120)
    gaps = [later.at - earlier.at for earlier, later in pairwise(api.made("dry-run"))]
    assert (api.cpu(), len(gaps), api.events) == ("400m", 10, {})
    assert gaps[0] < 1.1 < 15 < gaps[-1]


@in_virtual_time
async def test_a_429_rests_every_pod():
    api = fleet(100, owner=None)
    api.fault = first(1, "dry-run", ApiError(429, "slow down", retry_after=7))
    async with api.replica():
        await sleep(6.9)
        assert len(api.made("dry-run")) <= 8  # those in flight
        await sleep(5)
    assert len(api.resized()) == 100


@in_virtual_time
async def test_writes_are_rate_limited():
    api = fleet(500, owner=None)
    async with api.replica():
        await sleep(4)
        assert 200 <= len(api.resized()) <= 250


@in_virtual_time
async def test_a_pod_replaced_under_its_name_gets_nothing_of_the_old_ones():
    api = fleet()
    other = stored(pod({"resize": "false"}, APP))
    other["metadata"]["uid"] = "another"
    api.after = lambda call: call.what == "annotate" and api.store(other) and None
    async with api.replica():
        await sleep(60)
    assert api.cpu() == "100m"


@in_virtual_time
async def test_someone_who_resizes_between_our_calls_wins():
    api = fleet()

    def interfere(call):
        if call.what == "annotate":
            api.pods["p"]["spec"]["containers"][0]["resources"] = resources("cpu=3")
            api.store(api.pods["p"])

    api.after = interfere
    async with api.replica():
        await sleep(60)
    assert (api.cpu(), api.told()) == ("3", ["resized-by-other"])


@pytest.mark.parametrize("what", ["dry-run", "resize"])
@in_virtual_time
async def test_an_infeasible_target_is_not_tried_again_but_another_is(what):
    api = fleet()
    api.fault = first(1, what, ApiError(403, "too large", ("NodeCapacity",)))
    async with api.replica():
        await sleep(7200)
        assert (len(api.made("dry-run")), api.cpu(), api.told()) == (1, "100m", ["infeasible"])
        api.cluster.put(policy({"request-cpu": "5%"}))
        await sleep(1)
    assert api.cpu() == "200m"


@in_virtual_time
async def test_a_refusal_is_told_once_holds_no_turn_and_is_tried_again_seldom():
    api = fleet(2)
    api.fault = lambda call: ApiError(403, "exceeded quota") if call[:2] == ("dry-run", "p") else None
    api.kubelet = kubelet_status
    async with api.replica():
        await sleep(3600)
        assert (api.cpu("p1"), api.told()) == ("400m", ["refused"])
        assert len(api.made("dry-run")) < 16
        api.fault = lambda _: None
        await sleep(600)
    assert api.cpu() == "400m"


@in_virtual_time
async def test_nothing_is_sent_where_the_dry_run_shows_another_result():
    api = fleet()
    api.pods["p"]["spec"]["containers"][0]["resources"]["limits"] = {"cpu": "2"}
    api.fault = lambda _: api.pods["p"]["spec"]["containers"][0]["resources"]["limits"].update(memory="1Gi")
    async with api.replica():
        await sleep(1)
    assert [call.what for call in api.calls] == ["dry-run", "event"]
    assert "would alter the memory limits" in next(iter(api.events.values()))["message"]


class TestTurns:
    @pytest.mark.parametrize(("count", "turns"), [(1, 1), (9, 1), (19, 1), (20, 2), (105, 10)])
    @in_virtual_time
    async def test_a_tenth_is_unconfirmed_at_most_whoever_leads(self, count, turns):
        api = fleet(count)
        for _ in range(2):
            async with api.replica():
                await sleep(120)
        assert len(api.resized()) == turns

    @in_virtual_time
    async def test_owners_do_not_wait_for_each_other(self):
        api = fleet(5)
        for name, owner in (("a", "others"), ("b", None), ("c", None)):
            api.store(running(stored(pod({}, APP), name, owner)))
        async with api.replica():
            await sleep(10)
        assert sorted(name[0] for name in api.resized()) == ["a", "b", "c", "p"]

    @in_virtual_time
    async def test_pods_on_dead_nodes_do_not_keep_the_others_waiting(self):
        api, dead = fleet(10), {f"p{index}" for index in range(1, 9)}
        for name in dead:
            api.report(name, ready=False)
        async with api.replica():
            for _ in range(3):
                await sleep(1)
                for name in set(api.resized()) - dead:
                    api.report(name)
        assert (set(api.resized()[:2]), len(api.resized())) == ({"p", "p9"}, 3)

    @in_virtual_time
    async def test_a_watch_that_lags_frees_no_turn(self):
        api = fleet(10)
        api.watching.clear()
        async with api.replica():
            await sleep(60)
            api.watching.set()
            await sleep(60)
        assert len(api.made("dry-run")) == 1

    @in_virtual_time
    async def test_a_second_target_takes_no_second_turn(self):
        api = fleet(10)
        async with api.replica():
            await sleep(1)
            api.cluster.put(policy({"request-cpu": "20%"}))
            await sleep(1)
        name, again = api.resized()
        assert (again, api.cpu(name)) == (name, "800m")
        assert api.record(name)["containers"]["app"]["declared"] == resources("cpu=100m")

    @in_virtual_time
    async def test_a_pod_that_never_confirms_is_told_of_and_gives_up_its_turn(self):
        api = fleet(10)
        async with api.replica():
            await sleep(320)
        assert (len(api.resized()), api.told()) == (2, ["unconfirmed"])


@in_virtual_time
async def test_each_cause_is_told_once_whoever_leads_and_nothing_else_is_written():
    settings = {"request-cpu": "10%", "limit-memory": "1Gi"}
    api = FaultyApi(Cluster(namespace({})), running(stored(pod(settings, APP))))
    for _ in range(2):
        async with api.replica():
            await sleep(1)
            api.report("p", restarts=int(time.monotonic()))
            await sleep(1)
    assert api.told() == ["memory-limit", "namespace-not-labelled"]
    assert [call.what for call in api.calls] == ["event"] * 4
