"""Splits a budget between members, above their floors and below their ceilings."""

from collections.abc import Collection
from operator import lt

from webhook.model.names import MEMORY, OVERCOMMITTED
from webhook.model.notes import Reason
from webhook.model.pods import POD_LEVEL
from webhook.model.validation import grain
from webhook.resources import (
    LIMITS,
    MEBI,
    POD_MAXIMUM,
    POD_MINIMUM,
    REQUESTS,
    Key,
    Nanos,
    format_quantity,
    round_down,
)
from webhook.settings.values import Word
from webhook.sizing.draft import Draft, Part, UnsizableError
from webhook.sizing.members import declared_by

MEMORY_LIMIT_FLOOR = 16 * MEBI  # a container runtime cannot start a process in much less


def split(total: int, weights: list[Nanos], floors: list[int]) -> list[int]:
    """Whole shares that add up to `total`, unless the floors alone pass it. The others pay for a floor."""
    shares = _largest_remainder(total, weights)
    while any(map(lt, shares, floors)):
        # A member at its floor has no weight in the next round.
        weights = [0 if share < floor else w for w, share, floor in zip(weights, shares, floors, strict=True)]
        if not any(weights):
            return floors
        paid = sum(floor for floor, weight in zip(floors, weights, strict=True) if not weight)
        rest = _largest_remainder(total - paid, weights)
        shares = [
            share if weight else floor for share, weight, floor in zip(rest, weights, floors, strict=True)
        ]
    return shares


def _largest_remainder(total: int, weights: list[Nanos]) -> list[int]:
    whole, left = sum(weights), total
    shares: list[int] = []
    order = []
    for weight in weights:
        share, remainder = divmod(total * weight, whole)
        order.append((-remainder, len(shares)))  # a tie goes to the earlier member
        shares.append(share)
        left -= share
    if left:
        order.sort()
        for _, index in order[:left]:
            shares[index] += 1
    return shares


def share_out(draft: Draft, part: Part, budget: int, unit: int) -> None:
    """Give each member with a weight its share of the budget."""
    key, resource, weights = part.key, part.key[1], part.weights
    if part.pod_level:
        budget = take_pod_level(draft, part, budget, unit)
    if not weights:
        return
    shares = split(budget // unit, [*weights.values()], floors_of(draft, part, weights, unit))
    if (total := sum(shares) * unit) > budget and not part.pod_level:
        needed, asked = format_quantity(total, resource), format_quantity(budget, resource)
        draft.note(
            Reason.OVER_BUDGET, f"{resource} {key[0]} need {needed}, above the budget of {asked}", resource
        )
    has_ceilings = resource in draft.prepared.limits.container or resource in draft.zone_caps
    for index, name in enumerate(weights):
        share = shares[index] * unit
        write(draft, name, key, _cut(draft, part, name, share, unit) if has_ceilings else share)


def take_pod_level(draft: Draft, part: Part, budget: int, unit: int) -> int:
    """A pod-level value takes the budget. The result is the members', scaled by the same factor."""
    [floor] = floors_of(draft, part, [POD_LEVEL], unit)
    write(draft, POD_LEVEL, part.key, max(budget, floor * unit))
    return round_down(
        sum(part.weights.values()) * budget // draft.prepared.declared[POD_LEVEL].nanos[part.key], unit
    )


def write(draft: Draft, name: str, key: Key, nanos: Nanos) -> None:
    values = draft.sizes[name].nanos
    values[key] = nanos
    if key[1] not in OVERCOMMITTED:
        values[LIMITS, key[1]] = nanos


def floors_of(
    draft: Draft, part: Part, names: Collection[str], unit: int, limit_is_final: bool = False
) -> list[int]:
    """The least that each may get, in whole units."""
    side, resource = part.key
    floors = [1] * len(names)
    if side is LIMITS:
        for index, name in enumerate(names):
            floor = draft.sizes[name].nanos.get((REQUESTS, resource)) or 1
            if resource == MEMORY and floor < MEMORY_LIMIT_FLOOR:
                declared = draft.prepared.declared[name].nanos.get(part.key) or MEMORY_LIMIT_FLOOR
                floor = max(floor, min(declared, MEMORY_LIMIT_FLOOR))
            floors[index] = -(-floor // unit)
    if (constraint := draft.prepared.limits.container.get(resource)) and POD_LEVEL not in names:
        by_ratio = constraint.ratio and meets_ratio_by_request(draft, part, limit_is_final)
        for index, name in enumerate(names):
            limit = draft.held([name], (LIMITS, resource)) if by_ratio else 0
            floor = max(constraint.minimum or 0, constraint.lowest_request(limit, unit))
            floors[index] = max(floors[index], -(-floor // unit))
    return floors


def meets_ratio_by_request(draft: Draft, part: Part, limit_is_final: bool) -> bool:
    """A ratio is met by moving the limit, unless that is not sized."""
    side, resource = part.key
    if side is LIMITS or resource not in OVERCOMMITTED:
        return False
    limits = part.scope.sides[LIMITS]
    if limit_is_final or limits.methods.get(resource, Word.NONE) is Word.NONE:  # a ratio forbids `none`
        return True
    if limits.methods[resource] is not None:
        return False
    total = sum(
        declared_by(draft, [POD_LEVEL] if part.pod_level else part.group.members, (LIMITS, resource)).values()
    )
    bounds = limits.bounds.nanos
    return bounds.get((POD_MINIMUM, resource), total) <= total <= bounds.get((POD_MAXIMUM, resource), total)


def _cut(draft: Draft, part: Part, name: str, share: int, unit: int) -> int:
    """Apply the ceilings. What they cut goes to no one."""
    side, resource = part.key
    ceilings: list[tuple[Nanos, Reason, str]] = []
    if constraint := draft.prepared.limits.container.get(resource):
        if constraint.minimum and share - unit < constraint.minimum <= share:
            draft.note(Reason.LIMIT_RANGE, f"{resource} {side} are held at a LimitRange's minimum", resource)
        if constraint.maximum is not None:
            ceilings.append((constraint.maximum, Reason.LIMIT_RANGE, "a LimitRange's maximum"))
        request = draft.sizes[name].nanos.get((REQUESTS, resource), 0)
        if side is LIMITS and (highest := constraint.highest_limit(request, grain(resource))) is not None:
            ceilings.append((highest, Reason.LIMIT_RANGE, "a LimitRange's ratio"))
    if (cap := draft.zone_caps.get(resource)) and not cap.pod_scope and name in cap.containers:
        ceilings.append((cap.nanos, Reason.NUMA_ZONE, "one NUMA zone"))
    if not ceilings or share <= min(ceilings)[0]:
        return share
    ceiling, reason, what = min(ceilings)
    share = round_down(ceiling, unit)
    floor = floors_of(draft, part, [name], grain(resource))[0] * grain(resource)
    if share < floor and resource not in part.scope.steps:  # no whole Mi between the floor and the ceiling
        share = round_down(ceiling, grain(resource))
    if share < floor:
        raise UnsizableError(Reason.INVALID_RESULT, f"{name} needs more than {what} allows")
    draft.note(reason, f"{resource} {side} are cut to {what}", resource)
    return share
