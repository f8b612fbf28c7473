"""A cluster's state, built from pods and quotas as the API server stores them."""

import msgspec

from tests.builders import NAMESPACE, amounts, container, node, policy, resources
from webhook.model.live import LivePod
from webhook.model.objects import NodeObject, ResourceQuota
from webhook.model.state import ClusterState
from webhook.resources import format_quantity

UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


def pinned(name="n1"):
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return {"affinity": {"nodeAffinity": required}}


def live(name, requests="", limits="", *, on="n1", declared=None, owner="", second=0, status=None, **spec):
    """`declared` gives the pod a record. `terminating=True` and `kind` go to its metadata."""
    metadata = {"name": name, "namespace": NAMESPACE, "creationTimestamp": f"2027-01-01T00:00:{second:02}Z"}
    if spec.pop("terminating", False):
        metadata["deletionTimestamp"] = "2027-01-01T01:00:00Z"
    if owner:
        reference = {"kind": spec.pop("kind", "DaemonSet"), "name": owner, "uid": owner, "controller": True}
        metadata["ownerReferences"] = [reference]
    if declared is not None:
        entry = {"declared": resources(declared), "written": resources(requests, limits)}
        record = msgspec.json.encode({"version": 1, "containers": {"app": entry}}).decode()
        metadata["annotations"] = {"nodeshare.io/declared": record}
    spec = {"containers": [container("app", requests, limits)], "nodeName": on, **spec}
    return msgspec.convert({"metadata": metadata, "spec": spec, "status": status or {}}, LivePod)


def quota(hard, used="", name="quota", namespace=NAMESPACE, **spec):
    fields = {
        "spec": {"hard": amounts(hard), **spec},
        "status": {"hard": amounts(hard), "used": amounts(used)},
    }
    return msgspec.convert({"metadata": {"name": name, "namespace": namespace}, **fields}, ResourceQuota)


def large_policy(number, namespace=NAMESPACE):
    """About as large as a valid one can be. It gives a tenth of the node to the pods of `app-NUMBER`."""
    overrides = [
        {
            "nodeSelector": {"matchLabels": {"pool": f"p{pool}"}},
            "containers": {f"container-{pool}-{n}": {"request-cpu": f"{number + n + 1}m"} for n in range(30)},
        }
        for pool in range(64)
    ]
    selector = {"matchLabels": {"app": f"app-{number}"}}
    return policy({"request-cpu": "10%"}, f"p{number:03}", namespace, selector, overrides=overrides)


def cluster(*objects, allocatable="cpu=10", labels=None):
    state = ClusterState()
    state.nodes.put(msgspec.convert(node(allocatable, labels=labels), NodeObject))
    for each in objects:
        (state.quotas if isinstance(each, ResourceQuota) else state.pods).put(each)
    return state


def text(properties):
    """As `"cpu=1 limits.memory=1Gi"`."""
    return " ".join(
        sorted(
            f"{'limits.' * (prop == 'limits')}{resource}={format_quantity(nanos, resource)}"
            for (prop, resource), nanos in properties.nanos.items()
        )
    )
