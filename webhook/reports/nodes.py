"""What the pods of each node hold of it, added up as `kubectl describe node` does."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable

import msgspec

from webhook.cluster.pods import read_pods
from webhook.cluster.source import Source
from webhook.model.live import LivePod
from webhook.model.names import CPU, MEMORY, OVERCOMMITTED, STORAGE, is_extended
from webhook.model.nodes import POD_SLOTS, Amounts, Node
from webhook.model.objects import NodeObject, NodeStatus
from webhook.model.pods import Qos
from webhook.model.room import node_room
from webhook.model.state import ClusterState
from webhook.reports.amounts import Quantities, add, amounts, quantities
from webhook.reports.errors import ReportError
from webhook.reports.lookup import NO_PODS, read_nodes
from webhook.reports.pods import PodSummary
from webhook.reports.usage import Metrics
from webhook.resources import MILLI, ONE, REQUESTS, format_quantity, parse_quantity, quoted

log = logging.getLogger(__name__)

INSTANCE_TYPE = "node.kubernetes.io/instance-type"


class NodeCondition(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str | None = None


class Allocation(msgspec.Struct, gc=False):
    """One resource of a node, in quantities."""

    allocatable: str
    requests: str
    limits: str
    free: str
    """The node's room: the pods that wait for it count too. Negative where they request too much."""
    daemon_requests: str
    usage: str | None = None

    @property
    def unlisted(self) -> bool:
        """Whether pods request it though the node does not list it, as with a scheduler's extender."""
        return self.allocatable == self.free == "0" and self.requests != "0"

    def fraction(self, quantity: str) -> float:
        """Of allocatable; 0 where there is none."""
        allocatable = parse_quantity(self.allocatable)
        return parse_quantity(quantity) / allocatable if allocatable else 0.0


class PodAllocation(msgspec.Struct, gc=False):
    namespace: str
    name: str
    daemon: bool
    qos_class: Qos
    requests: Quantities
    limits: Quantities
    usage: Quantities | None
    init_containers: dict[str, str]
    """By resource, the init container that sets the pod's request."""


class NodeReport(msgspec.Struct, omit_defaults=True, gc=False):
    name: str
    labels: dict[str, str]
    cpu_reqs: str
    memory_reqs: str
    ephemeral_storage_reqs: str
    cpu_limits: str
    memory_limits: str
    ephemeral_storage_limits: str
    fraction_cpu_reqs: float
    fraction_memory_reqs: float
    fraction_ephemeral_storage_reqs: float
    fraction_cpu_limits: float
    fraction_memory_limits: float
    fraction_ephemeral_storage_limits: float
    allocatable_cpu: int
    """In millicores."""
    allocatable_memory: int
    """In bytes."""
    node_conditions: tuple[NodeCondition, ...]
    unschedulable: bool
    resources: dict[str, Allocation]
    """cpu, memory, ephemeral-storage, pods, and whatever else the node has or its pods request."""
    pods: list[PodAllocation] | None = None
    """Only for a node that was asked for by name."""


class _StatusWithConditions(NodeStatus):
    conditions: tuple[NodeCondition, ...] = ()


class _NodeWithConditions(NodeObject):
    status: _StatusWithConditions = msgspec.field(default_factory=_StatusWithConditions)


class _NodeSums(msgspec.Struct, gc=False):
    node: Node
    conditions: tuple[NodeCondition, ...]
    unschedulable: bool
    requests: Amounts = {}
    limits: Amounts = {}
    daemon_requests: Amounts = {}
    usage: Amounts = {}
    pods: list[PodAllocation] | None = None


def nodes(
    source: Source, name: str | None = None, selector: str = "", sort_by: str = "name"
) -> list[NodeReport]:
    """Every node that the label selector selects; with `name`, that one, pod by pod."""
    sums_by_node: dict[str, _NodeSums] = {}

    def add_node(obj: _NodeWithConditions) -> None:
        node_sums = _NodeSums(Node.of(obj), obj.status.conditions, obj.spec.unschedulable)
        node_sums.pods = [] if name else None
        sums_by_node[obj.metadata.name] = node_sums

    read_nodes(source, _NodeWithConditions, add_node, name, selector)
    order = _order(sort_by, sums_by_node.values())
    metrics = Metrics(source)
    node_usage = metrics.of_nodes()
    pod_usage = metrics.of_pods() if name or not node_usage else {}

    def charge(pod: LivePod) -> None:
        if node_sums := sums_by_node.get(pod.spec.node_name):
            _charge(node_sums, PodSummary.of(pod), pod_usage.get(pod.metadata.key))

    state = ClusterState()
    if not read_pods(source, state, charge, next(iter(sums_by_node)) if name else None):
        log.warning(NO_PODS)
    elif name:
        read_pods(source, state, node="")  # the pods that wait for the node take room too
    reports = [_report(sums_by_node[key], state, node_usage.get(key)) for key in sorted(sums_by_node)]
    return sorted(reports, key=order)


