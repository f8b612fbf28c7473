"""Switching to tiers and changing them, with the real DaemonSet controller, scheduler, kubectl and Helm."""

import json
import os
import sys
import threading
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from tests.builders import container, pod, workload
from tests.e2e import tools
from tests.e2e.api import url
from tests.e2e.processes import eventually
from webhook.model.names import TIER

CORES = {f"n{cores}-{index}": cores for cores in (2, 8, 32) for index in range(3)}
NODES = [*CORES, "unlabelled"]
READY = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}
AGENT = workload(
    pod(
        {"request-cpu": "10m per cpu"},
        container("agent", "cpu=5m", ports=[{"containerPort": 9100, "hostPort": 9100}]),
        node="",
    )
)


@pytest.fixture(scope="module", autouse=True)
def nodes(plane, controllers, replica):
    for name, cores in CORES.items():
        plane.add_node(name, {"cpu": str(cores), "memory": "8Gi"}, labels={"cores": str(cores)})
    plane.add_node("unlabelled", {"cpu": "4", "memory": "8Gi"})


class Site:
    """A namespace for the agent, and a shell with the tools on its PATH."""

    def __init__(self, plane, folder):
        self.plane, self.folder, self.name = plane, folder, plane.namespace()
        programs = [sys.executable, tools.kubernetes("kubectl"), tools.tool("helm")]
        self._environment = os.environ | {
            "PATH": os.pathsep.join([*(str(Path(each).parent) for each in programs), os.environ["PATH"]]),
            "KUBECONFIG": str(plane.kubeconfig),
            "HOME": str(folder),
            "NS": self.name,
        }
        (folder / "agent.yaml").write_text(yaml.safe_dump(AGENT))

    def shell(self, command):
        return tools.run("sh", "-ec", command, cwd=self.folder, env=self._environment)

    def pods(self):
        return self.plane.list("pods", self.name)

    def act_as_kubelets(self):
        """Start each bound pod, and end each that is terminating."""
        for each in self.pods():
            path = url("pods", each["metadata"]["name"], self.name)
            if "deletionTimestamp" in each["metadata"]:
                self.plane.request("DELETE", path, gracePeriodSeconds=0)
            elif "nodeName" in each["spec"] and not is_ready(each):
                self.plane.request("PATCH", path + "/status", READY, "application/merge-patch+json")

    @contextmanager
    def kubelets(self):
        def run():
            while not stop.wait(0.2):
                self.act_as_kubelets()

        stop = threading.Event()
        thread = threading.Thread(target=run)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def settle(self, *cpus):
        """Wait until all is up to date, and the nodes of 2, 8 and 32 cores have these requests."""
        wanted = {name: cpus[[2, 8, 32].index(cores)] for name, cores in CORES.items()} | {
            "unlabelled": "40m"
        }

        def settled():
            for each in self.plane.list("daemonsets", self.name):
                status = each["status"]
                assert status.get("observedGeneration") == each["metadata"]["generation"]
                assert status.get("updatedNumberScheduled", 0) == status["desiredNumberScheduled"]
            pods = self.pods()
            assert all(is_ready(each) and each["metadata"].get("ownerReferences") for each in pods)
            assert sorted((node_of(each), cpu(each)) for each in pods) == sorted(wanted.items())
            return True

        with self.kubelets():
            eventually(settled, timeout=60, interval=0.2)

    @contextmanager
    def history(self):
        """A list that, after the block, holds the pods as they stood after each change."""
        start, moments = self.plane.get("pods", "", self.name), []
        yield moments
        pods = {each["metadata"]["uid"]: each for each in start["items"]}
        query = f"?watch=1&timeoutSeconds=2&resourceVersion={start['metadata']['resourceVersion']}"
        for line in self.plane.kubectl(
            "get", "--raw", url("pods", "", self.name) + query
        ).stdout.splitlines():
            event = json.loads(line)
            pods[event["object"]["metadata"]["uid"]] = event["object"]
            if event["type"] == "DELETED":
                del pods[event["object"]["metadata"]["uid"]]
            moments.append(list(pods.values()))
        assert sorted(map(node_of, moments[-1])) == sorted(NODES)

    def roll(self, command, *cpus):
        """Run a command, and hold what follows to a rolling update with `maxUnavailable: 1`."""
        with self.history() as moments:
            with self.kubelets():
                self.shell(command)
            self.settle(*cpus)
        owner_on = {node_of(each): each["metadata"]["ownerReferences"][0]["name"] for each in moments[-1]}
        for pods in moments:
            assert len(set(map(node_of, pods))) == len(pods), "two pods for one node"
            served = {node_of(each) for each in pods if is_ready(each)}
            assert set(Counter(owner_on[node] for node in NODES if node not in served).values()) <= {1}


