"""`fit`: growth comes only from room, so a pod that runs as declared also runs when it is sized."""

from msgspec.structs import replace

from webhook.model.names import CPU, MEMORY
from webhook.model.notes import Note, Reason
from webhook.model.pods import (
    POD_LEVEL,
    Qos,
    Sizes,
    held_by,
    overhead_of,
    pod_totals,
    qos_class,
    with_keys,
)
from webhook.model.room import Room
from webhook.model.validation import violation
from webhook.resources import LIMITS, REQUESTS, Key, Nanos, ResourceProperties, round_down, round_up
from webhook.sizing.bounds import limit_range
from webhook.sizing.bounds.bound import Bound, leftover
from webhook.sizing.bounds.room import passed
from webhook.sizing.inputs import Group, Placement
from webhook.sizing.result import Result, left_as_declared, with_sizes_and_notes
from webhook.sizing.rules import repairs
from webhook.sizing.rules.pod_level import covered_share
from webhook.sizing.rules.split import MEMORY_LIMIT_FLOOR, floor_of, split


def shrink(placement: Placement, result: Result, room: Room) -> Result:
    """Limits still follow the full requests, unless the pod is Guaranteed or a quota counts them."""
    declared = pod_totals(placement.spec, placement.declared)
    guaranteed = qos_class(result.wanted) is Qos.GUARANTEED
    for key in [(side, resource) for side in (REQUESTS, LIMITS) for resource in sorted(result.resources)]:
        for bound in passed(room, pod_totals(placement.spec, result.wanted), key):
            ceiling = bound.ceiling or 0
            if bound.reason is Reason.QUOTA:  # a quota is no reason to go below declared
                ceiling = max(ceiling, declared.amount(key))
            if key[0] is LIMITS:
                sizes = _lower_limits(placement, result, key, ceiling)
            else:
                sizes = _lower_requests(placement, result, key, replace(bound, ceiling=ceiling), guaranteed)
            if sizes != result.wanted:
                result = with_sizes_and_notes(result, sizes, [_shrunk(key, bound)])
    return result


def drop_remaining_growth(placement: Placement, result: Result, room: Room) -> Result:
    """Steps, floors and ratios can keep growth that has no room. Only a minimum may do that."""
    spec, declared = placement.spec, pod_totals(placement.spec, placement.declared)
    for key in [(side, resource) for side in (REQUESTS, LIMITS) for resource in sorted(result.resources)]:
        totals = pod_totals(spec, result.wanted)
        if key[1] not in result.resources or not (bounds := passed(room, totals, key)):
            continue
        if totals.amount(key) > declared.amount(key) and not _has_higher_minimum(placement, result, key):
            result = _without_growth(placement, result, key, bounds[0])
        result = with_sizes_and_notes(result, result.wanted, _misfits(placement, result, room, key))
    if quota := room.quota.refusal(spec, result.wanted):
        for resource in sorted(result.resources & {CPU, MEMORY}):
            cause = f"ResourceQuota {quota} would count the sized pod, and has no room for it"
            result = left_as_declared(result, resource, Reason.QUOTA, cause)
    return result


def _shrunk(key: Key, bound: Bound) -> Note:
    return Note(bound.reason, f"{key[1]} {key[0]} are shrunk {bound.source}", key[1])


def _misfits(placement: Placement, result: Result, room: Room, key: Key) -> list[Note]:
    totals, declared = (pod_totals(placement.spec, sizes) for sizes in (result.wanted, placement.declared))
    notes = []
    for bound in passed(room, totals, key):
        if bound.reason is Reason.FIT_SHRUNK:
            notes.append(
                Note(Reason.NO_FIT, f"{key[1]} requests still pass the room left on the node", key[1])
            )
        elif totals.amount(key) > declared.amount(key):
            notes.append(
                Note(bound.reason, f"a minimum keeps {key[1]} {key[0]} from shrinking {bound.source}", key[1])
            )
    return notes


def _has_higher_minimum(placement: Placement, result: Result, key: Key) -> bool:
    """A request's minimum raises the limit too."""
    return any(
        (step.group.rule.minimum or 0) > held_by(placement.declared, step.group.sharing, key)
        for step in result.steps
        if step.group.rule.key in (key, (REQUESTS, key[1]))
    )


