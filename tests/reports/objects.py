"""Builds objects as `kubectl get` prints them, and runs the command."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

from webhook.cluster.files import Files

ENABLED = {"nodeshare.io/enabled": "true"}


def obj(kind, name, namespace=None, api="v1", labels=None, annotations=None, **fields):
    metadata = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    metadata = {key: value for key, value in metadata.items() if value}
    return {"apiVersion": api, "kind": kind, "metadata": metadata, **fields}


def node(name, cpu="4", memory="8Gi", more=None, labels=None, conditions=None, **spec):
    amounts = {"cpu": cpu, "memory": memory, "pods": "110", **(more or {})}
    conditions = [{"type": key, "status": value} for key, value in (conditions or {"Ready": "True"}).items()]
    status = {"capacity": amounts, "allocatable": amounts, "conditions": conditions}
    return obj("Node", name, labels=labels, spec=spec, status=status)


def container(name="app", requests=None, limits=None, **fields):
    resources = {side: held for side, held in (("requests", requests), ("limits", limits)) if held}
    return {"name": name, "image": "image", "resources": resources, **fields}


def pod(name, on, requests=None, limits=None, *, namespace="default", owner=None, status=None, **spec):
    """`owner` is `Kind/name`. `labels` and `annotations` go to the metadata, other keywords to the spec."""
    metadata = {key: spec.pop(key, None) for key in ("labels", "annotations")}
    spec = {"containers": [container("app", requests, limits)], **({"nodeName": on} if on else {}), **spec}
    built = obj("Pod", name, namespace, **metadata, spec=spec, status={"phase": "Running", **(status or {})})
    return owned(built, owner) if owner else built


def owned(built, owner):
    kind, _, name = owner.partition("/")
    reference = {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": owner, "controller": True}
    return {**built, "metadata": {**built["metadata"], "ownerReferences": [reference]}}


def workload(name="agent", settings=None, *, kind="DaemonSet", namespace="default", labels=ENABLED, **spec):
    """`replicas` goes to the workload's spec, other keywords to the template's."""
    own = {"replicas": spec.pop("replicas")} if "replicas" in spec else {}
    annotations = {
        key if "/" in key else f"nodeshare.io/{key}": text for key, text in (settings or {}).items()
    }
    spec.setdefault("containers", [container("app", {"cpu": "100m", "memory": "100Mi"})])
    template = {"metadata": {"labels": {"app": name, **labels}, "annotations": annotations}, "spec": spec}
    own |= {"selector": {"matchLabels": {"app": name}}, "template": template}
    return obj(kind, name, namespace, "apps/v1", spec=own)


def policy(name, app, settings, namespace="default", **spec):
    spec = {"selector": {"matchLabels": {"app": app}}, "settings": settings, **spec}
    return obj("SizingPolicy", name, namespace, "nodeshare.io/v1alpha1", spec=spec)


def pod_metrics(name, cpu="0", memory="0", namespace="default"):
    containers = [{"name": "app", "usage": {"cpu": cpu, "memory": memory}}]
    return obj("PodMetrics", name, namespace, "metrics.k8s.io/v1beta1", containers=containers)


def zone(name, costs=None, **resources):
    """Each resource is (capacity, allocatable, available)."""
    return {
        "name": name,
        "type": "Node",
        "costs": [
            {"name": to, "value": cost} for to, cost in ({name: 10} if costs is None else costs).items()
        ],
        "resources": [
            {"name": resource, **dict(zip(("capacity", "allocatable", "available"), amounts, strict=True))}
            for resource, amounts in resources.items()
        ],
    }


def numa(name, *zones, **fields):
    return obj("NodeResourceTopology", name, api="topology.node.k8s.io/v1alpha2", zones=zones, **fields)


def save(path, *objects):
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}, indent=1))
    return path


def files(folder, *objects):
    """A source that holds these objects."""
    return Files([save(folder / f"objects-{len(list(folder.iterdir()))}.json", *objects)])


def nodeshare(*arguments, input=None, env=None):
    """The finished process. It sees no kubeconfig but the one that it is given."""
    return subprocess.run(
        [sys.executable, "-m", "webhook", *map(str, arguments)],
        input=input,
        env=environment(env),
        capture_output=True,
        encoding="utf-8",
        check=False,
    )


def on_a_terminal(*arguments, env=None):
    """All that the command writes, to stdout and stderr."""
    ours, theirs = pty.openpty()
    command, output = [sys.executable, "-m", "webhook", *map(str, arguments)], b""
    with subprocess.Popen(
        command, stdout=theirs, stderr=theirs, env=environment({"TERM": "xterm", **(env or {})})
    ):
        os.close(theirs)
        with suppress(OSError):  # how Linux reports the end
            while chunk := os.read(ours, 65536):
                output += chunk
    os.close(ours)
    return output.decode()


def environment(more=None):
    unset = ("COLUMNS", "NO_COLOR", "KUBERNETES_SERVICE_HOST")
    inherited = {key: value for key, value in os.environ.items() if key not in unset}
    return inherited | {"KUBECONFIG": os.devnull + "-none", "PYTHONIOENCODING": "utf-8"} | (more or {})
