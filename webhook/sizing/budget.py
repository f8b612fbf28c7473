"""How much one side of a resource gets in all."""

from collections.abc import Mapping

from webhook.model.names import OVERCOMMITTED, VCUDA_MEMORY
from webhook.model.nodes import Node
from webhook.model.notes import Reason
from webhook.model.validation import grain
from webhook.resources import (
    LARGEST,
    MEBI,
    ONE,
    POD_MAXIMUM,
    POD_MINIMUM,
    REQUESTS,
    Nanos,
    ResourceProperties,
    format_quantity,
    round_down,
    round_up,
)
from webhook.settings.parse import SideRules
from webhook.sizing.draft import Draft, Part, UnsizableError
from webhook.sizing.walls import leftover, limit_range_least, limit_range_most, overhead_of

_ALLOCATABLE = (Reason.ALLOCATABLE, "the node's allocatable")


def formula_values(rules: SideRules, basis: Mapping[str, Nanos]) -> ResourceProperties:
    """What the fractions and formulas of one side come to on this basis."""
    values = rules.shares * ResourceProperties({key: basis.get(key[1], 0) for key in rules.shares.nanos})
    if rules.amounts.nanos:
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


def budget_of(draft: Draft, part: Part, clamped: Nanos) -> tuple[int, int]:
    """The budget and its unit, from a value that lies within the settings' bounds."""
    side, resource = part.key
    bounds = part.rules.bounds.nanos
    low, high = bounds.get((POD_MINIMUM, resource), 0), bounds.get((POD_MAXIMUM, resource), LARGEST)
    walls = _node_walls(draft, part, draft.node, low) if draft.node else []
    if resource in draft.prepared.limits.pod and (resource in OVERCOMMITTED or not part.pod_level):
        least, most = limit_range_least(draft, part), limit_range_most(draft, part)
        if most is not None:
            walls.append((most, Reason.LIMIT_RANGE, "what a LimitRange leaves the pod"))
        if clamped < least:
            draft.note(
                Reason.LIMIT_RANGE, f"{resource} {side} are raised to what a LimitRange needs", resource
            )
        clamped, low, high = max(clamped, least), max(low, least), high if high >= least else LARGEST
    source = "what excluded containers leave" if part.group.excluded else "what the settings give"
    for most, reason, what in walls:
        if most < clamped:
            draft.note(reason, f"{resource} {side} are cut to {what}", resource)
            clamped, low, source = most, low if low <= most else 0, what
        if most < high:
            high = most

    if clamped > LARGEST:
        raise UnsizableError(Reason.INVALID_RESULT, "its budget is too large for a quantity")
    if resource == VCUDA_MEMORY and 0 < clamped < ONE <= high:
        clamped = ONE
    unit = part.unit
    if unit == MEBI and round_up(low or 1, unit) > high and resource not in part.scope.steps:
        unit = grain(resource)
    budget = round_down(clamped, unit)
    if budget < low:
        budget += unit
    if budget <= 0 or clamped <= 0:
        cause = f"{source} for its {side} is less than {format_quantity(unit, resource)}"
        raise UnsizableError(Reason.ZERO_BUDGET, cause)
    if budget > high:
        raise UnsizableError(
            Reason.NO_STEP, f"no multiple of {format_quantity(unit, resource)} lies within its bounds"
        )
    return budget, unit


def _node_walls(draft: Draft, part: Part, node: Node, minimum: Nanos) -> list[tuple[Nanos, Reason, str]]:
    """The most that the node allows the members, and why."""
    side, resource = part.key
    has = node.shape.allocatable.get(resource, 0)
    if has <= 0:
        raise UnsizableError(Reason.NODE_LACKS, "the node has none")
    walls: list[tuple[Nanos, Reason, str]] = []
    if side is REQUESTS:
        walls.append((leftover(draft, part, has - overhead_of(draft, resource)), *_ALLOCATABLE))
    if minimum and minimum > (walls[0][0] if walls else has):
        beside = "" if minimum > has else " beside the rest of the pod"
        cause = f"the minimum of {format_quantity(minimum, resource)} is more than the node has{beside}"
        raise UnsizableError(Reason.MINIMUM_ABOVE_NODE, cause)
    if (cap := draft.zone_caps.get(resource)) and cap.pod_scope:
        walls.append((leftover(draft, part, cap.nanos, cap.containers), Reason.NUMA_ZONE, "one NUMA zone"))
    return walls