def _without_growth(placement: Placement, result: Result, key: Key, bound: Bound) -> Result:
    """The declared requests beside the sized limits where that is valid; else all as declared."""
    resource = key[1]
    sizes = with_keys(result.wanted, [key], placement.declared)
    sizes = repairs.repair(placement, sizes, resource, list(sizes))
    same_class = qos_class(sizes) is qos_class(result.wanted)
    if key[0] is REQUESTS and same_class and not violation(placement.spec, sizes, resource, placement.limits):
        return with_sizes_and_notes(result, sizes, [_shrunk(key, bound)])
    return left_as_declared(result, resource, bound.reason, f"it cannot grow, {bound.source}")


def _lower_requests(placement: Placement, result: Result, key: Key, bound: Bound, guaranteed: bool) -> Sizes:
    sizes = result.wanted
    ceiling = (bound.ceiling or 0) - overhead_of(placement.spec, key[1])
    follow = guaranteed and key[1] in (CPU, MEMORY)
    for step in reversed(result.steps):  # the pod's budget gives way before a container's own
        group = replace(step.group, limit_is_final=not follow, limit_follows=follow)
        if group.rule.key != key or not group.weights:
            continue
        # By now every container has its size, those of later budgets too.
        others = [name for name in placement.containers if name not in group.weights]
        beside = replace(group, others=[] if POD_LEVEL in group.sharing else others)
        most = leftover(placement, beside, sizes, ceiling)
        # A minimum below declared says that the pod can do with less.
        below_declared = group.rule.minimum is not None or bound.reason is Reason.KARPENTER
        floors = {} if below_declared and not placement.halted else placement.declared
        lowest = max(group.rule.minimum or 1, limit_range.pod_floor(placement, group, sizes))
        budget = max(round_down(most, group.rule.unit), round_up(lowest, group.rule.unit))
        if most < held_by(sizes, list(group.weights), key):
            sizes = _lowered(placement, group, sizes, budget, floors)
            if group.covered:
                covered, budget = covered_share(
                    placement, group, sizes[POD_LEVEL].amount(key), group.rule.unit
                )
                sizes = _lowered(placement, covered, sizes, budget, floors)
    return sizes


def _lower_limits(placement: Placement, result: Result, key: Key, ceiling: Nanos) -> Sizes:
    """The containers whose limits grew share what the others leave."""
    sizes, declared = result.wanted, placement.declared
    grown = {
        name: sizes[name].amount(key)
        for name in placement.containers
        if sizes[name].amount(key) > declared[name].amount(key)
    }
    rule = [step.group.rule for step in result.steps if step.group.rule.key[1] == key[1]][-1:]
    excess = pod_totals(placement.spec, sizes).amount(key) - ceiling
    if not (grown and rule and excess > 0):
        return sizes
    group = Group(replace(rule[0], key=key), list(grown), [], [], weights=grown)
    return _lowered(placement, group, sizes, round_down(sum(grown.values()) - excess, rule[0].unit), declared)


def _lowered(placement: Placement, group: Group, sizes: Sizes, budget: int, floors: Sizes) -> Sizes:
    """Splits a smaller budget. No container gets more than it has, nor less than it has in `floors`."""
    key, unit = group.rule.key, group.rule.unit
    least = []
    for name in group.weights:
        floor = max(
            floor_of(placement, group, sizes, name, unit), floors.get(name, ResourceProperties()).amount(key)
        )
        least.append(
            round_up(
                max(floor, MEMORY_LIMIT_FLOOR) if group.limit_follows and key[1] == MEMORY else floor, unit
            )
            // unit
        )
    lowered = sizes.copy()
    shares = split(budget // unit, list(group.weights.values()), least) if least else []
    for name, share in zip(group.weights, shares, strict=True):
        nanos = min(share * unit, sizes[name].amount(key))
        lowered[name] = repairs.sized_to(sizes[name], key, nanos)
        if group.limit_follows and sizes[name].find((LIMITS, key[1])) == sizes[name].find(key):
            lowered[name] = lowered[name].with_amount((LIMITS, key[1]), nanos)
    return lowered
