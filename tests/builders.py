"""Objects as the API server sends them, and a webhook to send them to."""

import asyncio
import base64
import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import jsonpatch
import msgspec

from webhook.admission.lookups import SnapshotLookups
from webhook.admission.mutate import Mutator
from webhook.cluster.kinds import tables
from webhook.model.live import LivePod
from webhook.model.state import ClusterState

NAMESPACE = "apps"
ENABLED = {"nodeshare.io/enabled": "true"}
_NUMBERS = itertools.count()
_LOOP = asyncio.new_event_loop()


def amounts(text):
    """`"cpu=1 memory=1Gi"` as a map."""
    return dict(pair.split("=") for pair in text.split())


def resources(requests="", limits=""):
    return {side: amounts(text) for side, text in (("requests", requests), ("limits", limits)) if text}


def container(name, requests="", limits="", **fields):
    return {
        "name": name,
        "image": "registry.example/app:1",
        "resources": resources(requests, limits),
        **fields,
    }


def sidecar(name, requests="", limits=""):
    return container(name, requests, limits, restartPolicy="Always")


def annotations(settings):
    """`"agent/KEY"` stands for `agent.nodeshare.io/KEY`; a key with a domain is kept as it is."""

    def spelled(key):
        owner, slash, name = key.rpartition("/")
        return key if "." in owner else f"{owner}{'.' * len(slash)}nodeshare.io/{name}"

    return {spelled(key): value for key, value in settings.items()}


def pod(settings, *containers, node="n1", labels=ENABLED, **spec):
    metadata = {"generateName": "agent-", "labels": dict(labels)}
    if settings:
        metadata["annotations"] = annotations(settings)
    spec = {"containers": list(containers), **({"nodeName": node} if node else {}), **spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def workload(template, kind="DaemonSet", name="agent", **metadata):
    """Around a `pod` that has no node."""
    labels = template["metadata"]["labels"] | {"app": name}
    inner = {"labels": labels, "annotations": template["metadata"].get("annotations", {})}
    spec = {
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": inner, "spec": template["spec"]},
    }
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


def node(allocatable="cpu=4 memory=16Gi", name="n1", capacity="", labels=None, taints=()):
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels or {}},
        "spec": {"taints": list(taints)},
        "status": {"allocatable": amounts(allocatable), "capacity": amounts(f"{allocatable} {capacity}")},
    }


def limit_range(type="Container", name="limits", **fields):
    item = {"type": type, **{field: amounts(text) for field, text in fields.items()}}
    metadata = {"name": name, "namespace": NAMESPACE}
    return {"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": {"limits": [item]}}


def quota(hard, used="", name="team", **spec):
    return {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": name, "namespace": NAMESPACE},
        "spec": {"hard": amounts(hard), **spec},
        "status": {"hard": amounts(hard), "used": amounts(used)},
    }


def policy(settings, name="sizes", namespace=NAMESPACE, selector=None, **spec):
    return {
        "apiVersion": "nodeshare.io/v1alpha1",
        "kind": "SizingPolicy",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "selector": {"matchLabels": ENABLED} if selector is None else selector,
            "settings": settings,
            **spec,
        },
    }


def topology(*zones, name="n1", policy="single-numa-node", scope="container"):
    def zone(index, text):
        held = [
            {"name": key, "capacity": n, "allocatable": n, "available": n} for key, n in amounts(text).items()
        ]
        return {"name": f"node-{index}", "type": "Node", "resources": held}

    return {
        "apiVersion": "topology.node.k8s.io/v1alpha2",
        "kind": "NodeResourceTopology",
        "metadata": {"name": name},
        "attributes": [
            {"name": "topologyManagerPolicy", "value": policy},
            {"name": "topologyManagerScope", "value": scope},
        ],
        "zones": [zone(index, text) for index, text in enumerate(zones)],
    }


def namespace(labels, name=NAMESPACE):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def review(obj, operation="CREATE", namespace=NAMESPACE, **fields):
    kind = {"group": "", "version": "v1", "kind": obj.get("kind", "")}
    request = {
        "uid": "u-1",
        "kind": kind,
        "namespace": namespace,
        "operation": operation,
        "object": obj,
        **fields,
    }
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}


@dataclass
class Admitted:
    pod: dict
    patch: list | None = None
    warnings: tuple = ()

    @classmethod
    def of(cls, declared, reply):
        response = reply["response"]
        assert response["allowed"] is True
        patch = json.loads(base64.b64decode(response["patch"])) if "patch" in response else None
        return cls(jsonpatch.apply_patch(declared, patch or []), patch, tuple(response.get("warnings", ())))

    @property
    def status(self):
        return self.pod["metadata"].get("annotations", {}).get("nodeshare.io/status")

    @property
    def holders(self):
        """`resources` by container, and under `pod`."""
        spec = self.pod["spec"]
        held = {
            each["name"]: each.get("resources") or {}
            for each in spec["containers"] + spec.get("initContainers", [])
        }
        return held | ({"pod": spec["resources"]} if spec.get("resources") else {})

    def values(self, side, resource):
        """One value a holder, in the pod's order; None where it has none."""
        return [held.get(side, {}).get(resource) for held in self.holders.values()]

    def requests(self, resource):
        return self.values("requests", resource)

    def limits(self, resource):
        return self.values("limits", resource)


def _wait_for(coroutine):
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return _LOOP.run_until_complete(coroutine)
    with ThreadPoolExecutor(1) as thread:  # an async test's own loop is busy with this call
        return thread.submit(_LOOP.run_until_complete, coroutine).result()


class Webhook:
    """The mutator over a cluster made of these objects."""

    def __init__(self, *objects):
        self.state = ClusterState()
        self.state.pods.whole = True
        self.mutator = Mutator(self.state, SnapshotLookups(), "nodeshare-system")
        self.mutator.synced = True
        self.put(*objects)

    def put(self, *objects):
        for obj in objects:
            if obj["kind"] == "Pod":
                metadata = {"name": f"pod-{next(_NUMBERS)}", "namespace": NAMESPACE} | obj["metadata"]
                self.state.pods.put(msgspec.convert(obj | {"metadata": metadata}, LivePod))
            for kind, table in tables(self.state):
                if kind.name == obj["kind"]:
                    table.put(msgspec.convert(obj, kind.struct))

    def once(self, declared, **request):
        reviewing = self.mutator.review(json.dumps(review(declared, **request)).encode())
        return Admitted.of(declared, json.loads(_wait_for(reviewing)))

    def admit(self, declared, **request):
        """Also holds every test to a second pass that changes nothing, and to no internal error."""
        first = self.once(declared, **request)
        assert "internal error" not in (first.status or "")
        assert self.once(first.pod, **request).patch is None
        return first


def admit(declared, *objects):
    """On a node `n1` with 4 cores and 16Gi, unless `objects` hold a node."""
    default = [] if any(each["kind"] == "Node" for each in objects) else [node()]
    return Webhook(*default, *objects).admit(declared)
