"""Orders a node's pods, the one that should give way first on top."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import msgspec

from webhook.cluster.pods import read_pods
from webhook.cluster.source import Source
from webhook.model.names import CPU, MEMORY
from webhook.model.nodes import Amounts, Node
from webhook.model.objects import NodeObject
from webhook.model.pods import Qos
from webhook.reports.errors import ReportError
from webhook.reports.lookup import NO_PODS, read_nodes
from webhook.reports.pods import PodSummary
from webhook.reports.usage import Metrics
from webhook.resources import quoted

log = logging.getLogger(__name__)

Value = bool | int | float | str | None

_ELASTIC = "gocrane.io/"
_QOS_ORDER = (Qos.BEST_EFFORT, Qos.BURSTABLE, Qos.GUARANTEED)


class RankedPod(msgspec.Struct):
    namespace: str
    name: str
    priority: int
    qos_class: Qos
    values: dict[str, Value]
    """By comparator, in the chain's order, what placed the pod. A usage of 1 is all of its limit."""
    decided_by: str | None
    """The comparator that puts it above the next pod; None for a tie, and for the last."""


class _Reading(NamedTuple):
    order: float | Fraction
    """The lower gives way first."""
    value: Value


_Comparator = Callable[[PodSummary, Amounts, Amounts], _Reading]
"""Of a pod, its usage, and its node's allocatable."""


def _elastic(resource: str, pod: PodSummary, _usage: Amounts, _allocatable: Amounts) -> _Reading:
    elastic = bool(pod.totals.limits.get(_ELASTIC + resource))
    return _Reading(-elastic, elastic)


def _usage(resource: str, pod: PodSummary, usage: Amounts, allocatable: Amounts) -> _Reading:
    limits = allocatable if resource in pod.totals.unlimited else pod.totals.limits
    return _share(usage.get(resource), limits.get(resource))


def _elastic_usage(resource: str, pod: PodSummary, usage: Amounts, _allocatable: Amounts) -> _Reading:
    return _share(usage.get(resource), pod.totals.limits.get(_ELASTIC + resource))


def _share(used: int | None, limit: int | None) -> _Reading:
    if used is None or not limit:
        return _Reading(0, None)
    return _Reading(-Fraction(used, limit), used / limit)


def _running_time(pod: PodSummary, _usage: Amounts, _allocatable: Amounts) -> _Reading:
    if pod.started is None:  # it has not started, so it starts latest
        return _Reading(-math.inf, None)
    return _Reading(-pod.started.timestamp(), pod.started.isoformat().replace("+00:00", "Z"))


COMPARATORS: dict[str, _Comparator] = {
    "elastic-cpu": partial(_elastic, CPU),
    "elastic-memory": partial(_elastic, MEMORY),
    "priority": lambda pod, *_: _Reading(pod.priority, pod.priority),
    "qos": lambda pod, *_: _Reading(_QOS_ORDER.index(pod.qos), pod.qos.value),
    "cpu-usage": partial(_usage, CPU),
    "memory-usage": partial(_usage, MEMORY),
    "elastic-cpu-usage": partial(_elastic_usage, CPU),
    "elastic-memory-usage": partial(_elastic_usage, MEMORY),
    "running-time": _running_time,
}
PRESETS = {"general": ("priority", "qos", "running-time")} | {
    name: (f"elastic-{name}", "priority", "qos", f"{name}-usage", f"elastic-{name}-usage", "running-time")
    for name in (CPU, MEMORY)
}


def rank(source: Source, node: str, by: str = "general") -> list[RankedPod]:
    """`by` is a preset, or comparators joined by commas. Ties go by namespace and name."""
    chain = _chain(by)
    nodes: list[Node] = []
    read_nodes(source, NodeObject, lambda each: nodes.append(Node.of(each)), node)
    pods: list[PodSummary] = []
    if not read_pods(source, None, lambda pod: pods.append(PodSummary.of(pod)), nodes[0].name):
        log.warning(NO_PODS)
    needing_usage = [name for name in chain if name.endswith("-usage")]
    usage = Metrics(source).of_pods() if needing_usage else {}
    if needing_usage and not usage:
        log.warning("no pod metrics from metrics.k8s.io: skipping %s", ", ".join(needing_usage))
        chain = [name for name in chain if name not in needing_usage]
    rows = _ordered(pods, chain, usage, nodes[0].shape.allocatable)
    return [
        RankedPod(
            pod.namespace,
            pod.name,
            pod.priority,
            pod.qos,
            {name: reading.value for name, reading in readings.items()},
            next((name for name in chain if readings[name].order != following[name].order), None),
        )
        for (pod, readings), (_, following) in zip(rows, rows[1:] + rows[-1:], strict=True)
    ]


def in_general_order(pods: Iterable[PodSummary]) -> list[PodSummary]:
    return [pod for pod, _ in _ordered(pods, PRESETS["general"], {}, {})]


def _ordered(
    pods: Iterable[PodSummary], chain: Sequence[str], usage: Mapping[str, Amounts], allocatable: Amounts
) -> list[tuple[PodSummary, dict[str, _Reading]]]:
    rows = [
        (pod, {name: COMPARATORS[name](pod, usage.get(pod.key, {}), allocatable) for name in chain})
        for pod in sorted(pods, key=lambda pod: (pod.namespace, pod.name))
    ]
    return sorted(rows, key=lambda row: [reading.order for reading in row[1].values()])


def _chain(by: str) -> list[str]:
    chain: list[str] = []
    for word in by.lower().split(","):
        name = word.strip()
        if name not in PRESETS and name not in COMPARATORS:
            raise ReportError(
                f"unknown comparator {quoted(name)}: the presets are {', '.join(PRESETS)}, "
                f"and the comparators {', '.join(COMPARATORS)}"
            )
        chain += PRESETS.get(name, (name,))
    return list(dict.fromkeys(chain))
