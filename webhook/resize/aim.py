"""The size that a bound pod is steered to: the wanted one, less the changes that are only noise."""

from fractions import Fraction

from msgspec.structs import replace

from webhook.model.names import OVERCOMMITTED
from webhook.model.nodes import Amounts, Node, NodeShape
from webhook.model.pods import Sizes, pod_total, with_resource
from webhook.model.room import Room
from webhook.model.state import ClusterState
from webhook.resize.holds import Hold, Holds
from webhook.resize.pod import RESIZABLE
from webhook.resources import REQUESTS, Key, ResourceProperties
from webhook.settings.formulas import Formula
from webhook.sizing import Result, size
from webhook.sizing.pod import PreparedPod

TOLERANCE = Fraction(2, 100)
"""How far a node's cpu, memory and storage may move before its pods follow."""


def sized_on(
    prepared: PreparedPod, node: Node, state: ClusterState, room: Amounts | None
) -> tuple[Result, set[str]]:
    """The result, and the resources in it that do not merely stay as declared."""
    result = size(prepared, node, state, _as_room(room))
    return result, set(result.resources)


def _as_room(room: Amounts | None) -> Room | None:
    return (
        None if room is None else Room(ResourceProperties({(REQUESTS, name): n for name, n in room.items()}))
    )


def take_resource(sizes: Sizes, resource: str, source: Sizes) -> None:
    sizes.update(with_resource(sizes, resource, source))


def differing(ours: Sizes, theirs: Sizes) -> list[Key]:
    return sorted({key for name in ours for key, _ in ours[name].nanos.items() ^ theirs[name].nanos.items()})


def keep_unshrunk(aim: Sizes, unshrunk: Sizes, prepared: PreparedPod) -> None:
    """`fit` decides how far a request grows. A node that fills up takes nothing back."""
    for key in differing(aim, unshrunk):
        fitting, now, most = (
            pod_total(prepared.pod.spec, each, key) for each in (aim, prepared.current, unshrunk)
        )
        if fitting <= now < most:
            _take(aim, key, prepared.current)
        elif fitting <= most <= max(now, fitting):  # a NUMA cap can leave the unshrunk value the smaller
            _take(aim, key, unshrunk)


def ignore_wobble(
    aim: Sizes, prepared: PreparedPod, node: Node, state: ClusterState, room: Amounts | None
) -> None:
    """Values stay that these same settings give on a node within the tolerance of this one."""
    keys = [key for key in differing(aim, prepared.current) if key[1] in OVERCOMMITTED]
    if not keys:
        return
    smaller = _on_scaled(prepared, node, state, room, 1 - TOLERANCE)
    nearby = [smaller, aim, _on_scaled(prepared, node, state, None, 1 + TOLERANCE)]

    def is_near(name: str, key: Key) -> bool:
        values = [sizes[name].nanos.get(key, -1) for sizes in nearby]
        return min(values) <= prepared.current[name].nanos.get(key, -1) <= max(values)

    for key in keys:
        if all(is_near(name, key) for name in aim):
            _take(aim, key, prepared.current)
    for name, each in aim.items():  # a request that does move may have passed a limit that stays
        aim[name] = each.force_limit_above_request()


def keep_for_dropped_per(aim: Sizes, prepared: PreparedPod, node: Node, *, same_settings: bool) -> Holds:
    """A device plugin that restarts reports 0 for a while.

    Where the node does not list the resource at all, it may never have had it. Then an edit still counts.
    """
    holds: Holds = {}
    allocatable, spec = node.shape.allocatable, prepared.pod.spec
    for rule in prepared.settings_on(node).all_rules():
        for per, rates in rule.method.rates if isinstance(rule.method, Formula) else ():
            if not allocatable.get(per) and (per in allocatable or same_settings):
                for key in rates.nanos:
                    if pod_total(spec, aim, key) < pod_total(spec, prepared.current, key):
                        take_resource(aim, key[1], prepared.current)
                        holds[Hold.PER_DROPPED] = per
    return holds


def could_grow(aim: Sizes, unshrunk: Sizes, prepared: PreparedPod) -> bool:
    """Whether more room on the node would raise a request."""
    return any(
        pod_total(prepared.pod.spec, aim, key) < pod_total(prepared.pod.spec, unshrunk, key)
        for key in differing(aim, unshrunk)
        if key[0] is REQUESTS and key[1] in RESIZABLE
    )


def _on_scaled(
    prepared: PreparedPod, node: Node, state: ClusterState, room: Amounts | None, factor: Fraction
) -> Sizes:
    def scaled(amounts: Amounts) -> Amounts:
        return amounts | {name: int(amounts[name] * factor) for name in OVERCOMMITTED if name in amounts}

    nearby = ClusterState()
    if numa := state.topologies.get(node.name):
        nearby.topologies[node.name] = replace(
            numa, smallest=scaled(numa.smallest), largest=scaled(numa.largest)
        )
    shape = NodeShape(scaled(node.shape.allocatable), scaled(node.shape.capacity))
    if room:
        room = {
            name: room.get(name, 0) + now - node.shape.allocatable[name]
            for name, now in shape.allocatable.items()
        }
    return size(prepared, replace(node, shape=shape), nearby, _as_room(room)).wanted


def _take(sizes: Sizes, key: Key, source: Sizes) -> None:
    for name, each in sizes.items():
        each.take(key, source[name])
