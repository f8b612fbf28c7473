"""What the reports keep of a pod: little enough for 50,000 of them, and added up once for equal pods."""

import logging
import sys
from datetime import datetime
from functools import lru_cache

import msgspec

from webhook.model.holding import Holding, decode_holding, encode_holding
from webhook.model.live import LivePod
from webhook.model.names import CPU, MEMORY
from webhook.model.nodes import POD_SLOTS, Amounts
from webhook.model.objects import PodSpec
from webhook.model.pods import POD_LEVEL, Qos, Sizes, is_sidecar, long_running, pod_totals, qos_class
from webhook.reports.amounts import amounts
from webhook.resources import LIMITS, ONE, REQUESTS, ResourceProperties

log = logging.getLogger(__name__)

_LARGEST = 2**63 * ONE


class PodTotals(msgspec.Struct, eq=False, gc=False):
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
    def of(cls, spec: PodSpec, sizes: Sizes) -> "PodTotals":
        totals = pod_totals(spec, sizes)
        requests = amounts(totals, REQUESTS) | {POD_SLOTS: ONE}
        unlimited = tuple(resource for resource in (CPU, MEMORY) if _unlimited(spec, sizes, resource))
        return cls(requests, amounts(totals, LIMITS), qos_class(sizes), unlimited, _deciding(spec, sizes))


class PodSummary(msgspec.Struct, gc=False):
    """A pod that holds room on a node."""

    namespace: str
    name: str
    priority: int
    qos: Qos
    started: datetime | None
    daemon_set: str
    """The name of the DaemonSet that controls it, if one does."""
    totals: PodTotals

    @classmethod
    def of(cls, pod: LivePod) -> "PodSummary":
        meta, status, totals = pod.metadata, pod.status, totals_of(pod)
        owner = meta.owner
        daemon = sys.intern(owner.name) if owner and owner.kind == "DaemonSet" else ""
        qos = status.qos_class or totals.qos
        return cls(meta.namespace, meta.name, pod.spec.priority or 0, qos, status.start_time, daemon, totals)

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


def countable(size: ResourceProperties) -> ResourceProperties:
    """Capped, so that a sum over any cluster is still a quantity."""
    return ResourceProperties({key: min(nanos, _LARGEST) for key, nanos in size.nanos.items()})


def totals_of(pod: LivePod) -> PodTotals:
    totals, dropped = _totals(encode_holding(Holding.of(pod)))
    if dropped:
        log.warning("Pod %s: too large to count: %s", pod.metadata.key, ", ".join(dropped))
    return totals


@lru_cache(maxsize=4096)
def _totals(encoded: bytes) -> tuple[PodTotals, list[str]]:
    holding = decode_holding(encoded)
    dropped = holding.drop_uncountable()
    return PodTotals.of(holding.spec, holding.sizes()), dropped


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
