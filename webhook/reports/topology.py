"""Each node's NUMA zones: what they hold, what is malformed, and what changed since a snapshot."""

import time
from collections import Counter
from collections.abc import Iterator
from typing import Literal

import msgspec

from webhook.cluster.files import Files
from webhook.cluster.kinds import TOPOLOGIES
from webhook.cluster.pods import field_value
from webhook.cluster.source import Source
from webhook.model.names import CPU
from webhook.model.topology import Topology, Zone, ZoneResource
from webhook.reports.errors import ReportError
from webhook.resources import Quantity, QuantityError, format_quantity, parse_quantity, quoted

POLL_SECONDS = 1


class ZoneReport(msgspec.Struct):
    """Quantities by resource. One that does not parse is left out, and named among the problems."""

    name: str
    available: dict[str, str]
    allocatable: dict[str, str]
    capacity: dict[str, str]
    costs: dict[str, int]

    @property
    def empty(self) -> list[str]:
        """The resources that it lists with no capacity, as a GPU's memory zone lists cpu."""
        return [resource for resource, quantity in self.capacity.items() if quantity == "0"]


class ZoneChange(msgspec.Struct):
    """Of what is available."""

    zone: str
    resource: str
    before: str
    after: str
    direction: Literal["more", "less", "equal"]


class NodeTopology(msgspec.Struct):
    node: str
    policy: str
    scope: str
    valid: bool
    problems: list[str]
    zones: list[ZoneReport]
    changes: list[ZoneChange] = []
    unchanged: list[ZoneChange] = []
    not_comparable: list[str] = []


class TopologyReport(msgspec.Struct):
    nodes: list[NodeTopology]
    gone: list[str] = []
    """Nodes that only the earlier snapshot has."""


def topology(source: Source, node: str | None = None, against: Source | None = None) -> TopologyReport:
    """Every node that has a NodeResourceTopology, or one; compared with an earlier source, if given."""
    earlier = None if against is None else _read(against, node)
    if against and earlier is None:
        raise ReportError("the snapshot to compare with holds no NodeResourceTopologies")
    now = _read(source, node)
    if now is None:
        raise ReportError(
            "the snapshot holds no NodeResourceTopologies"
            if isinstance(source, Files)
            else f"the cluster has no NodeResourceTopology CRD ({TOPOLOGIES.plural}.{TOPOLOGIES.group})"
        )
    if node is not None and not now:
        raise ReportError(f"node {quoted(node, 253)} has no NodeResourceTopology")
    if earlier is not None:
        for name, report in now.items():
            _compare(report, earlier.get(name))
    return TopologyReport([now[name] for name in sorted(now)], sorted((earlier or {}).keys() - now.keys()))


def wait_for(source: Source, resource: str, node: str | None = None, seconds: float = 60) -> bool:
    """Whether a zone of the node, or of any node, has the resource in time. Files are read once."""
    deadline = time.monotonic() + (0 if isinstance(source, Files) else seconds)
    while True:
        reports = (_read(source, node) or {}).values()
        if any(zone.capacity.get(resource, "0") != "0" for report in reports for zone in report.zones):
            return True
        if (left := deadline - time.monotonic()) <= 0:
            return False
        time.sleep(min(left, POLL_SECONDS))


def _read(source: Source, node: str | None) -> dict[str, NodeTopology] | None:
    reports = {}
    node = node and node.removeprefix("node/")

    def keep(obj: Topology) -> None:
        if node in (None, name := obj.metadata.name):
            problems = list(_problems(obj))
            zones = [_zone(zone) for zone in obj.numa_zones]
            reports[name] = NodeTopology(name, obj.policy, obj.scope, not problems, problems, zones)

    hint = {"fieldSelector": f"metadata.name={field_value(node)}"} if node else None
    return reports if source.read(TOPOLOGIES, keep, hint=hint) else None


def _zone(zone: Zone) -> ZoneReport:
    available, allocatable, capacity = (
        {
            each.name: format_quantity(nanos, each.name)
            for each in zone.resources
            if (nanos := _parsed(getattr(each, field))) is not None
        }
        for field in ("available", "allocatable", "capacity")
    )
    return ZoneReport(zone.name, available, allocatable, capacity, {c.name: c.value for c in zone.costs})


def _parsed(quantity: Quantity) -> int | None:
    try:
        return parse_quantity(quantity)
    except QuantityError:
        return None


def _problems(obj: Topology) -> Iterator[str]:
    zones = obj.numa_zones
    if not zones:
        yield "there is no zone of type Node"
    yield from (f"zone {name} is listed twice" for name in _repeated([zone.name for zone in zones]))
    for zone in zones:
        yield from (f"zone {zone.name}: {problem}" for problem in _zone_problems(zone))


def _zone_problems(zone: Zone) -> Iterator[str]:
    if not zone.costs:
        yield "it has no costs"
    for cost in zone.costs:
        if not cost.name:
            yield "a cost has no name"
        if cost.value < 0:
            yield f"the cost to {cost.name or 'a zone'} is negative: {cost.value}"
    names = [resource.name for resource in zone.resources]
    if CPU not in names:
        yield "it has no cpu"
    yield from (f"{name} is listed twice" for name in _repeated(names))
    for resource in zone.resources:
        yield from (f"{resource.name} {problem}" for problem in _resource_problems(resource))


def _resource_problems(resource: ZoneResource) -> Iterator[str]:
    previous: tuple[str, int] | None = None
    for field in ("available", "allocatable", "capacity"):
        text = getattr(resource, field)
        nanos = _parsed(text)
        if nanos is None:
            yield f"has no {field}" if text == "" else f"{field} {quoted(text)} is not a quantity"
            continue
        if nanos < 0:
            yield f"{field} is negative: {text}"
        elif previous and previous[1] > nanos:
            yield f"{previous[0]} is above {field} ({text})"
        previous = f"{field} ({text})", nanos


def _repeated(names: list[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def _compare(report: NodeTopology, earlier: NodeTopology | None) -> None:
    if earlier is None:
        report.not_comparable.append("the node is not in the earlier snapshot")
        return
    old, new = ({zone.name: zone.available for zone in each.zones} for each in (earlier, report))
    for zone in new | old:
        if zone not in old or zone not in new:
            report.not_comparable.append(f"zone {zone} {'is new' if zone in new else 'is gone'}")
            continue
        for resource in new[zone] | old[zone]:
            before, after = old[zone].get(resource), new[zone].get(resource)
            if before is None or after is None:
                report.not_comparable.append(f"{resource} in zone {zone} {'is new' if after else 'is gone'}")
            elif before == after:
                report.unchanged.append(ZoneChange(zone, resource, before, after, "equal"))
            else:
                more = parse_quantity(after) > parse_quantity(before)
                report.changes.append(ZoneChange(zone, resource, before, after, "more" if more else "less"))
