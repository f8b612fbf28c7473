"""Bound pods as the API server holds them, and their status as a kubelet writes it."""

import copy
import time

import msgspec

from tests.builders import ENABLED, NAMESPACE, Webhook, namespace, node
from webhook.model.live import LivePod
from webhook.model.objects import Meta, Object
from webhook.model.pods import resources_of
from webhook.resize.decision import decide


def stored(pod, name="p", owner=None):
    metadata = {"name": name, "namespace": NAMESPACE, "uid": f"uid-{name}", "resourceVersion": "1"}
    if owner:
        kind = {"apiVersion": "apps/v1", "kind": "DaemonSet"}
        metadata["ownerReferences"] = [kind | {"name": owner, "uid": owner, "controller": True}]
    metadata = pod["metadata"] | metadata | {"generation": 1}
    return copy.deepcopy(pod | {"metadata": metadata}) | {"status": {"phase": "Pending"}}


def stamp(seconds=None):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() if seconds is None else seconds))


def kubelet_status(
    pod, ready=True, restarts=0, pending=None, message="", applying=None, ended=None, down=False
):
    """Running with what the spec says, in the fields that a 1.34 kubelet was seen to write.

    With `pending`, it turns the spec down for that reason. With `applying`, it has allocated the spec but not
    applied it: "" while it tries, "Error" once that has failed. `ended` is why the containers last ended,
    just now. With `down` they have not been restarted yet.
    """
    generation = pod["metadata"].get("generation", 1)
    conditions = [
        {"type": "PodScheduled", "status": "True"},
        {"type": "Ready", "status": str(ready and not down)},
    ]
    status = {"phase": "Running", "observedGeneration": generation, "conditions": conditions}
    answer = {"status": "True", "observedGeneration": generation, "message": message}
    if pending:
        conditions.append(answer | {"type": "PodResizePending", "reason": pending})
        return pod["status"] | status
    if applying is not None:
        conditions.append(answer | {"type": "PodResizeInProgress", "reason": applying})
    last = {"terminated": {"reason": ended, "exitCode": 137, "finishedAt": stamp()}} if ended else {}
    states = {"state": {"running": {"startedAt": stamp(None if ended else 0)}}, "lastState": last}

    def reported(container, field):
        held = container.get("resources", {})
        each = {"name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0}
        each |= {"allocatedResources": dict(held.get("requests", {})), "resources": copy.deepcopy(held)}
        if applying is not None:
            [old] = [each for each in pod["status"][field] if each["name"] == container["name"]]
            each["resources"] = old["resources"]
        if field == "initContainerStatuses" and container.get("restartPolicy") != "Always":
            return each | {"ready": True, "state": {"terminated": {"reason": "Completed", "exitCode": 0}}}
        return (
            each
            | {"ready": ready and not down, "restartCount": restarts}
            | ({"state": last} if down else states)
        )

    for field, containers in (
        ("containerStatuses", "containers"),
        ("initContainerStatuses", "initContainers"),
    ):
        status[field] = [reported(each, field) for each in pod["spec"].get(containers, [])]
    return status


def evicted(pod):
    """One step from Running to Failed, with a restart counted and the resources gone."""
    gone = {"ready": False, "restartCount": 1, "state": {"waiting": {"reason": "ContainerCreating"}}}
    statuses = [
        {"name": each["name"], "image": each["image"], "imageID": ""} | gone
        for each in pod["spec"]["containers"]
    ]
    conditions = [{"type": "Ready", "status": "False", "reason": "PodFailed"}]
    status = {"phase": "Failed", "reason": "Evicted", "conditions": conditions, "containerStatuses": statuses}
    return pod | {"status": status}


def unschedulable(pod):
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    return pod | {"status": {"phase": "Pending", "conditions": [condition]}}


def pinned_to(node):
    """The affinity that the DaemonSet controller writes."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}


def running(pod, **report):
    return pod | {"status": kubelet_status(pod, **report)}


def shown(sizes):
    """As in a manifest, by container."""
    return {name: msgspec.to_builtins(resources_of(size)) for name, size in sizes.items()}


class Cluster(Webhook):
    """A labelled namespace and a node `n1` with 4 cores and 16Gi, until `objects` say otherwise."""

    def __init__(self, *objects):
        self.live = {}
        """What the API server holds, by kind and name. A test may change it ahead of the caches."""
        super().__init__(node(), namespace(ENABLED), *objects)
        self.state.definitions.put(Object(Meta("sizingpolicies.nodeshare.io")))

    def put(self, *objects):
        self.live |= {(obj["kind"], obj["metadata"].get("name")): obj for obj in objects}
        super().put(*objects)

    def remove_policy(self, name="sizes"):
        del self.live["SizingPolicy", name]
        self.state.policies.remove(f"{NAMESPACE}/{name}")

    def admitted(self, pod, **identity):
        return stored(self.admit(pod).pod, **identity)

    def place(self, *pods):
        for each in pods:
            self.state.pods.put(msgspec.convert(each, LivePod))

    def decide(self, pod, now=0.0):
        return decide(msgspec.convert(pod, LivePod), self.state, now)
