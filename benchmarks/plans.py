"""`plan` for 120 DaemonSets on 5,000 nodes, from a snapshot."""

import json
import mmap
import tempfile
from pathlib import Path

import msgspec

from benchmarks import fleet
from benchmarks.table import progress, require
from benchmarks.timed import NODESHARE, timed
from tests.reports.objects import ENABLED, container, obj, pod, policy, workload

DAEMON_SETS = 120
RUNNING = 10  # of them have pods already: Kubernetes supports 150,000 pods in all
CONTAINERS = [container("agent", {"cpu": "5m", "memory": "8Mi"}, {"memory": "64Mi"})]
SETTINGS = {"request-cpu": "2m + 0.1%", "request-memory": "8Mi + 0.1%", "limit-memory": "4x request"}


class _Workload(msgspec.Struct):
    nodes: list[msgspec.Raw]


class _Plan(msgspec.Struct):
    workloads: list[_Workload]


def write_snapshot(path, nodes):
    """Each DaemonSet has a policy of its own, so no two share a status line."""
    names = [f"agent-{number:03}" for number in range(DAEMON_SETS)]
    objects = [obj("Namespace", "default", labels=ENABLED)]
    for name in names:
        objects += [workload(name, containers=CONTAINERS), policy(name, name, SETTINGS)]
    with path.open("w") as file:
        file.writelines(json.dumps(each) + "\n" for each in objects)
        for number in range(nodes):
            node = fleet.node(number)
            node["status"]["allocatable"]["pods"] = "250"
            file.write(json.dumps(node) + "\n")
            for name in names[:RUNNING]:
                fields = {"owner": f"DaemonSet/{name}", "labels": {"app": name}, "containers": CONTAINERS}
                file.write(json.dumps(pod(f"{name}-{number:05}", fleet.node_name(number), **fields)) + "\n")


def run(bench):
    nodes = bench.scaled(5000)
    bench.table.heading(f"plans: {DAEMON_SETS} DaemonSets, {nodes:,} nodes, {nodes * RUNNING:,} pods")
    with tempfile.TemporaryDirectory() as folder:
        snapshot, output = Path(folder, "snapshot.json"), Path(folder, "output")
        write_snapshot(snapshot, nodes)
        for form in ("table", "json"):
            progress(f"plan -o {form}")
            usage = timed(output, NODESHARE, "plan", "daemonsets", "--snapshot", snapshot, "-o", form)
            note = f"{usage.seconds:.0f} s, {output.stat().st_size / 1e6:,.1f} MB of output"
            bench.table.row(f"plan -o {form}: peak memory", usage.mib, "{:.0f} MiB", most=300, note=note)
        with output.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            planned = [len(each.nodes) for each in msgspec.json.decode(text, type=_Plan).workloads]
        require(planned == [nodes] * DAEMON_SETS, "the plan lacks some nodes")
