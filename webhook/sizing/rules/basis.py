"""What shares and `per` terms are taken of."""

from collections.abc import Mapping

from webhook.model.nodes import Amounts, Node
from webhook.model.notes import Reason
from webhook.model.pods import pod_total
from webhook.model.topology import Numa
from webhook.resources import REQUESTS, Nanos, ResourceProperties
from webhook.settings.parse import Settings
from webhook.settings.values import Basis, ShareOf
from webhook.sizing.pod import PreparedPod
from webhook.sizing.result import UnsizableError


def basis_of(pod: PreparedPod, settings: Settings, node: Node, numa: Numa | None) -> Mapping[str, Nanos]:
    basis, allocatable = settings.basis, node.shape.allocatable
    if isinstance(basis, ShareOf):
        return _share_of(pod, basis.resource, allocatable)
    if basis is Basis.CAPACITY:
        return node.shape.capacity
    return allocatable | numa.smallest if numa and basis is Basis.NUMA_ZONE else allocatable


def node_amounts(settings: Settings, node: Node) -> Amounts:
    allocatable = node.shape.allocatable
    return {name: allocatable.get(name, 0) for name in settings.resources + settings.per_resources}


def _share_of(pod: PreparedPod, resource: str, allocatable: Amounts) -> dict[str, Nanos]:
    key = (REQUESTS, resource)
    declared = ResourceProperties({key: pod_total(pod.pod.spec, pod.declared, key)})
    whole = ResourceProperties({(REQUESTS, name): nanos for name, nanos in allocatable.items()})
    if not declared.amount(key) or whole.amount(key) <= 0:
        cause = "the node has none" if declared.amount(key) else "the pod declares none"
        raise UnsizableError(Reason.NO_SHARE, f"the basis is a share of {resource}; {cause}")
    return {each.resource: each.nanos for each in whole.scaled((declared / whole).amount(key))}
