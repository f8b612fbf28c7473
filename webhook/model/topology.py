"""NodeResourceTopology, and the little of it that sizing needs."""

from contextlib import suppress
from functools import lru_cache

from webhook.model.nodes import Amounts
from webhook.model.objects import Fields, Object
from webhook.resources import Frozen, Quantity, QuantityError, parse_quantity

SINGLE_NUMA_NODE = "single-numa-node"
_OLDER_POLICIES = {
    "SingleNUMANode": SINGLE_NUMA_NODE,
    "Restricted": "restricted",
    "BestEffort": "best-effort",
}


class Attribute(Fields):
    name: str = ""
    value: str = ""


class Cost(Fields):
    name: str = ""
    value: int = 0


class ZoneResource(Fields):
    name: str = ""
    capacity: Quantity = ""
    allocatable: Quantity = ""
    available: Quantity = ""


class Zone(Fields):
    name: str = ""
    type: str = ""
    costs: tuple[Cost, ...] = ()
    resources: tuple[ZoneResource, ...] = ()


class Topology(Object):
    zones: tuple[Zone, ...] = ()
    attributes: tuple[Attribute, ...] = ()
    topology_policies: tuple[str, ...] = ()

    @property
    def numa_zones(self) -> list[Zone]:
        return [zone for zone in self.zones if zone.type == "Node"]

    @property
    def policy(self) -> str:
        older = "".join(self.topology_policies[:1])
        default = next((new for old, new in _OLDER_POLICIES.items() if older.startswith(old)), "none")
        return self._attribute("topologyManagerPolicy") or default

    @property
    def scope(self) -> str:
        older = "".join(self.topology_policies[:1])
        return self._attribute("topologyManagerScope") or (
            "pod" if older.endswith("PodLevel") else "container"
        )

    def _attribute(self, name: str) -> str:
        return next((attribute.value for attribute in self.attributes if attribute.name == name), "")


class Numa(Frozen):
    """It serves as a cache key. It leaves out `available`, which changes with every pod."""

    smallest: Amounts
    largest: Amounts
    single_zone: bool
    pod_scope: bool

    def __hash__(self) -> int:
        return hash(sum(self.smallest.values()) + sum(self.largest.values()))

    @classmethod
    def of(cls, topology: Topology) -> "Numa":
        amounts = []
        for zone in topology.numa_zones:
            for resource in zone.resources:
                with suppress(QuantityError):  # `nodeshare topology` names what is malformed
                    # A zone without a resource, such as memory-only or empty, does not count for it.
                    if (nanos := parse_quantity(resource.allocatable)) > 0:
                        amounts.append((resource.name, nanos))
        return _numa(tuple(sorted(amounts)), topology.policy == SINGLE_NUMA_NODE, topology.scope == "pod")


@lru_cache(maxsize=8192)
def _numa(ascending: tuple[tuple[str, int], ...], single_zone: bool, pod_scope: bool) -> Numa:
    return Numa(dict(reversed(ascending)), dict(ascending), single_zone, pod_scope)
