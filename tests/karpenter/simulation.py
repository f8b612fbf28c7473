"""Lets the model of Karpenter launch nodes in a real control plane, and counts what comes of them."""

import json
from collections import Counter
from dataclasses import dataclass, field
from random import Random

import yaml

from tests.builders import ENABLED, container, pod
from tests.e2e.processes import eventually
from tests.karpenter.fleet import CATALOGUE, CORES, agents
from tests.karpenter.rules import Launch, amounts, expected_agents, provision, requests_of
from tests.reports.objects import nodeshare, save
from tests.resizer.pods import kubelet_status
from webhook.resources import format_quantity

CLAIMS = "/apis/karpenter.sh/v1/nodeclaims"
_STARTING = {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}
_MOST_ROUNDS = 4


def node_claim_crd():
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    names = {"kind": "NodeClaim", "plural": "nodeclaims"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "nodeclaims.karpenter.sh"},
        "spec": {"group": "karpenter.sh", "scope": "Cluster", "names": names, "versions": [version]},
    }


def burst(count, requests):
    return [pod({}, container("app", requests), node="", labels={})] * count


def bursts(seed, count):
    """Lists of equal pods: 2 to 250 cores in all, small bursts as often as large ones."""
    random = Random(seed)
    for _ in range(count):
        cores = 2 * 125 ** random.random()
        each = random.choice([size for size in (0.5, 1, 2, 4, 8) if cores / 64 <= size <= cores])
        yield burst(int(cores / each), f"cpu={each} memory={each * random.choice([1, 3, 6])}Gi")


def tiered(folder, *flags):
    """The agents as `nodeshare tiers` splits them over the catalogue."""
    nodes = save(folder / "catalogue.json", *(each.node() for each in CATALOGUE))
    manifests = "".join(map(json.dumps, agents()))
    done = nodeshare("tiers", "-f", "-", "--by", CORES, "--snapshot", nodes, *flags, input=manifests)
    assert done.returncode == 0, done.stderr
    return list(yaml.safe_load_all(done.stdout))


@dataclass
class Outcome:
    """Of one launch."""

    launch: Launch
    agents: Counter
    """What the DaemonSets' pods really request."""
    left_pending: bool


@dataclass
class Simulation:
    """A context manager. The cluster starts with one node of 8 cores that is not Karpenter's."""

    plane: object
    daemon_sets: list
    outcomes: list[Outcome] = field(default_factory=list)

    def __enter__(self):
        self._agents, self._apps = self.plane.namespace(ENABLED), self.plane.namespace()
        self._nodes = [f"{self._apps}-system"]
        self.plane.add_node(self._nodes[0], {"cpu": "7910m", "memory": "30Gi"}, taints=[_STARTING])
        self._count = len({each["spec"]["selector"]["matchLabels"]["app"] for each in self.daemon_sets})
        for each in json.loads(json.dumps(self.daemon_sets)):
            each["spec"]["template"]["spec"]["tolerations"] = [{"operator": "Exists"}]
            self.plane.create(each, self._agents)
        self._start_agents(self._nodes[0])
        return self

    def __exit__(self, *_):
        self.plane.delete("daemonsets", "", self._agents)
        self.plane.delete("nodes")
        self.plane.request("DELETE", CLAIMS).expect()
        for namespace in (self._agents, self._apps):
            self.plane.delete("pods", "", namespace)

    def serve(self, pods):
        """Create the pods, and launch nodes until all are bound."""
        for each in pods:
            self.plane.create(each, self._apps)
        pending = self._pending()
        for _ in range(_MOST_ROUNDS):
            if pending:
                pending = self._provision(pending)
        assert not pending, "nodes are launched in a loop"

    def _provision(self, pending):
        daemon_sets, pods = self.plane.list("daemonsets", self._agents), self.plane.list("pods", self._agents)
        pods.sort(key=lambda each: self._nodes.index(each["spec"]["nodeName"]))
        agents_on = {each: expected_agents(daemon_sets, pods, each) for each in CATALOGUE}
        launched = {self._launch(each): each for each in provision(pending, agents_on)}
        real = {name: self._start_agents(name) for name in launched}
        for name in launched:  # only now is its CNI up
            self.plane.patch("nodes", name, {"spec": {"taints": None}})
        pending = self._pending()
        for name, launch in launched.items():
            short = len(self._pods_on(name, self._apps)) < len(launch.pods)
            self.outcomes.append(Outcome(launch, real[name], left_pending=bool(pending) and short))
        return pending

    def _launch(self, launch):
        name = f"{self._apps}-{len(self._nodes)}"
        self._nodes.append(name)
        requests = {resource: format_quantity(nanos, resource) for resource, nanos in launch.requests.items()}
        claim = {
            "apiVersion": "karpenter.sh/v1",
            "kind": "NodeClaim",
            "metadata": {"name": f"claim-{name}", "labels": launch.instance_type.labels},
            "spec": {"resources": {"requests": requests}},
            "status": {"providerID": f"model:///{name}"},
        }
        self.plane.request("POST", CLAIMS, claim).expect()
        spec = {"providerID": f"model:///{name}", "taints": [_STARTING]}
        self.plane.create(launch.instance_type.node(name) | {"spec": spec})
        return name

    def _start_agents(self, node):
        """Their requests."""
        eventually(
            lambda: len(self._pods_on(node, self._agents)) == self._count, 90, 0.3, what=f"agents on {node}"
        )
        pods = self._pods_on(node, self._agents)
        for each in pods:
            status = {"status": kubelet_status(each)}
            self.plane.patch("pods/status", each["metadata"]["name"], status, self._agents)
        return requests_of(*pods)

    def _pods_on(self, node, namespace=""):
        return self.plane.list("pods", namespace, fieldSelector=f"spec.nodeName={node}")

    def _pending(self):
        """The pods that are left once the scheduler has bound all that fit."""

        def settled():
            nodes = [each for each in self.plane.list("nodes") if not each["spec"].get("taints")]
            free = {each["metadata"]["name"]: amounts(each["status"]["allocatable"]) for each in nodes}
            pending = []
            for each in self.plane.list("pods"):
                if "nodeName" not in each["spec"]:
                    pending.append(each)
                elif each["spec"]["nodeName"] in free:
                    free[each["spec"]["nodeName"]] -= requests_of(each)
            assert not any(requests_of(each) <= room for each in pending for room in free.values())
            return [pending]

        return eventually(settled, 90, interval=0.5, what="the scheduler binds what fits")[0]
