"""`recommend` on simulated fleets in a real Prometheus: how good its sizes are, and how long it takes."""

import json
import re
from dataclasses import replace
from pathlib import Path
from statistics import quantiles
from tempfile import TemporaryDirectory
from urllib.parse import quote

from benchmarks.table import progress, require
from benchmarks.timed import NODESHARE, timed
from tests.e2e.prometheus import Run, gateway, get, load, running, serving
from tests.recommend.fleets import AGENTS, FRESH, NAMESPACE, score, sized_by
from tests.reports.objects import save
from webhook.app.simulation import HISTORY, MACHINES, cluster_objects, named_nodes
from webhook.resources import ONE, parse_quantity

DAEMON_SETS = 20
SCRAPE_SECONDS = 60
SCALING = ("per-core", "per-pod-slot", "two-terms", "noisy")
PERCENT = "{:.1%}"


def run(bench):
    for part in (_quality, _speed):
        with TemporaryDirectory() as folder:
            part(bench, Path(folder))


def _recommend(folder, url, objects):
    snapshot, output = save(folder / "snapshot.json", *objects), folder / "output"
    usage = timed(
        output, NODESHARE, "recommend", "-A", "--snapshot", snapshot, "--prometheus", url, "-o", "json"
    )
    return json.loads(output.read_bytes()), usage


def _quality(bench, folder):
    nodes, fresh, row = named_nodes(MACHINES), named_nodes(FRESH, "fresh"), bench.table.row
    runs = [Run.of(x.owner, usage, start=86400) for x in AGENTS.values() for usage in x.usage(nodes)]
    progress("loading Prometheus")
    with serving(folder, runs) as url:
        report, _ = _recommend(folder, url, cluster_objects(nodes, AGENTS.values()))
    bench.table.heading(
        f"recommend: simulated laws, fitted on {len(nodes)} nodes, judged on {len(fresh)} more"
    )
    scores = {}
    for each in report["daemon_sets"]:
        agent = AGENTS[each["name"]]
        used = _used(each)
        contenders = {
            "ours": sized_by(each["policy"], agent, fresh),
            "KRR": _one_size(used, fresh),
            "by type": _size_by_type(agent, used, nodes, fresh),
        }
        for name, sizes in contenders.items():
            scores[name, agent.name] = [
                score(agent, fresh, sizes, resource) for resource in ("cpu", "memory")
            ]
    require(len(scores) == 3 * len(AGENTS), "a DaemonSet got no recommendation")

    def compared(title, figure, form=PERCENT, **target):
        peers = ", ".join(f"{name} {form.format(figure(name))}" for name in ("KRR", "by type"))
        row(title, figure("ours"), form, note=peers, **target)

    for law in AGENTS:  # the worse of CPU and memory
        compared(
            f"{law}: requests off the law's by",
            lambda name, law=law: max(abs(each.requests - 1) for each in scores[name, law]),
            most=0.15,
        )
        compared(
            f"{law}: fresh nodes covered",
            lambda name, law=law: min(each.covered for each in scores[name, law]),
            least=0.8,
        )
    compared(
        "pods over their memory limit, worst law",
        lambda name: max(scores[name, law][1].over_limit for law in AGENTS),
        "{:.2%}",
        most=0.005,
    )
    _savings(report, nodes, row)


def _used(daemon_set):
    """By resource and node, in millicores and Mi: the peers get the same figures from Prometheus."""
    return {
        x["resource"]: {node["node"]: node["used"] for node in x["nodes"]} for x in daemon_set["formulas"]
    }


def _savings(report, nodes, row):
    """On the fleet that was seen, where one size has to serve only 2 to 96 cores."""
    ours = one_size = 0
    for each in report["daemon_sets"]:
        if each["name"] in SCALING:
            used = _used(each)
            ours += each["totals"]["memory"]["reserved"] * 2**20
            one_size += sum(size["memory"][0] for size in _one_size(used, nodes).values())
    row("memory reserved ÷ KRR's, agents that scale", ours / one_size, "{:.2f}", most=0.5)


def _one_size(used, nodes):
    """KRR's rule: the highest 95th percentile of CPU, and the highest peak plus 15%, also as the limit."""
    memory = max(used["memory"].values()) * 1.15 * 2**20
    size = {"cpu": (max(used["cpu"].values()) / 1000, 0), "memory": (memory, memory)}
    return dict.fromkeys(nodes, size)


def _size_by_type(agent, used, seen, fresh):
    """Each type's 90th percentile, and its peak plus 25% as the limit. A new type stays as declared."""
    types = {}
    for machine in MACHINES:
        cpu, memory = ([used[r][node] for node in seen if seen[node] == machine] for r in ("cpu", "memory"))
        types[machine] = {
            "cpu": (quantiles(cpu, n=10, method="inclusive")[-1] / 1000, 0),
            "memory": (quantiles(memory, n=10, method="inclusive")[-1] * 2**20, max(memory) * 1.25 * 2**20),
        }
    declared = {
        resource: [parse_quantity(each.get(resource, "0")) / ONE for each in (agent.requests, agent.limits)]
        for resource in used
    }
    return {node: types.get(machine, declared) for node, machine in fresh.items()}


def _speed(bench, folder):
    """Loading the series of 20 DaemonSets would take a quarter of an hour, so a gateway has them all read
    one DaemonSet's. Prometheus keeps no results, and does the whole work each time.
    """
    count, total = bench.scaled(1000), sum(MACHINES.values())
    machines = list(named_nodes(MACHINES).values())
    nodes = {f"node-{number}": machines[number * total // count] for number in range(count)}
    agent = AGENTS["per-core"]
    agents = [replace(agent, namespace=f"team-{number}") for number in range(DAEMON_SETS)]
    bench.table.heading(
        f"recommend: {count:,} nodes, {DAEMON_SETS} DaemonSets, 8 days of a scrape every {SCRAPE_SECONDS} s"
    )
    progress("loading Prometheus")
    load(folder, (Run.of(agent.owner, each, start=HISTORY) for each in agent.usage(nodes)), SCRAPE_SECONDS)
    team = re.compile(quote('"team-') + r"\d+")
    with (
        running(folder) as url,
        gateway(lambda path, _: get(url + team.sub(quote(f'"{NAMESPACE}'), path))) as front,
    ):
        report, usage = _recommend(folder, front, cluster_objects(nodes, agents))
    require(report["totals"]["cpu"]["pods"] == count * DAEMON_SETS, "some pods have no usage")
    bench.table.row(
        "the whole command", usage.seconds, "{:.1f} s", most=60, note=f"{usage.cpu_seconds:.1f} s its own CPU"
    )
    bench.table.row("its peak memory", usage.mib, "{:.0f} MiB", most=300)
