"""How much one side of a resource gets in all."""

from collections.abc import Mapping

from webhook.model.names import CORES_PER_CARD, MEMORY, STORAGE, VCUDA_CORE, VCUDA_MEMORY
from webhook.model.pods import pod_total
from webhook.model.validation import grain
from webhook.resources import (
    LIMITS,
    MEBI,
    ONE,
    POD_MAXIMUM,
    POD_MINIMUM,
    REQUESTS,
    Nanos,
    ResourceProperties,
    format_quantity,
    parse_quantity,
    round_down,
    round_up,
)
from webhook.sizing.draft import Draft, Part, UnsizableError
from webhook.sizing.notes import Reason
from webhook.sizing.settings import SideRules
from webhook.sizing.split import meets_ratio_by_request

LARGEST = (2**63 - 1) * ONE  # the API server counts in 64 bits
_CARD = CORES_PER_CARD * ONE


def formula_values(rules: SideRules, basis: Mapping[str, Nanos]) -> ResourceProperties:
    """What the fractions and formulas of one side come to on this basis."""
    values = rules.shares * ResourceProperties({key: basis.get(key[1], 0) for key in rules.shares.nanos})
    if rules.amounts:
        values += rules.amounts
    for per, rates in rules.rates.items():
        values += rates.scaled(basis.get(per, 0))
    return values


def deductions(draft: Draft, parts: list[Part]) -> ResourceProperties:
    """What excluded containers hold. A pod-level value covers them, so it deducts nothing."""
    return ResourceProperties(
        {
            part.key: draft.held(part.group.excluded, part.key)
            for part in parts
            if part.group.excluded and not part.pod_level and part.key in part.rules.shares.nanos
        }
    )


def unit_of(part: Part) -> int:
    resource = part.key[1]
    if step := part.scope.steps.get(resource):
        return step
    if resource in (MEMORY, STORAGE):
        return MEBI
    # Rounding down to whole cards afterwards could pass such a minimum.
    if resource == VCUDA_CORE and part.rules.bounds.nanos.get((POD_MINIMUM, resource), 0) > _CARD:
        return _CARD
    return grain(resource)


def budget_of(draft: Draft, part: Part, clamped: Nanos) -> tuple[int, int]:
    """The budget and its unit, from a value that lies within the settings' bounds."""
    side, resource = part.key
    bounds = part.rules.bounds.nanos
    low, high = bounds.get((POD_MINIMUM, resource), 0), bounds.get((POD_MAXIMUM, resource), LARGEST)
    walls = _node_walls(draft, part, low) if draft.node else []
    if resource in draft.subject.limits.pod:
        least, most = limit_range_leftover(draft, part)
        walls.append((most, Reason.LIMIT_RANGE, "what a LimitRange leaves the pod"))
        if clamped < least:
            draft.note(
                Reason.LIMIT_RANGE, f"{resource} {side} are raised to what a LimitRange needs", resource
            )
        clamped, low, high = max(clamped, least), max(low, least), high if high >= least else LARGEST
    for most, reason, what in walls:
        if clamped > most:
            draft.note(reason, f"{resource} {side} are cut to {what}", resource)
            clamped, low = most, low if low <= most else 0
        high = min(high, most)

    if clamped > LARGEST:
        raise UnsizableError(Reason.INVALID_RESULT, "its budget is too large for a quantity")
    if resource == VCUDA_MEMORY and 0 < clamped < ONE <= high:
        clamped = ONE
    unit = unit_of(part)
    if unit == MEBI and round_up(low or 1, unit) > high and resource not in part.scope.steps:
        unit = grain(resource)
    budget = max(round_down(clamped, unit), round_up(low, unit))
    if budget <= 0 or clamped <= 0:
        raise UnsizableError(
            Reason.ZERO_BUDGET, f"its budget for {side} is less than {format_quantity(unit, resource)}"
        )
    if budget > high:
        raise UnsizableError(
            Reason.NO_STEP, f"no multiple of {format_quantity(unit, resource)} lies within its bounds"
        )
    return budget, unit


def overhead_of(draft: Draft, resource: str) -> int:
    overhead = draft.subject.pod.spec.overhead
    return parse_quantity(overhead.get(resource, 0)) if overhead else 0


def _node_walls(draft: Draft, part: Part, minimum: Nanos) -> list[tuple[Nanos, Reason, str]]:
    """The most that the node allows the members, and why."""
    assert draft.node
    side, resource = part.key
    has: Nanos = draft.node.shape.allocatable.get(resource, 0)
    if has <= 0:
        raise UnsizableError(Reason.NODE_LACKS, "the node has none")
    beside = [] if part.pod_level else part.group.beside
    walls = []
    if side is REQUESTS:
        has -= draft.held(beside, part.key) + overhead_of(draft, resource)
        walls.append((has, Reason.ALLOCATABLE, "the node's allocatable"))
    if minimum > max(has, 0):
        raise UnsizableError(
            Reason.MINIMUM_ABOVE_NODE,
            f"the minimum of {format_quantity(minimum, resource)} is more than the node has",
        )
    if (cap := draft.zone_caps.get(resource)) and cap.pod_scope:
        aligned = [name for name in beside if name in cap.containers]
        walls.append((cap.nanos - draft.held(aligned, part.key), Reason.NUMA_ZONE, "one NUMA zone"))
    return walls


def limit_range_leftover(draft: Draft, part: Part, *, limit_is_final: bool = False) -> tuple[Nanos, Nanos]:
    """The least and the most that LimitRanges of type Pod leave for the members."""
    side, resource = part.key
    constraint, spec = draft.subject.limits.pod[resource], draft.subject.pod.spec
    least: Nanos = 0
    most: Nanos = LARGEST if constraint.maximum is None else constraint.maximum
    if part.group.last:  # or later members may yet make up the difference
        least = constraint.minimum or 0
        if side is LIMITS:
            requests = pod_total(spec, draft.sizes, (REQUESTS, resource))
            most = min(most, constraint.highest_limit(requests, grain(resource)) or most)
        elif constraint.ratio and meets_ratio_by_request(draft, part, limit_is_final):
            limits = pod_total(spec, draft.sizes, (LIMITS, resource))
            least = max(least, constraint.lowest_request(limits, grain(resource)))
    beside = 0 if part.pod_level else draft.held(part.group.beside, part.key)
    return least - beside, most - beside
