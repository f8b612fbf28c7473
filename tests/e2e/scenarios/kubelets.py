"""Stands for every node's kubelet, and checks afterwards what a real one would have refused."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.e2e.api import STRATEGIC, url
from tests.e2e.watch import watching
from tests.resizer.pods import kubelet_status
from webhook.resources import parse_quantity


@contextmanager
def kubelets(plane, defers=False):
    """Runs each bound pod, confirms each resize and ends each deleted pod. Gives the watch's events.

    With `defers`, a resize for which the node has no room is Deferred. That takes two more calls.
    """

    def answer(event):
        pod = event["object"]
        meta = pod["metadata"]
        if event["type"] == "DELETED" or "nodeName" not in pod["spec"]:
            return
        if "deletionTimestamp" in meta:
            path = url("pods", meta["name"], meta["namespace"])
            done = plane.request("DELETE", path, {"gracePeriodSeconds": 0})
        elif pod["status"].get("observedGeneration") != meta["generation"]:
            is_deferred = defers and pod["status"]["phase"] == "Running" and _lacks_room(plane, pod)
            status = kubelet_status(pod, pending="Deferred" if is_deferred else None)
            if defers and not is_deferred:
                status["conditions"].append({"type": "PodResizePending", "$patch": "delete"})
            change = {"metadata": {"resourceVersion": meta["resourceVersion"]}, "status": status}
            done = plane.request(
                "PATCH", url("pods/status", meta["name"], meta["namespace"]), change, STRATEGIC
            )
        else:
            return
        if done.status not in (404, 409):  # either means that a newer event follows
            done.expect()

    # The API server ends a watch whose reader falls behind, so the answers come from another thread.
    answers = []
    with (
        ThreadPoolExecutor(1) as worker,
        watching(
            plane, "pods", on_event=lambda event: answers.append(worker.submit(answer, event))
        ) as events,
    ):
        yield events
    for each in answers:
        each.result()


def _lacks_room(plane, pod):
    node = pod["spec"]["nodeName"]
    there = plane.list("pods", fieldSelector=f"spec.nodeName={node}")
    others = [held_by(each) for each in there if each["metadata"]["uid"] != pod["metadata"]["uid"]]
    lacking = sum(others, requests_of(pod)) - amounts(plane.get("nodes", node)["status"]["allocatable"])
    allocated = amounts(pod["status"]["containerStatuses"][0]["allocatedResources"])
    return bool(lacking & (requests_of(pod) - allocated))


def amounts(quantities):
    return Counter({resource: parse_quantity(text) for resource, text in quantities.items()})


def requests_of(pod):
    """By its spec. These tests' pods have one container."""
    [container] = pod["spec"]["containers"]
    return amounts(container["resources"].get("requests", {}))


def held_by(pod):
    """A cut gives room back only once the kubelet has confirmed it."""
    held = requests_of(pod)
    for status in pod["status"].get("containerStatuses", []):
        held |= amounts(status["resources"].get("requests", {}))
    return held


def replay(events, nodes):
    """Goes through a watch on pods with the kubelet's fit rule, and describes each fault.

    A kubelet rejects a pod that does not fit, and defers a raise that does not. A raise can cross with the
    scheduler's binding of another pod, so it is a fault only if it is never taken back.
    """
    allocatable = {each["metadata"]["name"]: amounts(each["status"]["allocatable"]) for each in nodes}
    held, rejected, deferred = {name: {} for name in allocatable}, [], {}
    for event in events:
        pod = event["object"]
        name, node = f"{pod['metadata']['namespace']}/{pod['metadata']['name']}", pod["spec"].get("nodeName")
        if node not in held:
            continue
        before = held[node].pop(name, None)
        deferred.pop(name, None)
        if event["type"] == "DELETED":
            continue
        held[node][name] = held_by(pod)
        lacking = " and ".join(sum(held[node].values(), Counter()) - allocatable[node])
        if lacking and before is None:
            rejected.append(f"{name} is rejected by {node}, for {lacking}")
        elif lacking and held[node][name] - before:
            held[node][name], deferred[name] = before, f"{name} overbooks {node}, for {lacking}"
    return [*rejected, *deferred.values()]
