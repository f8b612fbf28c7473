"""Bound pods as the API server holds them, and their status as a kubelet writes it."""

import copy

import msgspec

from tests.builders import ENABLED, NAMESPACE, Webhook, namespace, node
from webhook.model.pods import resources_of
from webhook.resize.decision import decide
from webhook.resize.pod import LivePod


def stored(pod, name="p", owner=None):
    metadata = {"name": name, "namespace": NAMESPACE, "uid": f"uid-{name}", "resourceVersion": "1"}
    if owner:
        metadata["ownerReferences"] = [{"kind": "DaemonSet", "name": owner, "uid": owner, "controller": True}]
    return copy.deepcopy(pod) | {"metadata": pod["metadata"] | metadata, "status": {"phase": "Pending"}}


def kubelet_status(pod, ready=True, restarts=0, pending=None):
    """Running with what the spec says. With `pending`, it turns the spec down for that reason instead."""
    conditions = [{"type": "Ready", "status": str(ready)}]
    if pending:
        conditions.append({"type": "PodResizePending", "status": "True", "reason": pending})
        return pod["status"] | {"conditions": conditions}

    def statuses(containers):
        return [
            {
                "name": each["name"],
                "image": each["image"],
                "imageID": "",
                "ready": ready,
                "restartCount": restarts,
                "state": {"running": {}},
                "resources": copy.deepcopy(each["resources"]),
            }
            for each in containers
        ]

    return {
        "phase": "Running",
        "conditions": conditions,
        "containerStatuses": statuses(pod["spec"]["containers"]),
        "initContainerStatuses": statuses(pod["spec"].get("initContainers", [])),
    }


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

    def put(self, *objects):
        self.live |= {(obj["kind"], obj["metadata"].get("name")): obj for obj in objects}
        super().put(*objects)

    def admitted(self, pod, **identity):
        return stored(self.admit(pod).pod, **identity)

    def decide(self, pod, room=None):
        return decide(msgspec.convert(pod, LivePod), self.state, room)
