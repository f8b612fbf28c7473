"""What a cap on the whole pod leaves for the members of one budget."""

from collections.abc import Container
from fractions import Fraction

from webhook.model.pods import POD_LEVEL, is_sidecar
from webhook.model.validation import grain, limit_range_total
from webhook.resources import LIMITS, REQUESTS, Nanos, parse_quantity, round_down
from webhook.sizing.draft import Draft, Part
from webhook.sizing.split import meets_ratio_by_request


def leftover(draft: Draft, part: Part, wall: Nanos, counted: Container[str] | None = None) -> Nanos:
    """The largest budget with which the pod's total stays within `wall`, counting only `counted` if given."""
    if part.pod_level:
        return wall
    key, beside = part.key, part.group.beside
    most = wall
    if beside:
        most -= draft.held(beside if counted is None else [name for name in beside if name in counted], key)
    # An init container runs beside the sidecars before it, and those may be members.
    running: Nanos = 0
    members = []
    for container in draft.prepared.pod.spec.init_containers:
        if counted is not None and container.name not in counted:
            continue
        nanos = draft.sizes[container.name].nanos.get(key, 0)
        if container.name in part.weights:
            members.append(container.name)
        elif is_sidecar(container):
            running += nanos
        elif members:
            weight = sum(part.weights[name] for name in members)
            most = min(most, _budget_within(part, wall - running - nanos, weight, len(members)))
    return most


def overhead_of(draft: Draft, resource: str) -> int:
    overhead = draft.prepared.pod.spec.overhead
    return parse_quantity(overhead.get(resource, 0)) if overhead else 0


def limit_range_least(draft: Draft, part: Part, *, limit_is_final: bool = False) -> Nanos:
    """The least that LimitRanges of type Pod need of the members."""
    resource = part.key[1]
    constraint = draft.prepared.limits.pod[resource]
    if not part.group.last:  # later members may yet make up the difference
        return 0
    least = constraint.minimum or 0
    if constraint.ratio and meets_ratio_by_request(draft, part, limit_is_final):
        limits = limit_range_total(draft.prepared.pod.spec, draft.sizes, (LIMITS, resource))
        least = max(least, constraint.lowest_request(limits or 0, grain(resource)))
    return least if part.pod_level else least - draft.held(part.group.beside, part.key)


def limit_range_most(draft: Draft, part: Part) -> Nanos | None:
    """The most that LimitRanges of type Pod leave for the members."""
    side, resource = part.key
    constraint, walls = draft.prepared.limits.pod[resource], []
    if constraint.maximum is not None:
        walls.append(leftover(draft, part, constraint.maximum))
        if side is REQUESTS and not part.pod_level:
            walls += _leftovers_for_limits(draft, part, constraint.maximum)
    if side is LIMITS and part.group.last:
        requests = limit_range_total(draft.prepared.pod.spec, draft.sizes, (REQUESTS, resource))
        if highest := constraint.highest_limit(requests or 0, grain(resource)):
            walls.append(leftover(draft, part, highest))
    return min(walls, default=None)


def _leftovers_for_limits(draft: Draft, part: Part, maximum: int) -> list[Nanos]:
    """A request lifts its limit with it, and the limits count against the same maximum."""
    resource, weights = part.key[1], part.weights
    key = (LIMITS, resource)
    if POD_LEVEL in draft.sizes and key in draft.sizes[POD_LEVEL].nanos:
        return []
    limits = {name: nanos for name in weights if (nanos := draft.sizes[name].nanos.get(key))}
    others = [name for name in (*part.group.beside, *part.group.members) if name not in weights]
    room = maximum - draft.held(others, key)
    if part.scope.sides[LIMITS].methods.get(resource) is not None:  # the declared limits are about to go
        limits = dict.fromkeys(limits, 0)
    # The limits that are lifted first are the lowest for their weight.
    room -= sum(limits.values())
    weight: Nanos = 0
    leftovers = []
    for count, name in enumerate(sorted(limits, key=lambda name: Fraction(limits[name], weights[name])), 1):
        room, weight = room + limits[name], weight + weights[name]
        leftovers.append(_budget_within(part, room, weight, count))
    return leftovers


def _budget_within(part: Part, room: Nanos, weight: Nanos, count: int) -> Nanos:
    """The largest budget of which `count` members of this weight get no more than `room`."""
    if count == len(part.weights):
        return room
    unit = part.unit  # each may win a remainder
    return (round_down(room, unit) - (count - 1) * unit) * sum(part.weights.values()) // weight
