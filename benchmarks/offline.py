"""Every command that reads a snapshot, at three sizes, beside the last release. It needs the git history."""

import compileall
import io
import json
import subprocess
import sys
import tarfile
import tempfile
from functools import cache
from itertools import product
from pathlib import Path

from benchmarks import fleet
from benchmarks.pods import pod_of, running
from benchmarks.snapshots import GPUS, topology
from benchmarks.table import progress, require
from benchmarks.timed import NODESHARE, timed
from benchmarks.workloads import NAMESPACE, SERVICES, Agent, agent_workload, service_workload
from tests import builders
from tests.reports.objects import ENABLED, obj

RELEASE, RELEASE_COMMIT = "0.1.0", "2513772"
NEW_COMMANDS = ("explain", "tiers")
USUAL_NODES, DAEMON_SETS = 300, 9
_NODE, _POD = fleet.node_name(0), "agent-1-000000"


def write_cluster(folder, nodes):
    """Ten pods a node. The webhook sized those of the DaemonSets, but for the first, which `audit` finds."""
    agents = [
        agent_workload(agent=Agent(millionths=(8000 + 500 * n, 10_000, 20_000, 24_000)), name=f"agent-{n}")
        for n in range(DAEMON_SETS)
    ]
    namespaces = [obj("Namespace", NAMESPACE, labels=ENABLED), obj("Namespace", SERVICES)]
    unsized, webhook = [agents[0], service_workload("service")], builders.Webhook(*namespaces)

    @cache
    def pods_on(shape):
        webhook.put(fleet.node(shape))
        sized = [webhook.once(pod_of(each, shape, shape), namespace=NAMESPACE).pod for each in agents[1:]]
        pods = sized + [pod_of(each, shape, shape) for each in unsized]
        return [pod | {"status": running(pod)} for pod in pods]

    with (folder / "snapshot.json").open("w") as file:
        file.writelines(json.dumps(each) + "\n" for each in namespaces + agents)
        for number in range(nodes):
            node = fleet.node(number)
            for amounts in ("capacity", "allocatable"):
                node["status"][amounts] |= GPUS
            file.writelines(json.dumps(each) + "\n" for each in (node, topology(fleet.node_name(number))))
        for index, number in product(range(DAEMON_SETS + 1), range(nodes)):  # by workload, as kubectl lists
            pod = pods_on(number % fleet.SHAPES)[index]
            metadata = pod["metadata"] | {"name": f"{pod['metadata']['name'][:-6]}{number:06}"}
            spec = pod["spec"] | {"nodeName": fleet.node_name(number)}
            file.write(json.dumps(pod | {"metadata": metadata, "spec": spec}) + "\n")
    (folder / "agents.json").write_text("\n".join(map(json.dumps, agents)))


def commands(folder):
    """Each with its name, and a text that its output must hold."""
    manifests = ["-f", folder / "agents.json"]
    return [
        ("nodes", ["nodes"], "node-000000"),
        ("gpus", ["gpus"], "node-000000"),
        ("topology", ["topology", _NODE], "node-1"),
        ("rank", ["rank", _NODE], _POD),
        ("audit", ["audit"], "agent-0"),
        ("plan, one DaemonSet", ["plan", "daemonset/agent-1", "-n", NAMESPACE], "agent-1"),
        (f"plan, {DAEMON_SETS} DaemonSets", ["plan", *manifests], "agent-8"),
        ("explain", ["explain", _POD, "-n", NAMESPACE], "reloader"),
        (
            "tiers",
            ["tiers", *manifests, "--by", "cloud.example/instance-cpu", "--max=10"],
            "nodeshare.io/tier",
        ),
    ]


def run(bench):
    with tempfile.TemporaryDirectory() as path:
        folder = Path(path)
        release = _unpack_release(folder / "release")

        def measure(name, arguments, shows):
            def once(*program):
                # `audit` exits with 1 for its findings.
                usage = timed(folder / "output", *program, *arguments, exits=(int(name == "audit"),))
                require(shows in (folder / "output").read_text(), f"{name} does not show {shows}")
                return usage

            ours = once(NODESHARE)
            note = f"{ours.mib:.0f} MiB"
            if name not in NEW_COMMANDS:
                peer = once(*release)
                note += f"; {RELEASE}: {peer.cpu_seconds:.2f} s, {peer.mib:.0f} MiB"
            bench.table.row(name, ours.cpu_seconds, "{:.2f} s", note=note)

        bench.table.heading("offline: CPU time and peak memory, with no input")
        measure("--help", ["--help"], "Usage")
        measure("demo", ["demo"], "cpu")
        for nodes in (fleet.TYPES, bench.scaled(USUAL_NODES), bench.scaled(10 * USUAL_NODES)):
            progress(f"writing a snapshot of {nodes:,} nodes")
            write_cluster(folder, nodes)
            snapshot = folder / "snapshot.json"
            size = f"{nodes:,} nodes, {10 * nodes:,} pods, {snapshot.stat().st_size / 1e6:,.0f} MB"
            bench.table.heading(f"offline: {size}")
            for name, arguments, shows in commands(folder):
                measure(name, [*arguments, "--snapshot", snapshot], shows)


def _unpack_release(folder):
    """Returns its command. The compiled build is a copy inside the repository, so git names the root."""
    root = subprocess.check_output(["git", "rev-parse", "--show-toplevel"], text=True).strip()
    archive = subprocess.check_output(["git", "archive", RELEASE_COMMIT, "webhook"], cwd=root)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    for package in (folder, Path(root, "webhook")):  # as pip does
        compileall.compile_dir(package, quiet=1)
    return ["env", f"PYTHONPATH={folder}", sys.executable, "-P", "-m", "webhook"]
