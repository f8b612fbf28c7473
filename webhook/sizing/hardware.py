"""What a share is taken of, NUMA zones, and shared GPUs."""

from collections.abc import Mapping

from webhook.model.names import CARD, CPU, STORAGE, VCUDA_CORE, VCUDA_MEMORY, is_extended
from webhook.model.nodes import Node
from webhook.model.notes import Reason
from webhook.model.pods import POD_LEVEL, Qos, container_total, long_running, pod_total, qos_class
from webhook.model.topology import Numa
from webhook.resources import ONE, REQUESTS, Nanos, ResourceProperties, round_down
from webhook.settings.values import Basis, ShareOf
from webhook.sizing.draft import Draft, UnsizableError, ZoneCap
from webhook.sizing.pod import PreparedPod
from webhook.sizing.split import write

_CORES, _BLOCKS = (REQUESTS, VCUDA_CORE), (REQUESTS, VCUDA_MEMORY)


def basis_of(
    prepared: PreparedPod, basis: Basis | ShareOf, node: Node, numa: Numa | None
) -> Mapping[str, Nanos]:
    allocatable = node.shape.allocatable
    if isinstance(basis, ShareOf):
        key = (REQUESTS, basis.resource)
        asked = ResourceProperties({key: pod_total(prepared.pod.spec, prepared.declared, key)})
        if not asked.nanos[key]:
            raise UnsizableError(
                Reason.NO_SHARE, f"the basis is a share of {basis.resource}; the pod declares none"
            )
        if allocatable.get(basis.resource, 0) <= 0:
            raise UnsizableError(
                Reason.NO_SHARE, f"the basis is a share of {basis.resource}; the node has none"
            )
        whole = ResourceProperties({(REQUESTS, resource): nanos for resource, nanos in allocatable.items()})
        return {
            resource: nanos for (_, resource), nanos in whole.scaled((asked / whole).nanos[key]).nanos.items()
        }
    if basis == Basis.CAPACITY:
        return node.shape.capacity
    return allocatable | numa.smallest if numa and basis == Basis.NUMA_ZONE else allocatable


def exceeded_zones(draft: Draft, numa: Numa) -> dict[str, ZoneCap]:
    """The sized resources that the kubelet would align, and that no zone can hold."""
    guaranteed = qos_class(draft.sizes) is Qos.GUARANTEED
    caps = {}
    for resource in draft.sized & numa.largest.keys():
        if not (is_extended(resource) or (guaranteed and resource != STORAGE)):
            continue
        key, zone = (REQUESTS, resource), numa.largest[resource]
        aligned = {name: size.nanos.get(key, 0) for name, size in draft.sizes.items() if name != POD_LEVEL}
        if resource == CPU:
            aligned = {name: nanos for name, nanos in aligned.items() if not nanos % ONE}
            zone = round_down(zone, ONE)  # so that the cores stay pinned
        if numa.pod_scope:
            sizes = {
                name: size if name in aligned else ResourceProperties() for name, size in draft.sizes.items()
            }
            needed = container_total(draft.prepared.pod.spec, sizes, key)
        else:
            needed = max(aligned.values(), default=0)
        if needed > zone:
            caps[resource] = ZoneCap(zone, set(aligned), numa.pod_scope)
    return caps


def round_shared_gpus(draft: Draft) -> None:
    """Cores are a part of one card, or whole cards. A part needs memory, all on that card."""
    capacity = draft.node.shape.capacity if draft.node else {}
    cards = capacity.get(VCUDA_CORE, 0) // CARD
    blocks_per_card = round_down(capacity.get(VCUDA_MEMORY, 0) // cards, ONE) if cards else 0
    for container in long_running(draft.prepared.pod.spec):
        name = container.name
        values, declared = draft.sizes[name].nanos, draft.prepared.declared[name].nanos
        cores, blocks = values.get(_CORES, 0), values.get(_BLOCKS, 0)
        if cores != declared.get(_CORES, 0) and cores > CARD:
            write(draft, name, _CORES, round_down(cores, CARD))
        changed = (cores, blocks) != (declared.get(_CORES, 0), declared.get(_BLOCKS, 0))
        if changed and 0 < cores < CARD and blocks_per_card and not ONE <= blocks <= blocks_per_card:
            write(draft, name, _BLOCKS, blocks_per_card if blocks > ONE else ONE)
            draft.sized.add(VCUDA_MEMORY)
            cause = "a part of a card needs from 1 block to one card's"
            draft.note(Reason.SHARED_GPU, f"{VCUDA_MEMORY} is adjusted: {cause}", VCUDA_MEMORY)