@pytest.fixture
def site(plane, tmp_path):
    site = Site(plane, tmp_path)
    yield site
    plane.delete("daemonsets", "", site.name)
    eventually(lambda: not plane.list("daemonsets", site.name))
    plane.delete("pods", "", site.name)  # they hold the host port


def node_of(pod):
    [term] = pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][
        "nodeSelectorTerms"
    ]
    return term["matchFields"][0]["values"][0]


def cpu(pod):
    return pod["spec"]["containers"][0]["resources"]["requests"]["cpu"]


def is_ready(pod):
    return pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]


def test_the_steps_switch_to_tiers_change_them_and_go_back_as_rolling_updates(site):
    site.shell("kubectl apply -n $NS -f agent.yaml")
    site.settle("20m", "80m", "320m")
    steps = "nodeshare tiers -n $NS -f agent.yaml --by cores --max {} --steps > steps.sh; sh steps.sh"

    site.roll(steps.format(3), "20m", "80m", "320m")
    assert all((TIER in each["metadata"]["labels"]) == (node_of(each) in CORES) for each in site.pods())

    site.roll(steps.format(2), "80m", "80m", "320m")
    before = site.pods()
    site.shell("sh steps.sh")
    site.settle("80m", "80m", "320m")
    assert {each["metadata"]["uid"] for each in before} == {each["metadata"]["uid"] for each in site.pods()}

    back = """
        kubectl delete -n $NS daemonset agent --cascade=orphan
        kubectl delete -n $NS daemonset --cascade=orphan agent-tier-1 agent-tier-2
        kubectl label -n $NS pods -l app=agent pod-template-generation-
        kubectl apply -n $NS -f agent.yaml
    """
    site.roll(back, "20m", "80m", "320m")


def test_a_plain_apply_has_each_new_pod_waiting_for_the_host_port_before_the_old_one_ends(site):
    site.shell("kubectl apply -n $NS -f agent.yaml")
    site.settle("20m", "80m", "320m")

    with site.history() as moments:
        done = site.shell(
            "nodeshare tiers -n $NS -f agent.yaml --by cores --max 2 | kubectl apply -n $NS -f -"
        )
        eventually(lambda: {node_of(p) for p in site.pods() if TIER in p["metadata"]["labels"]} == set(CORES))
        site.settle("80m", "80m", "320m")

    assert "replaces 9 running pods at the same moment" in " ".join(done.stderr.split())
    for pods in moments:
        bound = [each["spec"]["nodeName"] for each in pods if "nodeName" in each["spec"]]
        assert len(set(bound)) == len(bound)


def test_helm_takes_it_as_a_post_renderer_and_takes_over_after_the_steps(site):
    chart = site.folder / "chart"
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("apiVersion: v2\nname: agent\nversion: 1.0.0\n")
    (chart / "templates/agent.yaml").write_text(
        yaml.safe_dump(AGENT).replace("10m per", "{{ .Values.rate }} per")
    )
    (chart / "templates/config.yaml").write_text(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: agent}\ndata: {a: b}"
    )
    (chart / "values.yaml").write_text("rate: 10m")
    site.shell(f"helm plugin install {tools.ROOT}/manifests/helm-plugin; helm install agent ./chart -n $NS")
    site.settle("20m", "80m", "320m")
    upgrade = """helm upgrade agent ./chart -n $NS --post-renderer nodeshare-tiers \\
        --post-renderer-args --by=cores --post-renderer-args --max=2 --post-renderer-args --namespace=$NS"""

    steps = """helm template agent ./chart -n $NS |
        nodeshare tiers -n $NS -f - --by cores --max 2 --steps > steps.sh"""
    site.roll(f"{steps}; sh steps.sh; {upgrade} --take-ownership", "80m", "80m", "320m")
    site.roll(f"{upgrade} --set rate=10.1m", "80m", "80m", "323m")

    assert site.plane.get("configmaps", "agent", site.name)["data"] == {"a": "b"}
    site.shell("helm uninstall agent -n $NS")
    assert site.plane.list("daemonsets", site.name) == []
