"""What the reports keep of a pod: little enough for 50,000 of them, and added up once for equal pods."""

import logging
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache

import msgspec

from webhook.cluster.kinds import NOT_TERMINATED, PODS
from webhook.cluster.pods import field_value as field_value
from webhook.cluster.source import Source
from webhook.model.holding import Holding, decode_holding, encode_holding
from webhook.model.holding import require_countable as require_countable
from webhook.model.live import LivePod
from webhook.model.names import CPU, MEMORY
from webhook.model.nodes import POD_SLOTS as POD_SLOTS
from webhook.model.nodes import Amounts
from webhook.model.objects import PodSpec
from webhook.model.pods import POD_LEVEL, Qos, Sizes, is_sidecar, long_running, pod_totals, qos_class
from webhook.resources import LIMITS, ONE, REQUESTS, Property, ResourceProperties, format_quantity

log = logging.getLogger(__name__)

Quantities = dict[str, str]
"""Canonical quantities by resource."""

BoundPod = LivePod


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
    """Those that have not terminated."""

    def keep(pod: BoundPod) -> None:
        if not pod.status.terminated:
            into(pod)

    selector = f"{NOT_TERMINATED},{fields}" if fields else NOT_TERMINATED
    return source.read(PODS.read_as(BoundPod), keep, hint={"fieldSelector": selector})


def amounts(properties: ResourceProperties, side: Property) -> Amounts:
    return {resource: int(nanos) for (prop, resource), nanos in properties.nanos.items() if prop is side}


def quantities(amounts: Amounts) -> Quantities:
    return {resource: format_quantity(nanos, resource) for resource, nanos in amounts.items()}


def add(total: Amounts, more: Amounts, times: int = 1) -> None:
    for resource, nanos in more.items():
        total[resource] = total.get(resource, 0) + nanos * times


def load_of(pod: BoundPod) -> Load:
    load, dropped = _load(encode_holding(Holding.of(pod)))
    if dropped:
        log.warning("Pod %s: too large to count: %s", pod.metadata.key, ", ".join(dropped))
    return load


@lru_cache(maxsize=4096)
def _load(encoded: bytes) -> tuple[Load, list[str]]:
    holding = decode_holding(encoded)
    dropped = holding.drop_uncountable()
    return Load.of(holding.spec, holding.sizes()), dropped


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
