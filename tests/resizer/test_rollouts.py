"""Waves, harm, halts and the way back, over long stretches of time."""

import json
from asyncio import sleep
from itertools import groupby, pairwise

import pytest
from prometheus_client import REGISTRY

from tests.builders import NAMESPACE, container, node, pod, policy, resources
from tests.resizer.faulty_api import FaultyApi
from tests.resizer.pods import Cluster, evicted, kubelet_status, running, stored, unschedulable
from tests.resizer.virtual_time import in_virtual_time
from webhook.cluster.errors import ApiError
from webhook.controllers.resizer.halts import MAX_PER_NAMESPACE
from webhook.model.halts import Halt

APP = container("app", "cpu=300m memory=100Mi", "cpu=1 memory=1Gi")
GOOD, BAD = {"request-cpu": "10%"}, {"request-cpu": "1%"}
PAUSE = 120


def fleet(count, settings=GOOD, declared=APP):
    """Running pods of one owner, sized by the webhook, on a node each."""
    cluster = Cluster(policy(settings), *(node(name=f"n{index}") for index in range(count)))
    pods = [
        running(cluster.admitted(pod({}, declared, node=f"n{index}"), name=f"p{index}", owner="agents"))
        for index in range(count)
    ]
    api = FaultyApi(cluster, *pods)
    api.kubelet = lambda each: kubelet_status(
        each, restarts=each["status"]["containerStatuses"][0]["restartCount"]
    )
    return api


def waves(api, pause=PAUSE):
    """The number of pods in each run of resizes. Runs are a pause apart."""
    times = [call.at for call in api.made("resize")]
    starts = [0]
    for earlier, later in pairwise(times):
        starts.append(starts[-1] + (later - earlier >= pause))
    return [len(list(run)) for _, run in groupby(starts[: len(times)])]


def at(api, cpu):
    return [name for name in api.pods if api.cpu(name) == cpu]


async def until(check):
    for _ in range(7200):
        if check():
            return
        await sleep(0.5)
    raise AssertionError("not within an hour")


def halts(api):
    return [Halt.of(each) for each in api.halts.values()]


class TestWaves:
    @pytest.mark.parametrize(("count", "sizes"), [(1, [1]), (3, [1, 1, 1]), (30, [1, 3, 10, 16])])
    @in_virtual_time
    async def test_one_pod_a_tenth_a_third_and_the_rest_each_after_a_pause(self, count, sizes):
        api = fleet(count)
        async with api.replica():
            await sleep(1)
            api.cluster.put(policy(BAD))
            await sleep(PAUSE - 1)
            assert not api.calls
            await sleep(3600)
        assert (waves(api), len(at(api, "40m")), api.events) == (sizes, count, {})

    @in_virtual_time
    async def test_a_quick_revert_and_a_label_that_flaps_move_nothing(self):
        api = fleet(10)
        on_large = [{"nodeSelector": {"matchLabels": {"small": "true"}}, "settings": BAD}]
        async with api.replica():
            for _ in range(5):
                for change in (policy(BAD), policy(GOOD, overrides=on_large)):
                    api.cluster.put(change)
                    await sleep(100)
                for labels in ({"small": "true"}, {}):
                    api.cluster.put(node(name="n3", labels=labels))
                    await sleep(100)
        assert not api.calls

    @in_virtual_time
    async def test_another_edit_begins_again_with_one_pod(self):
        api = fleet(30)
        async with api.replica():
            api.cluster.put(policy({"request-cpu": "5%"}))
            await until(lambda: len(api.resized()) == 14)
            api.cluster.put(policy(BAD))
            await sleep(3600)
        assert waves(api) == [1, 3, 10, 1, 3, 10, 16]

    @in_virtual_time
    async def test_a_leader_that_dies_in_a_wave_is_followed_by_a_pause_and_one_pod(self):
        api = fleet(100)
        async with api.replica() as task:
            api.after = lambda call: (
                len(api.resized()) >= 20 and not task.cancelling() and task.cancel() and None
            )
            api.cluster.put(policy(BAD))
            await until(task.done)
        api.after, before = lambda _: None, len(api.resized())
        async with api.replica():
            await sleep(PAUSE)
            assert len(api.resized()) == before
            await sleep(30)
            assert len(api.resized()) == before + 1
            await sleep(3600)
        assert len(at(api, "40m")) == 100
        assert all(api.record(name)["containers"]["app"]["declared"] == APP["resources"] for name in api.pods)

    @in_virtual_time
    async def test_a_first_pod_whose_kubelet_turns_the_cut_down_has_tested_nothing(self):
        api, answers = fleet(30), iter(["Infeasible"])
        api.kubelet = lambda each: kubelet_status(each, pending=next(answers, None))
        async with api.replica():
            api.cluster.put(policy(BAD))
            await sleep(3600)
        assert waves(api) == [2, 1, 3, 10, 15]

    @in_virtual_time
    async def test_the_raise_in_an_edit_does_not_wait_for_its_cut(self):
        api = fleet(10)
        async with api.replica():
            api.cluster.put(policy(BAD | {"request-memory": "200Mi"}))
            await sleep(60)
            assert [api.resources(name)["requests"] for name in api.pods] == 10 * [
                {"cpu": "400m", "memory": "200Mi"}
            ]
            await sleep(3600)
        assert len(at(api, "40m")) == 10

    @in_virtual_time
    async def test_none_starts_while_a_pod_is_newly_unready_and_a_short_spell_is_no_harm(self):
        api = fleet(10, GOOD | {"resize-pause": "5s"})
        async with api.replica():
            api.cluster.put(policy(BAD | {"resize-pause": "5s"}))
            await sleep(7)
            [name] = api.resized()
            api.report(name, ready=False)
            await sleep(25)
            assert api.resized() == [name]
            api.report(name)
            await sleep(60)
        assert (len(at(api, "40m")), api.halts) == (10, {})


