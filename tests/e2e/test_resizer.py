"""The resizer against the real API server, controllers and scheduler, with the shipped permissions."""

import json
import time

import pytest

from tests.builders import ENABLED, container, limit_range, pod, resources, sidecar, workload
from tests.e2e.api import STRATEGIC
from tests.e2e.processes import eventually
from tests.e2e.resizing import APP, SMALL, TENTH, Space, catch_up, cpu, name_of
from webhook.controllers.pods import MAX_SINGLE_WATCHES

CAPPED = container("app", "cpu=100m memory=100Mi", "cpu=2 memory=4Gi")


@pytest.fixture(scope="module", autouse=True)
def cluster(plane, controllers, replica):
    plane.add_node("n1", SMALL | {"ephemeral-storage": "100Gi"})
    catch_up(plane)
    yield
    assert not [
        each for each in replica.records() if each["level"] == "error" or "ignoring" in each["message"]
    ]


@pytest.fixture
def space(plane):
    return Space(plane)


def resize_by_hand(space, name, requests):
    patch = {"spec": {"containers": [{"name": "app", "resources": resources(requests)}]}}
    space.plane.patch("pods/resize", name, patch, space.name, STRATEGIC, fieldManager="someone")


def test_a_deployment_over_mixed_nodes_converges_once_bound(plane, space):
    wanted = {"mixed-2": ("200m", "1Gi"), "mixed-16": ("1600m", "8Gi"), "mixed-64": ("6400m", "32Gi")}
    for cores in (2, 16, 64):
        plane.add_node(
            f"mixed-{cores}", {"cpu": str(cores), "memory": f"{cores * 4}Gi"}, labels={"pool": "mixed"}
        )
    apart = {"labelSelector": {"matchLabels": {"app": "agent"}}, "topologyKey": "kubernetes.io/hostname"}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    template = pod(
        TENTH | {"limit-memory": "12.5%"}, APP, node=None, nodeSelector={"pool": "mixed"}, affinity=affinity
    )
    deployment = workload(template, "Deployment")
    deployment["spec"]["replicas"] = 3
    space.create(deployment)
    bound, sized = {}, {}

    def converged():
        for each in space.pods():
            node, limits = each["spec"].get("nodeName"), each["spec"]["containers"][0]["resources"]["limits"]
            if node:
                bound.setdefault(node, time.monotonic())
                if (cpu(each), limits["memory"]) == wanted[node]:
                    sized.setdefault(node, time.monotonic())
        return len(sized) == 3

    eventually(converged)
    assert max(sized[node] - bound[node] for node in wanted) < 2
    on_largest = next(name_of(each) for each in space.pods() if each["spec"]["nodeName"] == "mixed-64")
    eventually(
        lambda: space.pod(on_largest)["metadata"]["annotations"]["nodeshare.io/status"] == "sized on mixed-64"
    )
    assert space.events() == []


def test_a_job_with_2_of_8_gpus_starts_with_its_share(plane, space):
    plane.add_node("gpu", {"cpu": "96", "memory": "1000Gi", "nvidia.com/gpu": "8"})
    settings = {"basis": "share of nvidia.com/gpu", "request-cpu": "90%", "request-memory": "90%"}
    trainer = container("app", "cpu=1 memory=1Gi", "nvidia.com/gpu=2")
    job = workload(pod(settings, trainer, node=None, restartPolicy="Never"), "Job")
    del job["spec"]["selector"]
    space.create(job | {"apiVersion": "batch/v1"})
    [bound] = eventually(lambda: [each for each in space.pods() if each["spec"].get("nodeName")])
    requests = bound["spec"]["containers"][0]["resources"]["requests"]
    assert requests == {"cpu": "21600m", "memory": "225Gi", "nvidia.com/gpu": "2"}
    assert bound["metadata"]["generation"] == 1


def test_an_edited_policy_reaches_a_tenth_at_a_time_and_stops_when_one_turns_unready(plane, space, replica):
    space.set_policy({"request-cpu": "1%"})
    catch_up(plane)
    space.start_fleet(20)
    uids = {each["metadata"]["uid"] for each in space.pods()}
    assert set(space.cpus().values()) == {"40m"}

    def at(value, count):
        def names():
            return {name for name, now in space.cpus().items() if now == value}

        eventually(lambda: len(names()) >= count)
        catch_up(plane)
        assert len(names()) == count
        return names()

    space.set_policy({"request-cpu": "2%"})
    first = at("80m", 2)
    for name in first:
        space.report(name)
    unwell, well = at("80m", 4) - first
    space.report(unwell, ready=False)
    space.report(well)
    eventually(lambda: space.causes() == [(unwell, "halted")])
    space.report(unwell)
    at("80m", 4)
    assert replica.metric("nodeshare_resizer_holds", reason="halted") == 1

    space.set_policy({"request-cpu": "3%"})
    confirmed = set()
    while len(confirmed) < 20:
        wave = eventually(lambda: {name for name, now in space.cpus().items() if now == "120m"} - confirmed)
        assert len(wave) <= 2
        for name in wave:
            space.report(name)
        confirmed.update(wave)
    assert {
        each["metadata"]["uid"] for each in space.pods() if "deletionTimestamp" not in each["metadata"]
    } == uids


