"""Running pods by the ten thousand."""

import base64
import json
import urllib.request
import uuid

from benchmarks import fleet
from benchmarks.cluster import in_parallel
from benchmarks.table import require
from tests.e2e.processes import eventually
from tests.resizer.pods import kubelet_status

_BATCH = 50  # etcd takes 1.5 MB at a time
_LOCAL = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def pod_of(workload, number, node):
    """As the workload's controller makes it, once it is bound."""
    meta, template = workload["metadata"], workload["spec"]["template"]
    owner = {"apiVersion": "apps/v1", "kind": workload["kind"], "name": meta["name"], "controller": True}
    metadata = template["metadata"] | {
        "name": f"{meta['name']}-{number:06}",
        "namespace": meta["namespace"],
        "ownerReferences": [owner | {"uid": meta.get("uid", meta["name"])}],
    }
    spec = template["spec"] | {"nodeName": fleet.node_name(node)}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def running(pod):
    """The status, with what a kubelet adds to the fields that we read."""
    status = kubelet_status(pod)
    kinds = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    conditions = [{"type": kind, "status": "True", "lastTransitionTime": fleet.BOOTED} for kind in kinds]
    for each in status["containerStatuses"]:
        each["containerID"] = f"containerd://{fleet.digest(each['name'])}"
        each["imageID"] = f"registry.example/app@sha256:{fleet.digest(each['image'])}"
        each["state"] = {"running": {"startedAt": fleet.BOOTED}}
    return status | {"conditions": conditions, "startTime": fleet.BOOTED, "podIP": "10.128.0.1"}


def run_pods(cluster, workload, nodes, first=None):
    """One running pod of the workload on each of these nodes, which are numbers. `first` is on the first.

    That one goes through the API server. The rest are copies of what it stored, put into etcd with their
    own name, UID and node: two calls a pod would take minutes.
    """
    namespace = workload["metadata"]["namespace"]
    first = cluster.create(first or pod_of(workload, nodes[0], nodes[0]))
    name, uid = first["metadata"]["name"], first["metadata"]["uid"]
    cluster.patch("pods/status", name, {"status": running(first)}, namespace)
    [(_, stored)] = stored_pods(cluster, namespace, name, 1)

    def put(number):
        # Each text keeps its length, so the protobuf around it stays valid.
        new_name = f"{name[:-6]}{nodes[number]:06}"
        changes = {
            name: new_name,
            uid: str(uuid.uuid4()),
            first["spec"]["nodeName"]: fleet.node_name(nodes[number]),
        }
        value = stored
        for old, new in changes.items():
            value = value.replace(old.encode(), new.encode())
        return put_request(_key(namespace, new_name), value)

    def put_batch(start):
        batch = range(start, min(start + _BATCH, len(nodes)))
        transact(cluster, [*map(put, batch)])

    in_parallel(put_batch, range(1, len(nodes), _BATCH))
    # Version 0 is read from the API server's cache, which must have caught up before anything is timed.
    cluster.patch("pods", name, {"metadata": {"labels": {"first": "true"}}}, namespace)
    eventually(
        lambda: "first" in cluster.get("pods", name, namespace, resourceVersion=0)["metadata"]["labels"], 300
    )


def stored_pods(cluster, namespace, name, count):
    """The etcd keys and values of so many pods, from this name on."""
    keys = {"key": _key(namespace, name), "range_end": _key(namespace, "~"), "limit": count}
    return [(each["key"], base64.b64decode(each["value"])) for each in _etcd(cluster, "range", keys)["kvs"]]


def put_request(key, value):
    return {"requestPut": {"key": key, "value": base64.b64encode(value).decode()}}


def delete_request(key):
    return {"requestDeleteRange": {"key": key}}


def transact(cluster, requests):
    require(_etcd(cluster, "txn", {"success": requests})["succeeded"], "etcd refused pods")


def _key(namespace, name):
    return base64.b64encode(f"/registry/pods/{namespace}/{name}".encode()).decode()


def _etcd(cluster, call, body):
    address = f"http://127.0.0.1:{cluster.etcd_port}/v3/kv/{call}"
    with _LOCAL.open(address, json.dumps(body).encode(), timeout=120) as answer:
        return json.load(answer)
