"""`nodes` and `plan` beside kubectl on a large cluster, and how soon the command starts."""

import json
import mmap
from functools import partial
from statistics import median

import msgspec

from benchmarks import fleet
from benchmarks.population import USUAL_PER_NODE
from benchmarks.table import progress, require
from benchmarks.timed import NODESHARE, timed
from benchmarks.workloads import (
    NAMESPACE,
    SERVICE_MILLICORES,
    USUAL,
    sizes_of,
    units,
)
from tests.e2e import tools

SECONDS = "{:.2f} s"


class _List(msgspec.Struct):
    items: list[msgspec.Raw]


def run(bench):
    cluster, row = bench.cluster, bench.table.row
    output, pods = cluster.folder / "output", cluster.nodes * USUAL_PER_NODE
    bench.table.heading(f"commands: {cluster.nodes:,} nodes, {pods:,} pods")
    _start_up(bench, output)
    bench.add_usual_pods()

    progress("running kubectl")
    kubeconfig = f"--kubeconfig={cluster.kubeconfig}"
    kubectl = [tools.kubernetes("kubectl"), kubeconfig, f"--cache-dir={cluster.folder / 'cache'}"]
    peer = timed(output, *kubectl, "get", "nodes,pods", "-A", "-o", "json")
    with output.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        listed = len(msgspec.json.decode(text, type=_List).items)
    require(listed == cluster.nodes + pods, f"kubectl lists {listed} objects")
    note = f"{peer.mib:,.0f} MiB, {output.stat().st_size / 1e6:,.0f} MB of output"
    row("kubectl get nodes,pods -A -o json", peer.seconds, SECONDS, note=note)

    for name, arguments, check in (
        ("nodes", [], _check_nodes),
        ("plan", ["daemonset/log-agent", "-n", NAMESPACE], _check_plan),
    ):
        for form in ("table", "json"):
            # `plan` exits with 1 where a pod does not fit.
            ours = timed(output, NODESHARE, name, *arguments, kubeconfig, "-o", form, exits=(0, 1))
            if form == "json":
                check(json.loads(output.read_bytes()), cluster.nodes)
            else:
                require(output.read_text().count("\n") > 3, f"{name} printed no table")
            note = f"{ours.seconds:.1f} s, of which {ours.cpu_seconds:.1f} s its own CPU"
            row(f"{name} -o {form} ÷ kubectl", ours.seconds / peer.seconds, "{:.2f}", most=0.5, note=note)
            row(f"{name} -o {form}: peak memory", ours.mib, "{:.0f} MiB", most=300)


def _start_up(bench, output):
    examples = tools.ROOT / "manifests/examples"
    plan = ["plan", "-f", examples / "node-agent.yaml", "--snapshot", examples / "nodes.yaml"]
    for name, arguments, shows, most in (
        ("--help", ["--help"], "Usage", 0.3),
        ("a small offline plan", plan, "node-agent", 0.6),
    ):
        once = partial(timed, output, NODESHARE, *arguments)
        seconds = median(once().seconds for _ in range(bench.options.rounds))
        require(shows in output.read_text(), f"{name} does not show {shows}")
        bench.table.row(name, seconds, SECONDS, most=most)


def _check_nodes(reports, count):
    requested = sum(each[0] for each in USUAL.declared) + (USUAL_PER_NODE - 1) * SERVICE_MILLICORES
    got = {each["name"]: (units(each["cpu_reqs"], "cpu"), each["allocatable_cpu"]) for each in reports}
    expected = {fleet.node_name(number): (requested, fleet.allocatable(number)[0]) for number in range(count)}
    require(got == expected, "the totals of `nodes` are wrong")


def _check_plan(plan, count):
    got = {each["node"]: sizes_of(each["containers"]) for each in plan["workloads"][0]["nodes"]}
    expected = {fleet.node_name(number): USUAL.sized(*fleet.allocatable(number)) for number in range(count)}
    require(got == expected, "the sizes of `plan` are wrong")
