"""The resizer under faults, and over long stretches of time."""

import json
import time
from asyncio import sleep
from itertools import pairwise

import pytest
from prometheus_client import REGISTRY

from tests.builders import container, namespace, node, pod, policy, resources, topology
from tests.resizer.faulty_api import FaultyApi
from tests.resizer.pods import Cluster, running, stored
from tests.resizer.virtual_time import in_virtual_time
from webhook.cluster.errors import ApiError, MissingPermissionError, UnreachableError

APP = container("app", "cpu=100m")
WHOLE_RESIZE = ["dry-run", "annotate", "resize", "annotate"]


def fleet(count=1, *, owner="agents", start=running):
    """Pods at 100m, of which the policy wants 400m. The first is `p`, then `p1` and so on."""
    pods = [start(stored(pod({}, APP), f"p{index or ''}", owner)) for index in range(count)]
    return FaultyApi(Cluster(policy({"request-cpu": "10%"})), *pods)


def resized(api):
    return [call.pod for call in api.made("resize")]


def record(api, name="p"):
    return json.loads(api.pods[name]["metadata"]["annotations"]["nodeshare.io/declared"])


def told(api):
    return sorted(event["message"].partition(":")[0] for event in api.events.values())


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
    assert record(api)["containers"] == {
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
        await sleep(20)
    assert api.cpu() == cpu
    if api.made("annotate"):
        assert record(api)["containers"] == {
            "app": {"declared": resources("cpu=100m"), "written": resources(f"cpu={cpu}")}
        }
    assert not api.events


@in_virtual_time
async def test_a_resize_whose_answer_is_lost_is_neither_repeated_nor_forgotten():
    api = fleet(2)
    api.after = first(1, "resize", UnreachableError("no answer in time"))
    async with api.replica():
        await sleep(60)
    [name] = resized(api)
    assert "target" not in record(api, name)["containers"]["app"]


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
    api = fleet(100, start=lambda each: each)
    api.fault = first(1, "dry-run", ApiError(429, "slow down", retry_after=7))
    async with api.replica():
        await sleep(6.9)
        assert len(api.made("dry-run")) <= 8  # those in flight
        await sleep(5)
    assert len(resized(api)) == 100


@in_virtual_time
async def test_writes_are_rate_limited_and_a_new_pod_does_not_queue():
    api = fleet(500, start=lambda each: each)
    async with api.replica():
        await sleep(4)
        assert 200 <= len(resized(api)) <= 250
        api.store(stored(pod({}, APP), "new"))
        await sleep(0.1)
        assert api.cpu("new") == "400m"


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
    assert (api.cpu(), told(api)) == ("3", ["resized-by-other"])


@pytest.mark.parametrize("what", ["dry-run", "resize"])
@in_virtual_time
async def test_an_infeasible_target_is_not_tried_again_but_another_is(what):
    api = fleet()
    api.fault = first(1, what, ApiError(403, "too large", ("NodeCapacity",)))
    async with api.replica():
        await sleep(7200)
        assert (len(api.made("dry-run")), api.cpu(), told(api)) == (1, "100m", ["infeasible"])
        api.cluster.put(policy({"request-cpu": "5%"}))
        await sleep(1)
    assert api.cpu() == "200m"


@in_virtual_time
async def test_nor_is_one_that_the_kubelet_found_infeasible():
    api = fleet()
    async with api.replica():
        await sleep(1)
        api.report("p", pending="Infeasible")
        for cpu in ("5%", "10%"):
            api.cluster.put(policy({"request-cpu": cpu}))
            await sleep(1)
    assert (len(resized(api)), api.cpu(), told(api)) == (2, "200m", ["infeasible"])


@in_virtual_time
async def test_a_refusal_is_told_once_holds_no_turn_and_is_tried_again_seldom():
    api = fleet(2)
    api.fault = lambda call: ApiError(403, "exceeded quota") if call[:2] == ("dry-run", "p") else None
    async with api.replica():
        await sleep(1)
        api.report("p1")
        await sleep(3600)
        assert (api.cpu("p1"), told(api)) == ("400m", ["refused"])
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
                await sleep(600)
        assert len(resized(api)) == turns

    @in_virtual_time
    async def test_owners_do_not_wait_for_each_other(self):
        api = fleet(5)
        for name, owner in (("a", "others"), ("b", None), ("c", None)):
            api.store(running(stored(pod({}, APP), name, owner)))
        async with api.replica():
            await sleep(1)
        assert sorted(name[0] for name in resized(api)) == ["a", "b", "c", "p"]

    @in_virtual_time
    async def test_pods_on_dead_nodes_do_not_keep_the_others_waiting(self):
        api, dead = fleet(10), {f"p{index}" for index in range(1, 9)}
        for name in dead:
            api.report(name, ready=False)
        async with api.replica():
            for _ in range(3):
                await sleep(1)
                for name in set(resized(api)) - dead:
                    api.report(name)
        assert (set(resized(api)[:2]), len(resized(api))) == ({"p", "p9"}, 3)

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
        name, again = resized(api)
        assert (again, api.cpu(name)) == (name, "800m")
        assert record(api, name)["containers"]["app"]["declared"] == resources("cpu=100m")

    @pytest.mark.parametrize(("answer", "turns"), [("Deferred", 1), ("Infeasible", 2)])
    @in_virtual_time
    async def test_a_deferred_resize_keeps_its_turn(self, answer, turns):
        api = fleet(10)
        async with api.replica():
            await sleep(1)
            api.report(resized(api)[0], pending=answer)
            await sleep(60)
        assert (len(resized(api)), told(api)) == (turns, [answer.lower()])


class TestHalt:
    async def halted(self, api, **trouble):
        async with api.replica():
            await sleep(1)
            [name] = resized(api)
            api.report(name, **trouble)
            await sleep(1)
            api.report(name, restarts=trouble.get("restarts", 0))
            await sleep(1)
            assert REGISTRY.get_sample_value("nodeshare_resizer_holds", {"reason": "halted"}) == 1
        return name

    @pytest.mark.parametrize("trouble", [{"ready": False}, {"restarts": 1}], ids=str)
    @in_virtual_time
    async def test_it_outlasts_a_recovery_and_the_leader(self, trouble):
        api = fleet(10)
        await self.halted(api, **trouble)
        await sleep(3600)
        async with api.replica():
            await sleep(60)
        assert (len(resized(api)), told(api)) == (1, ["halted"])

    @in_virtual_time
    async def test_without_a_ready_condition_the_containers_tell(self):
        def bare(each, **status):
            each = running(each, **status)
            del each["status"]["conditions"]
            return each

        api = fleet(10, start=bare)
        async with api.replica():
            await sleep(1)
            api.store(bare(api.pods[resized(api)[0]], ready=False))
            await sleep(60)
        assert (len(resized(api)), told(api)) == (1, ["halted"])

    @in_virtual_time
    async def test_trouble_while_nobody_leads_counts(self):
        api = fleet(10)
        async with api.replica():
            await sleep(1)
        api.report(resized(api)[0], restarts=1)
        async with api.replica():
            await sleep(60)
        assert len(resized(api)) == 1

    @in_virtual_time
    async def test_new_settings_lift_it_and_reach_that_pod_first(self):
        api = fleet(10)
        name = await self.halted(api, ready=False)
        async with api.replica():
            await sleep(1)
            api.cluster.put(policy({"request-cpu": "20%"}))
            await sleep(1)
            assert resized(api) == [name, name]
            api.report(name)
            await sleep(1)
        assert len(resized(api)) == 3

    @in_virtual_time
    async def test_so_does_deleting_that_pod(self):
        api = fleet(10)
        name = await self.halted(api, ready=False)
        async with api.replica():
            await sleep(1)
            api.remove(name)
            await sleep(1)
        assert len(resized(api)) == 2

    @in_virtual_time
    async def test_a_pod_that_has_not_started_is_still_sized(self):
        api = fleet(10)
        await self.halted(api, ready=False)
        api.store(stored(pod({}, APP), "new", "agents"))
        async with api.replica():
            await sleep(1)
        assert api.cpu("new") == "400m"

    @in_virtual_time
    async def test_a_restart_long_after_is_not_put_down_to_the_resize(self):
        api = fleet()
        async with api.replica():
            await sleep(1)
            api.report("p")
            await sleep(601)
            api.report("p", restarts=1)
            api.cluster.put(node("cpu=8"))
            await sleep(1)
        assert (api.cpu(), api.events) == ("800m", {})

    @in_virtual_time
    async def test_pods_that_were_crashing_all_get_the_cure(self):
        def crashing(each):
            each = running(each, ready=False, restarts=5)
            each["status"]["containerStatuses"][0] |= {
                "state": {"waiting": {}},
                "lastState": {"terminated": {}},
            }
            return each

        api = fleet(3, start=crashing)
        async with api.replica():
            for _ in range(3):
                await sleep(1)
                api.report(resized(api)[-1], restarts=6)
        assert len(set(resized(api))) == 3


@in_virtual_time
async def test_each_cause_is_told_once_whoever_leads_and_nothing_else_is_written():
    settings = {"request-cpu": "10%", "limit-memory": "1Gi"}
    api = FaultyApi(Cluster(namespace({})), running(stored(pod(settings, APP))))
    for _ in range(2):
        async with api.replica():
            await sleep(1)
            api.report("p", restarts=int(time.monotonic()))
            await sleep(1)
    assert told(api) == ["memory-limit", "namespace-not-labelled"]
    assert [call.what for call in api.calls] == ["event"] * 4


@in_virtual_time
async def test_fit_takes_the_room_that_there_is_and_later_more():
    api = FaultyApi(
        Cluster(),
        stored(pod({"request-cpu": "50%", "fit": "true"}, APP)),
        stored(pod({}, container("app", "cpu=3")), "neighbour"),
    )
    async with api.replica():
        await sleep(60)
        assert api.cpu() == "1"
        api.remove("neighbour")
        await sleep(600)
        assert api.cpu() == "2"
        reads = len(api.made("room"))
        await sleep(3600)
    assert len(api.made("room")) == reads <= 4


@in_virtual_time
async def test_fit_comes_to_rest_where_a_numa_cap_would_cut_only_the_unshrunk_size():
    settings = {"request-memory": "50%", "limit-memory": "50%", "fit": "true"}
    api = FaultyApi(
        Cluster(topology("cpu=2 memory=4Gi", "cpu=2 memory=4Gi")),
        stored(pod(settings, container("app", "cpu=1 memory=100Mi", "cpu=1 memory=200Mi"))),
        stored(pod({}, container("app", "memory=16Gi")), "neighbour"),
    )
    async with api.replica():
        await sleep(10)
    assert resized(api) == ["p"]
