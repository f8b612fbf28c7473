"""From the usage of pods to one measurement for each node, container and resource."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from msgspec.structs import replace

from webhook.cluster.prometheus import ContainerUsage
from webhook.model.names import CPU, MEMORY
from webhook.model.pods import long_running
from webhook.reports.recommend.formulas import UNITS, NodeSize, node_type
from webhook.reports.recommend.inventory import DaemonSet
from webhook.reports.recommend.result import FEWEST_NODES, Measurement
from webhook.resources import LIMITS, ONE

Subject = tuple[str, str]
"""A container and a resource."""

_PERCENTILE = 0.95
_SETTLED = 3600  # seconds; before that, a node shows a start and not a load


def with_live_kills(daemon_set: DaemonSet, usage: Sequence[ContainerUsage]) -> list[ContainerUsage]:
    """A live pod knows of its last OOM kill and of its limit, even with no kube-state-metrics."""
    runs = {(each.pod, each.container): each for each in usage}
    for name, pod in daemon_set.pods.items():
        for container, size in pod.sizes.items():
            run = runs.get((name, container)) or ContainerUsage(name, container, pod.node, 0, None, 0)
            if run.oom_killed or container in pod.oom_killed:
                limit = run.memory_limit or float(size.amount((LIMITS, MEMORY)) / ONE)
                runs[name, container] = replace(run, oom_killed=True, memory_limit=limit)
    return [each for each in runs.values() if each.memory or each.memory_limit]


def measure(
    daemon_set: DaemonSet, usage: Sequence[ContainerUsage], nodes: Mapping[str, NodeSize]
) -> dict[Subject, list[Measurement]]:
    """Only of the template's containers, in its order, and only on nodes whose size is known."""
    runs: dict[str, dict[str, list[ContainerUsage]]] = {
        each.name: {} for each in long_running(daemon_set.template.spec)
    }
    for each in usage:
        if each.container in runs and each.node in nodes:
            runs[each.container].setdefault(each.node, []).append(each)
    measured: dict[Subject, list[Measurement]] = {}
    for resource, of_node in ((CPU, _cpu), (MEMORY, _memory)):
        for container, by_node in runs.items():
            for node, pods in sorted(by_node.items()):
                if found := of_node(pods):
                    value = max(math.ceil(round(found[0] / UNITS[resource], 6)), 1)
                    kills = sum(each.oom_killed for each in pods) if resource == MEMORY else 0
                    seconds = sum(each.seconds for each in pods)
                    measurement = Measurement(node, nodes[node], value, found[1], seconds, kills)
                    measured.setdefault((container, resource), []).append(measurement)
    return measured


def settled(measurements: Sequence[Measurement]) -> list[Measurement]:
    """Without the nodes that were seen too briefly to shape a formula."""
    least = min(_SETTLED, max(each.seconds for each in measurements) / 4)
    return [each for each in measurements if each.seconds >= least or each.lower_bound]


def is_representative(measured: Mapping[Subject, Sequence[Measurement]], nodes: Iterable[NodeSize]) -> bool:
    """Whether the memory peaks stand for all of these nodes."""
    types = set(map(node_type, nodes))
    return all(
        len(measurements) >= FEWEST_NODES and types <= {node_type(each.size) for each in measurements}
        for (_, resource), measurements in measured.items()
        if resource == MEMORY
    )


def _memory(pods: Sequence[ContainerUsage]) -> tuple[float, bool]:
    """A scrape seldom catches the moment of a kill, but the container did reach its limit."""
    peak = max(max(each.memory, each.memory_limit or 0) for each in pods)
    return peak, any(each.oom_killed for each in pods)


def _cpu(pods: Sequence[ContainerUsage]) -> tuple[float, bool] | None:
    """Pods count by how long they ran, or the start of each short-lived one would set the percentile."""
    rates = sorted((each.cpu, each.throttled, each.seconds) for each in pods if each.cpu is not None)
    elapsed = list(accumulate(seconds for _, _, seconds in rates))
    for (rate, throttled, _), seconds in zip(rates, elapsed, strict=True):
        if seconds >= _PERCENTILE * elapsed[-1]:
            return rate, throttled
    return None