def test_a_broken_or_deleted_policy_moves_nothing(plane, space):
    name = space.start("p")
    space.set_policy(TENTH)
    eventually(lambda: cpu(space.pod(name)) == "400m")
    space.report(name)
    catch_up(plane)
    versions = space.versions()
    space.set_policy({"request-cpu": "20%", "request-memory": "4GB"})
    eventually(lambda: space.causes() == [(name, "bad-setting")])
    plane.delete("sizingpolicies", "sizes", space.name)
    eventually(lambda: space.causes() == [(name, "bad-setting"), (name, "settings-gone")])
    assert space.versions() == versions


def test_a_pod_resized_by_someone_else_is_left_alone(plane, space):
    space.start("never-sized")
    resize_by_hand(space, "never-sized", "cpu=150m")
    space.set_policy(TENTH)
    catch_up(plane)
    for name in ("sized", "put-back"):
        space.start(name)
        resize_by_hand(space, name, "cpu=150m")
    resize_by_hand(space, "put-back", "cpu=400m")
    space.set_policy({"request-cpu": "20%"})
    expected = [(name, "resized-by-other") for name in ("never-sized", "put-back", "sized")]
    eventually(lambda: space.causes() == expected)
    catch_up(plane)
    assert space.cpus() == {"never-sized": "150m", "sized": "150m", "put-back": "400m"}