def total(reports: Iterable[NodeReport]) -> dict[str, Allocation]:
    """The nodes' sum, by resource."""
    sums: defaultdict[str, Amounts] = defaultdict(dict)
    for report in reports:
        for resource, allocation in report.resources.items():
            fields = msgspec.structs.asdict(allocation)
            add(sums[resource], {field: parse_quantity(text) for field, text in fields.items() if text})
    return {
        resource: Allocation(**{field: format_quantity(nanos, resource) for field, nanos in amounts.items()})
        for resource, amounts in sums.items()
    }


def _charge(node_sums: _NodeSums, pod: PodSummary, usage: Amounts | None) -> None:
    totals = pod.totals
    add(node_sums.requests, totals.requests)
    add(node_sums.limits, totals.limits)
    if pod.daemon_set:
        add(node_sums.daemon_requests, totals.requests)
    if usage:
        add(node_sums.usage, usage)
    if node_sums.pods is not None:
        requests = quantities(totals.requests)
        del requests[POD_SLOTS]
        used = quantities(usage) if usage else None
        node_sums.pods.append(
            PodAllocation(
                pod.namespace,
                pod.name,
                bool(pod.daemon_set),
                pod.qos,
                requests,
                quantities(totals.limits),
                used,
                totals.init_containers,
            )
        )


def _allocation(resource: str, sums: _NodeSums, room: Amounts, usage: Amounts) -> Allocation:
    allocatable, requested = sums.node.shape.allocatable.get(resource, 0), sums.requests.get(resource, 0)
    # A scheduler's extender or a DeviceClass serves an extended resource that the node does not list.
    free = room.get(resource, 0 if is_extended(resource) else -requested)
    others = (sums.limits.get(resource, 0), free, sums.daemon_requests.get(resource, 0))
    used = (usage[resource],) if resource in usage else ()
    return Allocation(*(format_quantity(each, resource) for each in (allocatable, requested, *others, *used)))


def _report(node_sums: _NodeSums, state: ClusterState, measured: Amounts | None) -> NodeReport:
    allocatable = node_sums.node.shape.allocatable
    others = sorted(name for held in (allocatable, node_sums.requests) for name in held if held[name])
    room = amounts(node_room(state, node_sums.node), REQUESTS)
    resources = {
        resource: _allocation(resource, node_sums, room, measured or node_sums.usage)
        for resource in dict.fromkeys((*OVERCOMMITTED, POD_SLOTS, *others))
    }
    cpu, memory, storage = resources[CPU], resources[MEMORY], resources[STORAGE]
    return NodeReport(
        name=node_sums.node.name,
        labels=node_sums.node.labels,
        cpu_reqs=cpu.requests,
        memory_reqs=memory.requests,
        ephemeral_storage_reqs=storage.requests,
        cpu_limits=cpu.limits,
        memory_limits=memory.limits,
        ephemeral_storage_limits=storage.limits,
        fraction_cpu_reqs=cpu.fraction(cpu.requests),
        fraction_memory_reqs=memory.fraction(memory.requests),
        fraction_ephemeral_storage_reqs=storage.fraction(storage.requests),
        fraction_cpu_limits=cpu.fraction(cpu.limits),
        fraction_memory_limits=memory.fraction(memory.limits),
        fraction_ephemeral_storage_limits=storage.fraction(storage.limits),
        allocatable_cpu=allocatable.get(CPU, 0) // MILLI,
        allocatable_memory=allocatable.get(MEMORY, 0) // ONE,
        node_conditions=node_sums.conditions,
        unschedulable=node_sums.unschedulable,
        resources=resources,
        pods=node_sums.pods and sorted(node_sums.pods, key=lambda pod: (pod.namespace, pod.name)),
    )


_MEASURES: dict[str, Callable[[Allocation], float]] = {
    "": lambda each: each.fraction(each.requests),
    "-requests": lambda each: each.fraction(each.requests),
    "-limits": lambda each: each.fraction(each.limits),
    "-daemons": lambda each: each.fraction(each.daemon_requests),
    "-usage": lambda each: each.fraction(each.usage or "0"),
    "-free": lambda each: parse_quantity(each.free),
}


def _order(sort_by: str, sums_by_node: Iterable[_NodeSums]) -> Callable[[NodeReport], float]:
    """A sort key that puts the highest first. The reports come by name, and equal ones stay so."""
    if sort_by == "name":
        return lambda _: 0
    known = {*OVERCOMMITTED, POD_SLOTS}.union(
        *(node_sums.node.shape.allocatable for node_sums in sums_by_node)
    )
    for suffix, measure in _MEASURES.items():
        if sort_by.endswith(suffix) and (resource := sort_by.removesuffix(suffix)) in known:
            return lambda node: -measure(node.resources[resource]) if resource in node.resources else 0
    raise ReportError(
        f"cannot sort by {quoted(sort_by)}: use name, or a resource such as cpu, memory or pods, "
        f"alone or followed by {', '.join(filter(None, _MEASURES))}"
    )
