"""`plan` promises in place only what the resizer then does."""

from collections import Counter
from random import Random

import msgspec
import pytest

from tests import builders, generate
from tests.reports.objects import ENABLED, container, files, node, obj, pod, policy, workload
from tests.reports.planning import TENTH, cpu, on, reasons
from tests.resizer.pods import Cluster, running, shown
from webhook.model.defaulting import defaulted
from webhook.model.objects import Pod
from webhook.model.record import write_record
from webhook.reports.plan import plan
from webhook.resize.decision import Verdict

LABELLED = obj("Namespace", "default", labels=ENABLED)
OS = "kubernetes.io/os"


def rollout(planned, settings, resources, on_node="small", cluster=(), **spec):
    spec["containers"] = [container("app", *resources)]
    live = [workload("a", **spec), pod("a-1", on_node, owner="DaemonSet/a", labels={"app": "a"}, **spec)]
    return on(on_node, planned(policy("p", "a", settings), cluster=[LABELLED, *live, *cluster])).rollout


def test_a_limit_that_is_raised_is_not_shown_as_removed_in_place(planned):
    found = rollout(planned, TENTH | {"limit-cpu": "none"}, [{"cpu": "50m"}, {"cpu": "100m"}])

    assert (found.in_place, found.new_pods) == (("app requests.cpu",), ("app limits.cpu",))
    assert "cannot remove" in found.why[0]


def test_a_raise_into_the_nodes_last_room_waits_for_a_new_pod(planned):
    found = rollout(planned, {"request-cpu": "99%"}, [{"cpu": "50m"}])

    assert (found.in_place, found.new_pods) == ((), ("app requests.cpu",))


@pytest.mark.parametrize("spec", [{}, {"os": {"name": "windows"}}])
def test_a_windows_pod_is_not_promised_a_resize(planned, spec):
    windows = node("win", labels={} if spec else {OS: "windows"})

    found = rollout(planned, TENTH, [{"cpu": "5m"}], "win", [windows], **spec)

    assert (found.in_place, found.new_pods, "Windows" in found.why[0]) == ((), ("app requests.cpu",), True)


def test_a_windows_deployment_keeps_the_size_that_it_is_admitted_with(planned):
    nodes = [node(f"win-{cores}", str(cores), labels={OS: "windows"}) for cores in (4, 8)]
    web = workload("web", TENTH, kind="Deployment", nodeSelector={OS: "windows"})

    [found] = planned(web, cluster=[LABELLED, *nodes, pod("p", "win-8", owner="ReplicaSet/web-1")]).workloads

    assert (reasons(found), "Windows" in found.notes[0].message) == (["not-resized"], True)
    assert found.totals.after["cpu"] == cpu(found.admission) == "400m"


def test_a_deployment_shows_the_memory_limit_that_it_keeps(planned):
    containers = [container("app", {"cpu": "1m", "memory": "1Mi"}, {"memory": "1Gi"})]
    web = workload(
        "web", {"request-cpu": "1%", "limit-memory": "1%"}, kind="Deployment", containers=containers
    )

    report = planned(web, cluster=[LABELLED])

    limits = [on(name, report).containers[0].resources.limits["memory"] for name in ("small", "large")]
    assert (limits, reasons(report.workloads[0])) == (["1Gi", "1310Mi"], ["not-resized"])


def random_policy(rng):
    settings, containers = {}, {}
    for key, value in generate.settings(rng).items():
        owner, _, name = key.rpartition("/")
        (containers.setdefault(owner, {}) if owner else settings)[name] = value
    return builders.policy(settings, containers=containers)


def resized(cluster, live):
    """The pod once the resizer has nothing more to send, with a kubelet that applies each resize."""
    for _ in range(6):
        cluster.place(live)
        decision = cluster.decide(live, now=2e9)
        if decision.verdict is not Verdict.RESIZE:
            return live
        sizes = shown(decision.to_send)
        for each in live["spec"]["containers"] + live["spec"].get("initContainers", []):
            each["resources"] = sizes[each["name"]]
        record = write_record(decision.goal.result.record(decision.to_send))
        live["metadata"].setdefault("annotations", {})["nodeshare.io/declared"] = record
        live = running(live)
    raise AssertionError("the resizer does not come to an end")


def values(holders):
    return {
        f"{name} {field}.{resource}": text
        for name, resources in holders.items()
        for field, held in resources.items()
        for resource, text in held.items()
    }


def test_on_generated_pods_exactly_the_values_in_place_come_to_their_planned_size(tmp_path):
    seen = Counter()
    for seed in range(250):
        rng = Random(seed)
        host, folder = rng.choice(generate.NODES), tmp_path / str(seed)
        folder.mkdir()
        name = host["metadata"]["name"]
        ground = [host, builders.namespace(ENABLED), *generate.TOPOLOGIES, *generate.random_limit_ranges(rng)]
        cluster = Cluster(*ground, *[random_policy(rng)] * rng.randint(0, 1))
        spec = {key: value for key, value in generate.random_pod(rng)["spec"].items() if key != "nodeName"}
        template = defaulted(msgspec.convert({"spec": spec}, Pod), cluster.state.limits(builders.NAMESPACE))
        spec = msgspec.json.decode(msgspec.json.encode(template.spec))
        containers = [each | {"image": "image"} for each in spec.pop("containers")]
        spec["initContainers"] = [each | {"image": "image"} for each in spec.get("initContainers", [])]
        agent = builders.workload(
            builders.pod({}, *containers, node=None, **spec), namespace=builders.NAMESPACE
        )
        live = running(cluster.admitted(builders.pod({}, *containers, node=name, **spec), owner="agent"))
        edited = random_policy(rng)

        [found] = plan(files(folder, *ground, agent, live), files(folder, edited)).workloads[0].nodes
        cluster.put(edited)
        after = values(builders.Admitted(resized(cluster, live)).holders)

        promised = values({each.name: msgspec.to_builtins(each.resources) for each in found.containers})
        for value in found.rollout.in_place:
            assert after.get(value) == promised.get(value), (seed, value)
        for value in found.rollout.new_pods:
            assert after.get(value) != promised.get(value) or value.startswith("(pod)"), (seed, value)
        assert bool(found.rollout.why) == bool(found.rollout.new_pods)
        seen.update(in_place=len(found.rollout.in_place), new_pods=len(found.rollout.new_pods))
    assert min(seen.values()) > 100, seen
