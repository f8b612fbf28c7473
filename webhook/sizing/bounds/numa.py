"""Under the kubelet's `single-numa-node` policy, what it aligns has to fit one NUMA zone."""

from typing import Final

from webhook.model.names import CPU, STORAGE, is_extended
from webhook.model.notes import Reason
from webhook.model.pods import POD_LEVEL, Qos, Sizes, container_total, qos_class
from webhook.model.topology import Numa
from webhook.resources import ONE, REQUESTS, ResourceProperties, round_down
from webhook.settings.values import Basis
from webhook.sizing.bounds.bound import Bound, leftover
from webhook.sizing.inputs import Group, NumaZone, Placement
from webhook.sizing.result import Result

_SOURCE: Final = "one NUMA zone"


def on_budget(placement: Placement, group: Group, sizes: Sizes) -> list[Bound]:
    zone = placement.zones.get(group.rule.key[1])
    if zone is None or not zone.pod_scope:
        return []
    most = leftover(placement, group, sizes, zone.nanos, zone.containers)
    return [Bound(Reason.NUMA_ZONE, _SOURCE, ceiling=most)]


def on_container(placement: Placement, group: Group, name: str) -> list[Bound]:
    zone = placement.zones.get(group.rule.key[1])
    if zone is None or zone.pod_scope or name not in zone.containers:
        return []
    return [Bound(Reason.NUMA_ZONE, _SOURCE, ceiling=zone.nanos)]


def could_matter(result: Result) -> bool:
    guaranteed = qos_class(result.wanted) is Qos.GUARANTEED
    return result.settings.basis is Basis.NUMA_ZONE or any(
        _is_aligned(each, guaranteed) for each in result.resources
    )


def _is_aligned(resource: str, guaranteed: bool) -> bool:
    return is_extended(resource) or (guaranteed and resource != STORAGE)


def exceeded_zones(placement: Placement, result: Result, numa: Numa) -> dict[str, NumaZone]:
    """For the sized resources that the kubelet would align, and that no zone can hold."""
    sizes = result.wanted
    guaranteed = qos_class(sizes) is Qos.GUARANTEED
    zones = {}
    for resource in result.resources.intersection(numa.largest):
        if not _is_aligned(resource, guaranteed):
            continue
        key, largest = (REQUESTS, resource), numa.largest[resource]
        aligned = {name: size.amount(key) for name, size in sizes.items() if name != POD_LEVEL}
        if resource == CPU:
            aligned = {name: nanos for name, nanos in aligned.items() if not nanos % ONE}
            largest = round_down(largest, ONE)  # so that the cores stay pinned
        if numa.pod_scope:
            only = {name: size if name in aligned else ResourceProperties() for name, size in sizes.items()}
            needed = container_total(placement.spec, only, key)
        else:
            needed = max(aligned.values(), default=0)
        if needed > largest:
            zones[resource] = NumaZone(largest, frozenset(aligned), numa.pod_scope)
    return zones
