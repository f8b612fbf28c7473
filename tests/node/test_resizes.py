"""A resize reaches the pod's cgroup and the container's, or is reported as not done."""

import pytest

from tests import builders
from tests.node import pods
from tests.node.agent import LIMITS, REQUESTS, app
from tests.node.guest import until


def test_a_raise_reaches_both_cgroups_and_deleting_the_policy_takes_it_back(agent):
    agent.start()
    agent.wait_enforced(LIMITS)
    agent.set_policy({"request-cpu": "10%", "limit-cpu": "60%"})
    agent.wait_enforced("cpu=1200m memory=200Mi")
    agent.wait_audit_is_clean()
    assert agent.status()["allocatedResources"]["cpu"] == "200m"

    agent.plane.delete("sizingpolicies", "sizes", agent.namespace)
    agent.wait_enforced(LIMITS)
    assert agent.resources() == builders.resources(REQUESTS, LIMITS)
    assert agent.status()["restartCount"] == 0


@pytest.fixture
def smaller_node(plane):
    """The scheduler avoids it. It only keeps a Deployment's pod from starting at its size for the guest."""
    avoid = {"key": "smaller", "effect": "PreferNoSchedule"}
    plane.add_node("smaller", {"cpu": "1", "memory": "1Gi"}, taints=[avoid])
    yield
    plane.delete("nodes", "smaller")


def test_a_deployments_pod_gets_its_nodes_size_after_its_init_container(agent, guest, canary, smaller_node):
    agent.set_policy({"limit-cpu": "600m per cpu", "limit-memory": "150Mi per cpu"})
    canary.catch_up()
    with pods.gate(guest, "setup") as wait:
        setup = pods.container("setup", "cpu=10m memory=16Mi", "cpu=500m memory=64Mi", wait)
        agent.deploy(kind="Deployment", initContainers=[setup])
        until(lambda: "running" in agent.status("setup").get("state", {}), "the init container runs")
        canary.catch_up()
    agent.wait_enforced("cpu=1200m memory=300Mi")
    agent.wait_audit_is_clean()
    assert agent.history[0]["object"]["spec"]["containers"][0]["resources"] != agent.resources()


def test_a_memory_limit_is_not_lowered_during_a_post_start_hook(agent, guest, canary):
    with pods.gate(guest, "hook") as wait:
        hook = {"exec": {"command": ["sh", "-c", f"touch /gates/hook-runs; {wait}"]}}
        agent.deploy(app(lifecycle={"postStart": hook}))
        until(lambda: guest.run("ls /run/gates/hook-runs"), "the hook runs")
        agent.set_policy({"limit-cpu": "1", "limit-memory": "100Mi"})
        canary.catch_up()
    agent.wait_enforced("cpu=1000m memory=200Mi")
    assert agent.resources()["limits"]["memory"] == "200Mi"


def add_neighbour(agent, name, cpu, **placement):
    """A function that reads it."""
    neighbour = pods.pod({}, pods.container("app", f"cpu={cpu}"), labels={}, **placement)
    agent.plane.create(neighbour | {"metadata": {"name": name}}, agent.namespace)
    return lambda: agent.plane.get("pods", name, agent.namespace)


def test_a_pod_is_not_raised_before_the_kubelet_has_admitted_it(agent, guest, canary):
    database = add_neighbour(agent, "database", "1500m")
    until(lambda: pods.is_ready(database()))
    guest.run("systemctl stop kubelet")
    try:
        agent.deploy(kind="Deployment")
        until(lambda: agent.pod()["spec"].get("nodeName"), "the pod is bound")
        name = agent.pod()["metadata"]["name"]
        agent.set_policy({"request-cpu": "700m", "fit": "false"})
        canary.catch_up()
    finally:
        guest.restart_kubelet()

    def read():
        return agent.plane.get("pods", name, agent.namespace)["status"]

    until(lambda: read()["phase"] != "Pending", "the kubelet admits or rejects the pod")
    assert (read()["phase"], read().get("reason")) == ("Running", None)


def test_setting_fit_clears_a_deferred_resize_and_lets_other_pods_in(agent):
    database = add_neighbour(agent, "database", "1500m")
    agent.start()
    until(lambda: pods.is_ready(database()))
    agent.set_policy({"request-cpu": "700m", "fit": "false"})
    until(lambda: pods.condition(agent.pod(), "PodResizePending").get("reason") == "Deferred")
    late = add_neighbour(agent, "late", "50m", node=None)
    until(lambda: pods.condition(late(), "PodScheduled").get("reason") == "Unschedulable")

    agent.set_policy({"request-cpu": "700m", "fit": "true"})
    until(lambda: pods.is_ready(late()), "the late pod runs")
    until(lambda: not pods.condition(agent.pod(), "PodResizePending"), "the resize is no longer deferred")


def kubelet_message(agent, reason):
    """The first that the kubelet gave with this reason, once it has."""
    return until(
        lambda: [
            condition["message"]
            for event in agent.history
            for condition in event["object"]["status"].get("conditions", [])
            if condition.get("reason") == reason
        ],
        f"the kubelet answers {reason}",
    )[0]


def test_an_infeasible_resize_is_taken_back_and_the_rest_applied(agent, canary, configure_kubelet):
    configure_kubelet(memorySwap={"swapBehavior": "LimitedSwap"})  # a memory request can then not change
    agent.start()
    agent.set_policy({"request-memory": "64Mi", "limit-cpu": "1"})
    message = kubelet_message(agent, "Infeasible")
    agent.wait_enforced("cpu=1000m memory=200Mi")
    until(lambda: message in agent.events(), "an Event has the kubelet's message")
    resizes = 5  # the whole, each part alone, and two of these three taken back
    until(lambda: agent.pod()["metadata"]["generation"] >= 1 + resizes, "each part was tried alone")
    for _ in range(2):
        canary.catch_up()
    assert agent.resources() == builders.resources(REQUESTS, "cpu=1 memory=200Mi")
    assert agent.pod()["metadata"]["generation"] == 1 + resizes
    assert agent.audit().returncode == 1


@pytest.fixture
def runtime_refuses_updates(guest):
    script = 'case " $* " in *" update "*) echo out of order >&2; exit 1; esac; exec /usr/sbin/runc "$@"'
    guest.run(f"printf '#!/bin/sh\\n%s\\n' '{script}' >/run/runc; install /run/runc /usr/local/sbin")
    yield
    guest.run("rm /usr/local/sbin/runc")


def test_a_resize_that_ends_in_an_error_is_taken_back(agent, runtime_refuses_updates):
    agent.start()
    agent.set_policy({"limit-cpu": "1"})
    message = kubelet_message(agent, "Error")
    until(lambda: agent.resources()["limits"]["cpu"] == "800m", "the resize is taken back")
    until(lambda: message[:100] in agent.events(), "an Event has the kubelet's message")
    assert agent.enforced()["container"] == LIMITS
    assert agent.audit().returncode == 1


def test_a_resize_is_confirmed_though_the_status_never_equals_the_spec(agent, configure_kubelet):
    configure_kubelet(cpuCFSQuota=False)
    agent.start()
    agent.set_policy({"request-cpu": "100m", "limit-cpu": "1", "limit-memory": "300Mi"})
    agent.wait_enforced("memory=300Mi")
    agent.wait_audit_is_clean()
    assert agent.status()["resources"] != agent.resources()
