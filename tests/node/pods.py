"""Pods for the guest, and what its kernel really enforces on them."""

from contextlib import contextmanager

from tests import builders
from tests.node.disks import AGENT_IMAGE
from tests.node.guest import NODE

MI = 2**20


def container(name, requests="", limits="", script="exec sleep inf", **fields):
    """It sees the guest's /run/gates, where a test puts the files that a script waits for."""
    return builders.container(
        name,
        requests,
        limits,
        image=AGENT_IMAGE,
        command=["sh", "-c", script],
        volumeMounts=[{"name": "gates", "mountPath": "/gates"}, {"name": "scratch", "mountPath": "/scratch"}],
        **fields,
    )


def pod(settings, *containers, node=NODE, labels=builders.ENABLED, **spec):
    """The kubelet evicts it once /scratch holds more than 1Mi."""
    volumes = [
        {"name": "gates", "hostPath": {"path": "/run/gates"}},
        {"name": "scratch", "emptyDir": {"sizeLimit": "1Mi"}},
    ]
    quick = {"hostNetwork": True, "automountServiceAccountToken": False, "terminationGracePeriodSeconds": 1}
    return builders.pod(settings, *containers, node=node, labels=labels, volumes=volumes, **quick, **spec)


@contextmanager
def gate(guest, name):
    """Gives a script that waits for the end of the `with`."""
    try:
        yield f"until [ -e /gates/{name} ]; do sleep 1; done"
    finally:
        guest.run(f"touch /run/gates/{name}")


def status_of(pod, name="app"):
    """A container's status; empty until the kubelet reports it."""
    status = pod["status"]
    reported = status.get("containerStatuses", []) + status.get("initContainerStatuses", [])
    return next((each for each in reported if each["name"] == name), {})


def condition(pod, kind):
    return next((each for each in pod["status"].get("conditions", []) if each["type"] == kind), {})


def is_ready(pod):
    return condition(pod, "Ready").get("status") == "True"


def container_cgroup(pod, name):
    """A pattern for the guest's shell. The folder above is the pod's cgroup."""
    return f"/sys/fs/cgroup/kubepods.slice/*/*.slice/cri-containerd-{_id_of(pod, name)}.scope"


def enforced(guest, pod, name="app"):
    """The limits of the pod's cgroup and of one running container's, each as `"cpu=200m memory=64Mi"`."""
    script = f"cd {container_cgroup(pod, name)}; cat ../cpu.max ../memory.max cpu.max memory.max"
    lines = guest.run(script).splitlines()
    return {"pod": _limits(*lines[:2]), "container": _limits(*lines[2:])}


def execute(guest, pod, script, name="app"):
    """Starts a script in a running container, and does not wait for its end."""
    task = f"ctr --namespace=k8s.io tasks exec --detach --exec-id=test$$ {_id_of(pod, name)}"
    guest.run(f"{task} sh -c '{script}' </dev/null >/dev/null")


def _id_of(pod, name):
    status = status_of(pod, name)
    assert "running" in status.get("state", {}), f"{name} does not run: {status}"
    return status["containerID"].removeprefix("containerd://")


def _limits(cpu_max, memory_max):
    quota, period = cpu_max.split()
    cpu = [] if quota == "max" else [f"cpu={1000 * int(quota) // int(period)}m"]
    memory = [] if memory_max == "max" else [f"memory={int(memory_max) / MI:g}Mi"]
    return " ".join(cpu + memory)
