"""What the reports keep of a pod: little enough for 50,000 of them, and added up once for equal pods."""

import logging
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import lru_cache
from typing import Annotated

import msgspec

from webhook.cluster.kinds import NOT_TERMINATED, PODS
from webhook.cluster.source import Source
from webhook.model.defaulting import default_requests
from webhook.model.names import CPU, MEMORY
from webhook.model.nodes import Amounts
from webhook.model.objects import PodSpec, ResourceList
from webhook.model.pods import (
    POD_LEVEL,
    Qos,
    Sizes,
    holders,
    is_sidecar,
    long_running,
    pod_totals,
    qos_class,
    sizes_of,
)
from webhook.resize.pod import INFEASIBLE, ContainerStatus, LivePod, LiveStatus, kubelet_answer
from webhook.resources import (
    LIMITS,
    ONE,
    REQUESTS,
    Property,
    Quantity,
    QuantityError,
    QuantityTooLargeError,
    ResourceProperties,
    format_quantity,
    parse_quantity,
    quoted,
)

log = logging.getLogger(__name__)

Quantities = dict[str, str]
"""Canonical quantities by resource."""

POD_SLOTS = "pods"
_LARGEST = 2**63 * ONE  # Kubernetes' own arithmetic ends here; any cluster's sum of such is still a quantity


class _ContainerStatus(ContainerStatus):
    allocated_resources: ResourceList | None = None


class _Status(LiveStatus):
    start_time: Annotated[datetime, msgspec.Meta(tz=True)] | None = None
    qos_class: Qos | None = None
    container_statuses: tuple[_ContainerStatus, ...] = ()
    init_container_statuses: tuple[_ContainerStatus, ...] = ()


class BoundPod(LivePod):
    status: _Status = msgspec.field(default_factory=_Status)


_Held = dict[str, tuple[ResourceList | None, ResourceList | None]]
"""By container, the requests that its kubelet has applied, and those that it has set aside."""


_decode_key = msgspec.json.Decoder(tuple[PodSpec, _Held, bool]).decode


class Load(msgspec.Struct, eq=False, gc=False):
    """What a pod counts for on its node. Equal pods share one."""

    requests: Amounts
    """With the pod's slot, under `pods`."""
    limits: Amounts
    qos: Qos
    unlimited: tuple[str, ...]
    """Of cpu and memory, those that some container may use without limit."""
    init_containers: dict[str, str]
    """By resource, the init container whose turn needs more than all that runs on."""

    @classmethod
    def of(cls, spec: PodSpec, sizes: Sizes) -> "Load":
        totals = pod_totals(spec, sizes)
        requests = amounts(totals, REQUESTS) | {POD_SLOTS: ONE}
        unlimited = tuple(resource for resource in (CPU, MEMORY) if _unlimited(spec, sizes, resource))
        return cls(requests, amounts(totals, LIMITS), qos_class(sizes), unlimited, _deciding(spec, sizes))


class Tenant(msgspec.Struct, gc=False):
    """A pod that holds room on a node."""

    namespace: str
    name: str
    priority: int
    qos: Qos
    started: datetime | None
    daemon: bool
    load: Load

    @classmethod
    def of(cls, pod: BoundPod) -> "Tenant":
        meta, status, load = pod.metadata, pod.status, load_of(pod)
        owner = meta.owner
        daemon = owner is not None and owner.kind == "DaemonSet"
        qos = status.qos_class or load.qos
        return cls(meta.namespace, meta.name, pod.spec.priority or 0, qos, status.start_time, daemon, load)

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


def read_bound_pods(source: Source, into: Callable[[BoundPod], object], node: str | None = None) -> bool:
    """The pods that count on a node, or on any. False for files that hold no pods at all."""

    def keep(pod: BoundPod) -> None:
        if pod.spec.node_name and node in (None, pod.spec.node_name):
            into(pod)

    return read_pods(source, keep, f"spec.nodeName={field_value(node)}" if node else "")


def read_pods(source: Source, into: Callable[[BoundPod], object], fields: str = "") -> bool:
    """Those that have not terminated. `into` must take a pod's load before it changes anything."""

    def keep(pod: BoundPod) -> None:
        if pod.status.terminated:
            return
        try:
            into(pod)
        except QuantityError:
            if not (dropped := _drop_absurd(pod)):
                raise
            log.warning("Pod %s: too large to count: %s", pod.metadata.key, ", ".join(dropped))
            into(pod)

    selector = f"{NOT_TERMINATED},{fields}" if fields else NOT_TERMINATED
    return source.read(PODS.read_as(BoundPod), keep, hint={"fieldSelector": selector})


