"""Who holds each GPU: card by card where cards are shared, and as plain counts elsewhere."""

import logging
import re

import msgspec

from webhook.cluster.pods import read_pods
from webhook.cluster.source import Source
from webhook.model.live import LivePod
from webhook.model.names import CORES_PER_CARD, VCUDA_CORE, VCUDA_MEMORY
from webhook.model.nodes import Node
from webhook.model.objects import Container, NodeObject
from webhook.model.pods import properties_of
from webhook.reports.lookup import NO_PODS, read_nodes
from webhook.reports.pods import totals_of
from webhook.resources import LIMITS, ONE, quoted

log = logging.getLogger(__name__)

WHOLE_GPUS = ("nvidia.com/gpu", "amd.com/gpu")
MAX_CARDS = 1024  # a node's own word for its capacity must not decide how much memory we take

_INDEXES = "tencent.com/predicate-gpu-idx-"
_CHOSEN_NODE = "tencent.com/predicate-node"
_ASSIGNED = "tencent.com/gpu-assigned"
_INDEX = re.compile(r"[+-]?[0-9]{1,18}")


class Device(msgspec.Struct):
    """One shared card. It has 100 cores; memory is in blocks of 256 MiB."""

    index: int
    cores_used: int
    cores_free: int
    memory_used: int
    memory_free: int
    memory_total: int
    pods: list[str]


class Count(msgspec.Struct):
    """Cards that are handed out whole."""

    resource: str
    allocatable: int
    used: int
    free: int
    pods: dict[str, int]


class NodeGpus(msgspec.Struct):
    node: str
    devices: list[Device]
    counts: list[Count]
    unassigned: list[str]
    """Pods that are placed here, but that the device plugin has not yet given their cards."""
    problems: list[str]


def gpus(source: Source, node: str | None = None, selector: str = "") -> list[NodeGpus]:
    """The nodes that have GPUs, or pods that hold some. Pods are named `namespace/name`."""
    reports: dict[str, NodeGpus] = {}
    read_nodes(
        source,
        NodeObject,
        lambda obj: reports.update({obj.metadata.name: _idle(Node.of(obj))}),
        node,
        selector,
    )

    def charge(pod: LivePod) -> None:
        # The scheduler's extender reserves cards before it binds the pod.
        report = reports.get(pod.spec.node_name or pod.metadata.annotations.get(_CHOSEN_NODE, ""))
        if report:
            _charge(report, pod)

    if not read_pods(source, None, charge):
        log.warning(NO_PODS)
    closed = (_closed(reports[name]) for name in sorted(reports))
    return [each for each in closed if each.devices or each.counts or each.unassigned or each.problems]


def _idle(node: Node) -> NodeGpus:
    allocatable = node.shape.allocatable
    capacity = node.shape.capacity or allocatable
    cards, problems = max(capacity.get(VCUDA_CORE, 0) // ONE // CORES_PER_CARD, 0), []
    if cards > MAX_CARDS:
        cards, problems = 0, [f"it claims {cards} cards, and at most {MAX_CARDS} are shown"]
    memory = cards and capacity.get(VCUDA_MEMORY, 0) // ONE // cards
    devices = [Device(index, 0, 0, 0, 0, memory, []) for index in range(cards)]
    counts = [
        Count(resource, allocatable.get(resource, 0) // ONE, 0, 0, {})
        for resource in WHOLE_GPUS
        if allocatable.get(resource) or capacity.get(resource)
    ]
    return NodeGpus(node.name, devices, counts, [], problems)


def _charge(report: NodeGpus, pod: LivePod) -> None:
    totals, key = totals_of(pod), pod.metadata.key
    for resource in WHOLE_GPUS:
        if pod.spec.node_name and (cards := totals.requests.get(resource, 0) // ONE):
            if not any(count.resource == resource for count in report.counts):
                report.counts.append(Count(resource, 0, 0, 0, {}))
            next(count for count in report.counts if count.resource == resource).pods[key] = cards
    if VCUDA_CORE not in totals.limits and VCUDA_MEMORY not in totals.limits:
        return
    for number, container in enumerate(pod.spec.containers):
        _charge_container(report, pod, container, f"{_INDEXES}{number}")
    cores, memory = (totals.limits.get(resource, 0) // ONE for resource in (VCUDA_CORE, VCUDA_MEMORY))
    if _needs_gpu(cores, memory) and pod.metadata.annotations.get(_ASSIGNED) != "true":
        report.unassigned.append(key)


def _charge_container(report: NodeGpus, pod: LivePod, container: Container, annotation: str) -> None:
    limits, annotations = properties_of(container.resources).nanos, pod.metadata.annotations
    cores, memory = (limits.get((LIMITS, resource), 0) // ONE for resource in (VCUDA_CORE, VCUDA_MEMORY))
    if not _needs_gpu(cores, memory):
        return
    key = pod.metadata.key
    if annotation not in annotations:
        if annotations.get(_ASSIGNED) == "true":
            report.problems.append(f"{key}: it is marked as assigned, but has no {annotation}")
        return
    indexes, problems = _indexes(annotations[annotation], len(report.devices))
    needed = max(cores // CORES_PER_CARD, 1)
    if not problems and len(indexes) != needed:
        problems.append(f"names {len(indexes)} of the cards, but {cores} cores need {needed}")
    report.problems += (f"{key}: {annotation} {problem}" for problem in problems)
    for device in (report.devices[index] for index in indexes):
        whole = cores >= CORES_PER_CARD
        device.cores_used += CORES_PER_CARD if whole else cores
        device.memory_used += device.memory_total if whole else memory
        device.pods.append(key)


def _needs_gpu(cores: int, memory: int) -> bool:
    return cores >= CORES_PER_CARD or (cores > 0 and memory > 0)


def _indexes(text: str, cards: int) -> tuple[list[int], list[str]]:
    """The cards that exist, and what is wrong with the rest."""
    words = [word.strip() for word in text.split(",")]
    numbers = [int(word) for word in words if _INDEX.fullmatch(word)]
    indexes = sorted({number for number in numbers if 0 <= number < cards})
    problems = []
    if len(numbers) < len(words) or len(set(numbers)) < len(numbers):
        problems.append(f"is malformed: {quoted(text)}")
    if outside := [number for number in numbers if not 0 <= number < cards]:
        have = f"cards 0 to {cards - 1}" if cards else "no shared cards"
        problems.append(f"is out of range: it names card {outside[0]}, and the node has {have}")
    return indexes, problems


def _closed(report: NodeGpus) -> NodeGpus:
    report.unassigned.sort()
    report.problems.sort()
    for device in report.devices:
        device.pods = sorted(set(device.pods))
        device.cores_free = max(CORES_PER_CARD - device.cores_used, 0)
        device.memory_free = max(device.memory_total - device.memory_used, 0)
        if device.cores_used > CORES_PER_CARD or device.memory_used > device.memory_total:
            report.problems.append(
                f"card {device.index} is over-committed: {device.cores_used} of {CORES_PER_CARD} cores, "
                f"{device.memory_used} of {device.memory_total} memory blocks"
            )
    for count in report.counts:
        count.pods = dict(sorted(count.pods.items()))
        count.used = sum(count.pods.values())
        count.free = max(count.allocatable - count.used, 0)
        if count.used > count.allocatable:
            report.problems.append(f"{count.resource} is over-committed: {count.used} of {count.allocatable}")
    return report