class TestHarm:
    async def first_cut(self, api):
        api.cluster.put(policy(BAD))
        await until(api.resized)
        await sleep(10)
        return api.resized()[0]

    @pytest.mark.parametrize(
        ("trouble", "harm"), [({"ready": False}, "unready"), ({"restarts": 1}, "restart")]
    )
    @in_virtual_time
    async def test_the_first_pod_is_put_back_and_its_owner_halted_whoever_leads(self, trouble, harm):
        api = fleet(30)
        async with api.replica():
            name = await self.first_cut(api)
            api.report(name, **trouble)
            await sleep(60)
            assert REGISTRY.get_sample_value("nodeshare_halts", {"reason": harm}) == 1
        async with api.replica():
            await sleep(7200)
        assert (api.resized(), len(at(api, "400m")), api.told()) == ([name, name], 30, ["halted", "harmed"])
        [halt] = halts(api)
        assert (halt.namespace, halt.owner_uid, halt.reason, halt.pod) == (NAMESPACE, "agents", harm, name)
        assert {event["involvedObject"]["name"] for event in api.events.values()} == {"agents"}

    @in_virtual_time
    async def test_an_eviction_halts_though_the_pod_is_gone_at_once(self):
        api = fleet(30)
        async with api.replica():
            name = await self.first_cut(api)
            api.store(evicted(api.pods[name]))
            api.remove(name)
            await sleep(3600)
        assert (api.resized(), [each.reason for each in halts(api)]) == ([name], ["eviction"])

    @in_virtual_time
    async def test_a_pod_that_is_deleted_is_no_harm(self):
        api = fleet(10)
        async with api.replica():
            name = await self.first_cut(api)
            api.pods[name]["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
            api.report(name, ready=False)
            await sleep(3600)
        assert (len(at(api, "40m")), api.halts) == (10, {})

    @in_virtual_time
    async def test_harm_while_nobody_leads_counts(self):
        api = fleet(10)
        async with api.replica():
            name = await self.first_cut(api)
        api.report(name, restarts=1, ended="Error")
        await sleep(3600)
        async with api.replica():
            await sleep(3600)
        assert (len(at(api, "400m")), len(api.halts)) == (10, 1)

    @in_virtual_time
    async def test_trouble_after_ten_minutes_or_in_a_pod_that_was_unready_does_not(self):
        api = fleet(2)
        api.report("p1", ready=False)
        api.kubelet = lambda each: kubelet_status(each, ready=each["metadata"]["name"] == "p0")
        async with api.replica():
            assert await self.first_cut(api) == "p0"
            await sleep(200)
            api.report("p1", ready=False, restarts=1)
            await sleep(400)
            api.report("p0", restarts=1)
            await sleep(60)
        assert (len(at(api, "40m")), api.halts) == (2, {})

    @pytest.mark.parametrize(("harmed", "cut"), [(2, 998), (3, 98)])
    @in_virtual_time
    async def test_more_than_two_in_a_hundred_of_a_later_wave_halt(self, harmed, cut):
        api = fleet(1000)
        async with api.replica():
            api.cluster.put(policy(BAD))
            await until(lambda: len(api.resized()) == 101)
            await sleep(10)
            for name in api.resized()[-harmed:]:
                api.report(name, restarts=1)
            await sleep(600)
        assert (len(at(api, "40m")), len(api.halts)) == (cut, harmed > 2)

    @in_virtual_time
    async def test_an_added_cpu_limit_goes_up_to_the_whole_node(self):
        api = fleet(1, declared=container("app", "cpu=300m"))
        async with api.replica():
            api.cluster.put(policy(GOOD | {"limit-cpu": "1"}))
            await sleep(PAUSE + 10)
            api.report("p0", restarts=1)
            await sleep(3600)
        assert (api.resources("p0"), len(api.resized())) == (resources("cpu=400m", "cpu=4"), 2)


class TestHalts:
    async def halted(self, api):
        name = await TestHarm().first_cut(api)
        api.report(name, restarts=1)
        await sleep(60)
        return name

    @in_virtual_time
    async def test_a_new_pod_gets_and_keeps_its_declared_values(self):
        api = fleet(3)
        async with api.replica():
            await self.halted(api)
            api.store(
                running(
                    api.cluster.admitted(stored(pod({}, APP), "new", "agents"), name="new", owner="agents")
                )
            )
            await sleep(3600)
        assert (
            api.cpu("new"),
            api.cluster.admit(stored(pod({}, APP), "other", "others")).requests("cpu"),
        ) == ("300m", ["40m"])

    @in_virtual_time
    async def test_deleting_it_lets_all_but_the_harmed_pod_go_on(self):
        api = fleet(10)
        async with api.replica():
            name = await self.halted(api)
            api.lift_halts()
            await sleep(3600)
        assert (at(api, "400m"), api.halts) == ([name], {})

    @in_virtual_time
    async def test_new_settings_lift_it(self):
        api = fleet(10)
        async with api.replica():
            await self.halted(api)
            api.cluster.put(policy({"request-cpu": "5%"}))
            await sleep(3600)
        assert (len(at(api, "200m")), api.halts) == (10, {})

    @in_virtual_time
    async def test_one_that_cannot_be_stored_yet_holds_and_keeps_no_pod_from_being_put_back(self):
        api = fleet(10)
        api.fault = lambda call: ApiError(500, "etcd is full") if call.what == "halt" else None
        async with api.replica():
            await self.halted(api)
            await sleep(600)
            assert (len(at(api, "400m")), api.halts) == (10, {})
            api.fault = lambda _: None
            await sleep(60)
        assert len(api.halts) == 1

    @in_virtual_time
    async def test_that_of_the_first_release_is_taken_over(self):
        api = fleet(3)
        probation = {"probation": {"since": 1, "restarts": 0, "ready": True, "failed": True}}
        api.pods["p1"]["metadata"]["annotations"]["nodeshare.io/declared"] = json.dumps(
            api.record("p1") | probation
        )
        async with api.replica():
            await sleep(60)
            assert [each.pod for each in halts(api)] == ["p1"]
            api.lift_halts()
        async with api.replica():
            await sleep(60)
        assert not api.halts


class TestOomKills:
    LOW = {"limit-memory": "200Mi"}

    @in_virtual_time
    async def test_the_pod_gets_its_limit_back_and_the_halt_ends_a_day_after_the_last_kill(self):
        api = fleet(3, self.LOW)
        async with api.replica():
            for name in ("p0", "p1"):
                api.report(name, restarts=1, ended="OOMKilled")
                await sleep(3600)
            assert [api.resources(name)["limits"]["memory"] for name in api.pods] == ["1Gi", "1Gi", "200Mi"]
            assert api.cluster.admit(stored(pod({}, APP), "new", "agents")).limits("memory") == ["1Gi"]
            await sleep(82000)
            assert [each.reason for each in halts(api)] == ["oom-kill"]
            await sleep(1000)
        assert not api.halts

    @in_virtual_time
    async def test_a_pod_in_a_crash_loop_is_not_resized_and_the_event_gives_the_command(self):
        api = fleet(1, self.LOW)
        async with api.replica():
            for restarts in range(5):
                api.report("p0", restarts=restarts, ended="OOMKilled", down=True)
                await sleep(20)
                api.report("p0", restarts=restarts + 1, ended="OOMKilled")
                await sleep(4)
        assert (api.resized(), api.told()) == ([], ["halted", "oom-killed"])
        assert any(f"kubectl -n {NAMESPACE} delete pod p0" in each["message"] for each in api.events.values())

    @pytest.mark.parametrize(("edited", "halted"), [(False, 1), (True, 0)])
    @in_virtual_time
    async def test_a_higher_limit_that_is_due_excuses_a_kill_only_after_an_edit(self, edited, halted):
        api = fleet(1, {"limit-memory": "1%"})
        api.report("p0", ended="OOMKilled", down=True)
        api.cluster.put(policy({"limit-memory": "2%"}) if edited else node("cpu=4 memory=32Gi", "n0"))
        async with api.replica():
            await sleep(60)
        assert (len(api.halts), "oom-killed" in api.told()) == (halted, True)

    @in_virtual_time
    async def test_a_new_pod_that_waits_for_a_node_is_not_lowered_to_an_overrides_halted_size(self):
        override = {"nodeSelector": {"matchLabels": {"pool": "a"}}, "settings": self.LOW}
        cluster = Cluster(node(labels={"pool": "a"}), policy(GOOD, overrides=[override]))
        api = FaultyApi(
            cluster, running(cluster.admitted(pod({}, APP), owner="agents"), ended="OOMKilled", down=True)
        )
        async with api.replica():
            await sleep(10)
            new = cluster.admit(stored(pod({}, APP, node=None), "new", "agents")).pod
            api.store(unschedulable(new))
            await sleep(60)
        assert api.resources("new")["limits"]["memory"] == "1Gi"

    @pytest.mark.parametrize("settings", [GOOD, {"limit-memory": "2Gi"}])
    @in_virtual_time
    async def test_a_kill_at_or_above_the_declared_limit_is_not_ours(self, settings):
        api = fleet(1, settings)
        async with api.replica():
            api.report("p0", restarts=1, ended="OOMKilled")
            await sleep(60)
        assert not api.calls

    @in_virtual_time
    async def test_a_namespace_holds_only_so_many_halts(self):
        api = fleet(1, self.LOW)
        async with api.replica():
            for index in range(MAX_PER_NAMESPACE + 20):
                each = api.cluster.admitted(
                    pod({}, APP, node="n0"), name=f"job-{index}", owner=f"job-{index}"
                )
                api.store(running(each, ended="OOMKilled", down=True))
                await sleep(1)
            await sleep(10)
        assert sorted(int(each.pod[4:]) for each in halts(api)) == list(range(20, MAX_PER_NAMESPACE + 20))


class TestTheWayBack:
    @pytest.mark.parametrize("settings", [GOOD, BAD], ids=["by cuts", "by raises"])
    @in_virtual_time
    async def test_a_deleted_policy_returns_its_pods_to_declared_after_its_own_pause(self, settings):
        api = fleet(10, settings | {"resize-pause": "10m"})
        async with api.replica():
            await sleep(1)
            api.cluster.remove_policy()
            await sleep(599)
            assert not api.calls
            await sleep(3600)
        assert [api.resources(name) for name in api.pods] == 10 * [APP["resources"]]
        assert (waves(api, 600), api.events) == ([1, 1, 4, 4] if settings is GOOD else [10], {})

    @in_virtual_time
    async def test_so_does_a_resource_that_is_no_longer_sized(self):
        api = fleet(1, GOOD | {"request-memory": "50Mi"})
        async with api.replica():
            api.cluster.put(policy(GOOD))
            await sleep(PAUSE - 1)
            assert not api.calls
            await sleep(10)
        assert api.resources("p0")["requests"] == {"cpu": "400m", "memory": "100Mi"}

    @in_virtual_time
    async def test_a_limit_returns_to_declared_however_far_that_is(self):
        api = fleet(1, {"limit-cpu": "8"})
        async with api.replica():
            api.cluster.remove_policy()
            await sleep(600)
        assert api.resources("p0") == APP["resources"]

    @in_virtual_time
    async def test_resize_false_outlives_the_policy_even_if_it_came_after_the_pod(self):
        api = fleet(3)
        async with api.replica():
            api.cluster.put(policy(GOOD | {"resize": "false"}))
            await sleep(10)
            api.cluster.remove_policy()
            await sleep(3600)
        assert ([call.what for call in api.calls], len(at(api, "400m"))) == (3 * ["annotate"], 3)

    @in_virtual_time
    async def test_a_crd_that_goes_a_moment_after_its_policies_is_no_removal(self):
        api = fleet(3)
        async with api.replica():
            api.cluster.remove_policy()
            await sleep(5)
            api.cluster.state.definitions.remove("sizingpolicies.nodeshare.io")
            await sleep(3600)
        assert (api.resized(), api.told()) == ([], ["settings-gone"])

    @in_virtual_time
    async def test_a_policy_that_was_renamed_long_ago_still_gets_its_pause(self):
        api = fleet(1, BAD)
        async with api.replica():
            api.cluster.put(policy(BAD, "renamed"))
            api.cluster.remove_policy()
            await sleep(3600)
            api.cluster.remove_policy("renamed")
            await sleep(PAUSE - 1)
            assert not api.resized()
            await sleep(10)
        assert api.cpu("p0") == "300m"

    @in_virtual_time
    async def test_a_policy_that_takes_over_brings_its_own_resize_setting(self):
        api = fleet(1, GOOD | {"resize": "false"})
        async with api.replica():
            api.cluster.remove_policy()
            api.cluster.put(policy({"request-cpu": "20%"}, "other"))
            await sleep(PAUSE - 1)
            assert not api.resized()
            await sleep(10)
        assert api.cpu("p0") == "800m"


@in_virtual_time
async def test_pods_follow_the_number_of_nodes_but_not_when_it_hovers_at_a_step():
    api = fleet(1, {"request-cpu": "100m + 1m per cluster-nodes"})
    async with api.replica():
        await sleep(1)
        api.cluster.put(*(node(name=f"n{index}") for index in range(51)))
        await sleep(60)
        grown, sent = api.cpu("p0"), len(api.resized())
        for _ in range(3):
            api.cluster.put(node(name="extra"))
            await sleep(600)
            api.cluster.state.nodes.remove("extra")
            await sleep(600)
    assert (grown, len(api.resized())) == ("151m", sent)


@in_virtual_time
async def test_a_pod_that_started_at_its_size_without_a_node_outlasts_a_device_plugins_restart():
    cluster = Cluster(node("cpu=8 nvidia.com/gpu=8"))
    subject = cluster.admitted(
        pod({"request-cpu": "100m + 500m per nvidia.com/gpu"}, container("app", "cpu=1m"), node=None)
    )
    subject["spec"]["nodeName"] = "n1"
    api = FaultyApi(cluster, running(subject))
    async with api.replica():
        await sleep(10)
        cluster.put(node("cpu=8 nvidia.com/gpu=0"))
        await sleep(600)
    assert (api.cpu(), api.told()) == ("4100m", ["per-dropped"])
