"""Runs the commands of docs/tutorial.md in a shell, on a real control plane and a real Prometheus."""

import os
import re
import sys
from contextlib import ExitStack
from doctest import ELLIPSIS, OutputChecker
from pathlib import Path

import pytest

from tests.e2e import prometheus, tools
from tests.e2e.processes import eventually
from tests.e2e.render import NAMESPACE
from tests.e2e.replica import Replica, is_called, route
from tests.e2e.scenarios.kubelets import kubelets
from webhook.app.simulation import Agent, Machine

PAGE = (tools.ROOT / "docs/tutorial.md").read_text()
PATIENCE = 120
POOLS = {
    "general": (Machine(2, 8, 110), Machine(4, 16, 110), Machine(8, 32, 110), Machine(16, 32, 110)),
    "batch": (Machine(64, 256, 110), Machine(64, 256, 110)),
}
NODES = {f"{pool}-{number}": each for pool in POOLS for number, each in enumerate(POOLS[pool], 1)}
AGENT = Agent(
    "logging",
    "log-agent",
    lambda node: 20 + 8 * node.cores,
    lambda node: 80 + 10 * node.cores,
    {"cpu": "200m", "memory": "400Mi"},
    {"memory": "800Mi"},
    noise=0.03,
)


def steps():
    """Each command from step 1 on, with the output that the page shows for it, or None."""
    for language, block in re.findall(r"```(sh|console)\n(.*?)```", PAGE.partition("\n## 1. ")[2], re.S):
        if language == "sh":
            yield block, None
        else:
            yield from re.findall(r"^\$ (.*\n)((?:(?!\$ ).*\n)*)", block, re.M)


@pytest.fixture
def agents(plane, controllers):
    """The DaemonSet of the tutorial, running on each node."""
    for name, machine in NODES.items():
        labels = {"pool": name.partition("-")[0], "node.kubernetes.io/instance-type": f"c{machine.cores}"}
        plane.add_node(name, machine.node(name)["status"]["allocatable"], labels=labels)
    plane.kubectl("create", "namespace", "logging")
    daemon_set = AGENT.daemon_set()
    # The reader waits two minutes for each wave.
    daemon_set["spec"]["template"]["metadata"]["annotations"] = {"nodeshare.io/resize-pause": "1s"}
    with kubelets(plane):
        plane.create(daemon_set)
        plane.kubectl("rollout", "status", "daemonset/log-agent", "-n", "logging", f"--timeout={PATIENCE}s")
        yield


@pytest.fixture
def shell(plane, agents, tmp_path):
    """Runs a command as the reader would, in a folder that has the manifests."""
    (tmp_path / "manifests").symlink_to(tools.ROOT / "manifests")
    programs = [Path(sys.executable).parent, tools.kubernetes("kubectl").parent, os.environ["PATH"]]
    runs = [prometheus.Run.of(AGENT.owner, each, start=8 * prometheus.DAY) for each in AGENT.usage(NODES)]
    with prometheus.serving(tmp_path, runs) as url:
        env = {
            "PATH": os.pathsep.join(map(str, programs)),
            "HOME": str(tmp_path),
            "KUBECONFIG": str(plane.kubeconfig),
            "PROMETHEUS": url,
            "COLUMNS": "80",
        }
        functions = "".join(re.findall(r"^\w+\(\) \{\n.*?^\}\n", PAGE, re.S | re.M))
        yield lambda command, check: tools.run(
            "sh", "-ec", functions + command, check=check, cwd=tmp_path, env=env, timeout=PATIENCE
        )


def follow(shell, command, shown):
    if shown is None:
        shell(command, check=True)
        return

    def prints_what_is_shown():
        # `audit` exits with 1 when it lists a pod.
        printed = shell(command, check=not command.startswith("nodeshare audit")).stdout
        assert OutputChecker().check_output(shown, printed, ELLIPSIS), printed
        return True

    # A command with output only reads, so the reader can repeat it until the resizer is done.
    eventually(prints_what_is_shown, PATIENCE, interval=1, what=command)


def sizes(plane):
    return {
        x["spec"]["nodeName"]: x["spec"]["containers"][0]["resources"] for x in plane.list("pods", "logging")
    }


def test_the_tutorial(plane, shell):
    declared, seen = sizes(plane), []
    with ExitStack() as installed:
        for command, shown in steps():
            if "kubectl delete -k manifests" in command:
                installed.close()
            follow(shell, command, shown)
            if "kubectl apply -k manifests" in command:
                # No kubelet runs the image, so a process stands for the Deployment's pods.
                plane.patch("deployments", "nodeshare", {"spec": {"minReadySeconds": 0}}, NAMESPACE)
                replica = installed.enter_context(Replica(plane))
                route(plane, replica.port)
                replica.wait_ready().wait_until(lambda: is_called(plane), "the API server calls the webhook")
            if "kubectl wait" in command:
                seen.append({node for node, size in sizes(plane).items() if size != declared[node]})

    one_pool = {"batch-1", "batch-2"}
    assert seen == [one_pool, set(NODES), one_pool]
    assert sizes(plane) == declared
    assert plane.list("mutatingwebhookconfigurations") == plane.list("customresourcedefinitions") == []