def test_what_cannot_be_done_is_one_event_each_and_the_rest_is_applied(plane, space, replica):
    restarts = [{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]
    space.start("best-effort", container("app"))
    space.start("guaranteed", container("app", "cpu=1 memory=1Gi", "cpu=1 memory=1Gi"))
    space.start("pod-level", resources=resources("cpu=200m"))
    space.start("restarts", APP | {"resizePolicy": restarts})
    space.start("limited", CAPPED, labels={"app": "limited"})
    space.start("storage", labels={"app": "storage"}, initContainers=[sidecar("log", "cpu=100m")])
    space.set_policy(TENTH)
    for name, more in (
        ("limited", {"limit-memory": "1Gi"}),
        ("storage", {"request-ephemeral-storage": "1%"}),
    ):
        space.set_policy(TENTH | more, name, {"matchLabels": {"app": name}})
    expected = [
        ("best-effort", "best-effort"),
        ("guaranteed", "qos-class"),
        ("limited", "memory-limit"),
        ("pod-level", "pod-level-resources"),
        ("restarts", "restart-policy"),
        ("storage", "not-resizable"),
    ]
    eventually(lambda: space.causes() == expected)
    for name, cause in expected:
        space.report(name)
        assert replica.metric("nodeshare_resizer_holds", reason=cause) == 1
    catch_up(plane)
    assert space.causes() == expected
    assert all(message.endswith("recreate the pod") for _, message in space.events())
    assert space.pod("limited")["spec"]["containers"][0]["resources"] == resources(
        "cpu=400m memory=100Mi", "cpu=2 memory=4Gi"
    )
    assert space.pod("storage")["spec"]["initContainers"][0]["resources"] == resources("cpu=200m")
    assert {name_of(each) for each in space.pods() if each["metadata"]["generation"] > 1} == {
        "limited",
        "storage",
    }


def test_a_limit_one_unit_higher_keeps_the_class(space):
    name = space.start("p", container("app", "cpu=50m memory=1Gi", "cpu=100m memory=1Gi"))
    space.set_policy(TENTH)
    wanted = resources("cpu=400m memory=1Gi", "cpu=401m memory=1Gi")
    eventually(lambda: space.pod(name)["spec"]["containers"][0]["resources"] == wanted)


@pytest.mark.parametrize("label", ["nodeshare.io/enabled", "node-specific-sizing.manomano.tech/enabled"])
def test_outside_labelled_namespaces_there_is_an_event_and_no_write(plane, label):
    space = Space(plane, {})
    name = space.start("p", labels={"app": "agent", label: "true"})
    versions = space.versions()
    space.set_policy(TENTH)
    eventually(lambda: space.causes() == [(name, "namespace-not-labelled")])
    assert space.versions() == versions
    plane.patch("namespaces", space.name, {"metadata": {"labels": ENABLED}})
    eventually(lambda: cpu(space.pod(name)) == "400m")


def test_a_pod_that_the_webhook_skipped_gets_an_event(plane, space):
    space.create(pod({"max-cpu": "1"}, APP), "p")
    eventually(space.events)
    catch_up(plane)
    [(_, message)] = space.events()
    assert "maximum-cpu?" in message


def test_a_wobble_causes_no_write_and_a_real_change_of_node_or_limit_range_does(plane, space):
    plane.add_node("wobbly", SMALL)
    catch_up(plane)
    space.create(pod(TENTH | {"request-memory": "10%"}, CAPPED, node="wobbly"), "p")
    space.report("p")
    versions = space.versions()
    for allocatable in ({"cpu": "3960m", "memory": "16200Mi"}, {"cpu": "4040m", "memory": "16500Mi"}):
        plane.patch("nodes/status", "wobbly", {"status": {"allocatable": allocatable}})
        catch_up(plane)
    assert (space.versions(), space.events()) == (versions, [])
    plane.patch("nodes/status", "wobbly", {"status": {"allocatable": {"cpu": "8"}}})
    eventually(lambda: cpu(space.pod("p")) == "800m")
    space.create(limit_range("Pod", min="cpu=1"))
    eventually(lambda: cpu(space.pod("p")) == "1")
    record = json.loads(space.pod("p")["metadata"]["annotations"]["nodeshare.io/declared"])
    assert record["containers"]["app"]["declared"] == CAPPED["resources"]


def test_a_refused_dry_run_leaves_the_pod_untouched(plane, space):
    name = space.start("p")
    quota = {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {},
        "spec": {"hard": {"requests.cpu": "200m"}},
    }
    space.create(quota, "quota")
    eventually(lambda: plane.get("resourcequotas", "quota", space.name)["status"].get("used"))
    versions = space.versions()
    space.set_policy(TENTH)
    [(_, message)] = eventually(space.events)
    assert message.startswith("refused: ")
    assert "quota" in message
    assert (space.versions(), cpu(space.pod(name))) == (versions, "100m")


def test_a_resize_to_which_a_limit_range_would_add_a_memory_limit_is_not_sent(plane, space):
    name = space.start("p")
    space.create(limit_range(default="memory=1Gi"))
    catch_up(plane)
    versions = space.versions()
    space.set_policy(TENTH)
    eventually(lambda: space.causes() == [(name, "limit-range")])
    assert space.versions() == versions


def test_fit_grows_a_pod_into_the_room_that_there_is(plane, space):
    plane.add_node("crowded", SMALL)
    space.start("neighbour", container("app", "cpu=3"), labels={"app": "other"}, node="crowded")
    name = space.start("p", node="crowded")
    space.set_policy({"request-cpu": "50%", "fit": "true"})
    eventually(lambda: cpu(space.pod(name)) == "1")


def test_many_labelled_namespaces_share_one_watch(plane, replica):
    spaces = [Space(plane) for _ in range(2 * MAX_SINGLE_WATCHES)]
    outside = Space(plane, {})
    for space in (outside, spaces[0], spaces[-1]):
        space.start("p")
        space.set_policy(TENTH)
    for space in (spaces[0], spaces[-1]):
        eventually(lambda space=space: cpu(space.pod("p")) == "400m")
    watches = {"resource": "pods", "verb": "WATCH", "scope": "namespace"}
    eventually(lambda: plane.metric("apiserver_longrunning_requests", **watches) <= MAX_SINGLE_WATCHES)

    plane.patch("namespaces", spaces[0].name, {"metadata": {"labels": dict.fromkeys(ENABLED)}})
    catch_up(plane)
    spaces[0].set_policy({"request-cpu": "20%"})
    catch_up(plane)
    assert (cpu(spaces[0].pod("p")), cpu(outside.pod("p")), outside.events()) == ("400m", "100m", [])
    plane.patch("namespaces", outside.name, {"metadata": {"labels": ENABLED}})
    eventually(lambda: cpu(outside.pod("p")) == "400m")


@pytest.mark.parametrize(("verb", "resource"), [("delete", "pods"), ("create", "pods/eviction")])
def test_it_has_no_way_to_delete_or_evict(plane, verb, resource):
    plural, _, subresource = resource.partition("/")
    asked = ("auth", "can-i", verb, plural, f"--subresource={subresource}", "-A")
    account = "--as=system:serviceaccount:nodeshare-system:nodeshare"
    assert plane.kubectl(*asked, account, check=False).stdout.strip() == "no"