def require_countable(sizes: Sizes) -> None:
    if any(nanos > _LARGEST for size in sizes.values() for nanos in size.nanos.values()):
        raise QuantityTooLargeError("a quantity is too large: the limit is 2^63")


def _drop_absurd(pod: BoundPod) -> list[str]:
    """A pod with a limit of 1e31 runs all the same, and holds what it requests."""
    dropped = []
    for side, held in _resource_lists(pod):
        for resource in [name for name, quantity in held.items() if _is_absurd(quantity)]:
            dropped.append(f"{resource} {side} {quoted(held.pop(resource))}")
    return list(dict.fromkeys(dropped))


def _resource_lists(pod: BoundPod) -> Iterator[tuple[str, ResourceList]]:
    statuses = pod.status.container_statuses + pod.status.init_container_statuses
    declared = (resources for _, resources, _, _ in holders(pod.spec))
    for resources in filter(None, (*declared, *(each.resources for each in statuses))):
        yield "request", resources.requests or {}
        yield "limit", resources.limits or {}
    yield from (("request", each.allocated_resources or {}) for each in statuses)


def _is_absurd(quantity: Quantity) -> bool:
    try:
        return parse_quantity(quantity) > _LARGEST
    except QuantityError as error:
        return isinstance(error, QuantityTooLargeError)


def field_value(text: str) -> str:
    return text.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")


def amounts(properties: ResourceProperties, side: Property) -> Amounts:
    return {resource: int(nanos) for (prop, resource), nanos in properties.nanos.items() if prop is side}


def quantities(amounts: Amounts) -> Quantities:
    return {resource: format_quantity(nanos, resource) for resource, nanos in amounts.items()}


def add(total: Amounts, more: Amounts, times: int = 1) -> None:
    for resource, nanos in more.items():
        total[resource] = total.get(resource, 0) + nanos * times


def load_of(pod: BoundPod) -> Load:
    spec, status = pod.spec, pod.status
    essence = PodSpec(spec.containers, spec.init_containers, spec.resources, spec.overhead)
    held: _Held = {
        each.name: (each.resources.requests, each.allocated_resources)
        for each in status.container_statuses + status.init_container_statuses
        if each.resources
    }
    return _load(msgspec.json.encode((essence, held, kubelet_answer(pod) == INFEASIBLE)))


@lru_cache(maxsize=4096)
def _load(key: bytes) -> Load:
    spec, held, infeasible = _decode_key(key)
    sizes = sizes_of(spec)
    require_countable(sizes)
    for name in sizes.keys() - {POD_LEVEL}:
        default_requests(sizes[name])  # only a pod that was written by hand lacks them
    for name in held.keys() & {container.name for container in long_running(spec)}:
        # During a resize a container holds the larger request; if the new one cannot be had, the old.
        values = {each: n for each, n in sizes[name].nanos.items() if each[0] is LIMITS or not infeasible}
        for requests in held[name]:
            for each, nanos in ResourceProperties.from_resources(requests).nanos.items():
                values[each] = max(values.get(each, 0), nanos)
        sizes[name].nanos = values
    return Load.of(spec, sizes)


def _unlimited(spec: PodSpec, sizes: Sizes, resource: str) -> bool:
    def limited(name: str) -> bool:
        return name in sizes and bool(sizes[name].nanos.get((LIMITS, resource)))

    return not limited(POD_LEVEL) and not all(limited(each.name) for each in long_running(spec))


def _deciding(spec: PodSpec, sizes: Sizes) -> dict[str, str]:
    """Leaving init containers out, from the last to the first, shows which of them sets each total."""
    deciding: dict[str, str] = {}
    total = amounts(pod_totals(spec, sizes), REQUESTS) if spec.init_containers else {}
    for container in reversed(spec.init_containers):
        if not is_sidecar(container) and sizes[container.name]:
            sizes = sizes | {container.name: ResourceProperties()}
            rest = amounts(pod_totals(spec, sizes), REQUESTS)
            deciding = {name: container.name for name in total if rest.get(name, 0) < total[name]} | deciding
    return deciding
