"""What the pods of each node hold of it, added up as `kubectl describe node` does."""

import logging
from collections.abc import Callable, Iterable

import msgspec

from webhook.cluster.source import Source
from webhook.model.names import CPU, MEMORY, OVERCOMMITTED, STORAGE
from webhook.model.nodes import Amounts, Node
from webhook.model.objects import NodeObject, NodeStatus
from webhook.model.pods import Qos
from webhook.reports.errors import ReportError
from webhook.reports.lookup import NO_PODS, read_nodes
from webhook.reports.tenants import POD_SLOTS, BoundPod, Quantities, Tenant, add, quantities, read_bound_pods
from webhook.reports.usage import Metrics
from webhook.resources import MILLI, ONE, format_quantity, parse_quantity, quoted

log = logging.getLogger(__name__)


class Condition(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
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
    """Negative where the pods request more than there is."""
    daemon_requests: str
    usage: str | None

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
    node_conditions: tuple[Condition, ...]
    unschedulable: bool
    resources: dict[str, Allocation]
    """cpu, memory, ephemeral-storage, pods, and whatever else the node has or its pods request."""
    pods: list[PodAllocation] | None = None
    """Only for a node that was asked for by name."""


class _Status(NodeStatus):
    conditions: tuple[Condition, ...] = ()


class _NodeObject(NodeObject):
    status: _Status = msgspec.field(default_factory=_Status)


class _Account(msgspec.Struct, gc=False):
    node: Node
    conditions: tuple[Condition, ...]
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
    accounts: dict[str, _Account] = {}

    def open_account(obj: _NodeObject) -> None:
        account = _Account(Node.of(obj), obj.status.conditions, obj.spec.unschedulable)
        account.pods = [] if name else None
        accounts[obj.metadata.name] = account

    read_nodes(source, _NodeObject, open_account, name, selector)
    order = _order(sort_by, accounts.values())
    metrics = Metrics(source)
    node_usage = metrics.of_nodes()
    pod_usage = metrics.of_pods() if name or not node_usage else {}

    def charge(pod: BoundPod) -> None:
        if account := accounts.get(pod.spec.node_name):
            _charge(account, Tenant.of(pod), pod_usage.get(pod.metadata.key))

    if not read_bound_pods(source, charge, next(iter(accounts)) if name else None):
        log.warning(NO_PODS)
    reports = [_report(accounts[key], node_usage.get(key)) for key in sorted(accounts)]
    return sorted(reports, key=order)


def total(reports: Iterable[NodeReport]) -> dict[str, Allocation]:
    """The nodes' sum, by resource."""
    sums: dict[str, Amounts] = {field: {} for field in Allocation.__struct_fields__}
    for report in reports:
        for resource, allocation in report.resources.items():
            for field, amounts in sums.items():
                if (quantity := getattr(allocation, field)) is not None:
                    amounts[resource] = amounts.get(resource, 0) + parse_quantity(quantity)
    return {
        resource: _allocation(resource, *(sums[field] for field in _SUMMED))
        for resource in sums["allocatable"]
    }


_SUMMED = ("allocatable", "requests", "limits", "daemon_requests", "usage")


def _charge(account: _Account, pod: Tenant, usage: Amounts | None) -> None:
    load = pod.load
    add(account.requests, load.requests)
    add(account.limits, load.limits)
    if pod.daemon:
        add(account.daemon_requests, load.requests)
    if usage:
        add(account.usage, usage)
    if account.pods is not None:
        requests = quantities(load.requests)
        del requests[POD_SLOTS]
        used = quantities(usage) if usage else None
        account.pods.append(
            PodAllocation(
                pod.namespace,
                pod.name,
                pod.daemon,
                pod.qos,
                requests,
                quantities(load.limits),
                used,
                load.init_containers,
            )
        )


def _allocation(
    resource: str, allocatable: Amounts, requests: Amounts, limits: Amounts, daemons: Amounts, usage: Amounts
) -> Allocation:
    whole, requested = allocatable.get(resource, 0), requests.get(resource, 0)
    return Allocation(
        format_quantity(whole, resource),
        format_quantity(requested, resource),
        format_quantity(limits.get(resource, 0), resource),
        format_quantity(whole - requested, resource),
        format_quantity(daemons.get(resource, 0), resource),
        format_quantity(usage[resource], resource) if resource in usage else None,
    )


def _report(account: _Account, measured: Amounts | None) -> NodeReport:
    allocatable = account.node.shape.allocatable
    others = sorted(name for held in (allocatable, account.requests) for name in held if held[name])
    sums = (account.requests, account.limits, account.daemon_requests, measured or account.usage)
    resources = {
        resource: _allocation(resource, allocatable, *sums)
        for resource in dict.fromkeys((*OVERCOMMITTED, POD_SLOTS, *others))
    }
    cpu, memory, storage = resources[CPU], resources[MEMORY], resources[STORAGE]
    return NodeReport(
        name=account.node.name,
        labels=account.node.labels,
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
        node_conditions=account.conditions,
        unschedulable=account.unschedulable,
        resources=resources,
        pods=account.pods and sorted(account.pods, key=lambda pod: (pod.namespace, pod.name)),
    )


_MEASURES: dict[str, Callable[[Allocation], float]] = {
    "": lambda each: each.fraction(each.requests),
    "-requests": lambda each: each.fraction(each.requests),
    "-limits": lambda each: each.fraction(each.limits),
    "-daemons": lambda each: each.fraction(each.daemon_requests),
    "-usage": lambda each: each.fraction(each.usage or "0"),
    "-free": lambda each: parse_quantity(each.free),
}


def _order(sort_by: str, accounts: Iterable[_Account]) -> Callable[[NodeReport], float]:
    """A sort key that puts the highest first. The reports come by name, and equal ones stay so."""
    if sort_by == "name":
        return lambda _: 0
    known = {*OVERCOMMITTED, POD_SLOTS}.union(*(account.node.shape.allocatable for account in accounts))
    for suffix, measure in _MEASURES.items():
        if sort_by.endswith(suffix) and (resource := sort_by.removesuffix(suffix)) in known:
            return lambda node: -measure(node.resources[resource]) if resource in node.resources else 0
    raise ReportError(
        f"cannot sort by {quoted(sort_by)}: use name, or a resource such as cpu, memory or pods, "
        f"alone or followed by {', '.join(filter(None, _MEASURES))}"
    )
