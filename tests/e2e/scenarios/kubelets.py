"""Stands for every node's kubelet, and checks afterwards what a real one would have refused."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.e2e.api import STRATEGIC, url
from tests.e2e.watch import watching
from tests.resizer.pods import kubelet_status
from webhook.resources import parse_quantity


@contextmanager
def kubelets(plane):
    """Runs each bound pod, confirms each resize and ends each deleted pod. Gives the watch's events."""

    def answer(event):
        pod = event["object"]
        meta = pod["metadata"]
        if event["type"] == "DELETED" or "nodeName" not in pod["spec"]:
            return
        if "deletionTimestamp" in meta:
            path = url("pods", meta["name"], meta["namespace"])
            done = plane.request("DELETE", path, {"gracePeriodSeconds": 0})
        elif pod["status"].get("observedGeneration") != meta["generation"]:
            status = kubelet_status(pod) | {"observedGeneration": meta["generation"]}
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
    """Goes through a watch on pods, and describes each moment at which a node held more than its allocatable.

    That is the kubelet's fit rule: it rejects a pod that arrives then, and defers a resize.
    """
    allocatable = {each["metadata"]["name"]: amounts(each["status"]["allocatable"]) for each in nodes}
    held, faults = {name: {} for name in allocatable}, []
    for event in events:
        pod = event["object"]
        name, node = f"{pod['metadata']['namespace']}/{pod['metadata']['name']}", pod["spec"].get("nodeName")
        if node not in held:
            continue
        before = held[node].pop(name, None)
        if event["type"] != "DELETED":
            held[node][name] = held_by(pod)
            lacking = sum(held[node].values(), Counter()) - allocatable[node]
            if lacking and held[node][name] != before:
                verdict = "is rejected by" if before is None else "overbooks"
                faults.append(f"{name} {verdict} {node}, for {' and '.join(lacking)}")
    return faults
