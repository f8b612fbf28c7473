"""`fit`: growth comes only from room, so a pod that runs as declared also runs when it is sized."""

from webhook.model.names import CPU, MEMORY
from webhook.model.notes import Note, Reason
from webhook.model.pods import held_by, pod_totals, qos_class, with_keys
from webhook.model.room import Room
from webhook.model.validation import violation
from webhook.resources import LIMITS, REQUESTS, SIDES, Key
from webhook.sizing.bounds.bound import Bound
from webhook.sizing.bounds.room import passed
from webhook.sizing.inputs import Placement
from webhook.sizing.result import Result, left_as_declared, with_sizes_and_notes
from webhook.sizing.rules.repairs import repair
from webhook.sizing.rules.shrinking import lower_limits, lower_requests


def shrink(placement: Placement, result: Result, room: Room) -> Result:
    """Limits still follow the full requests, unless the pod is Guaranteed or a quota counts them."""
    declared = pod_totals(placement.spec, placement.declared)
    for key in _keys(result):
        for bound in passed(room, pod_totals(placement.spec, result.wanted), key):
            ceiling = bound.ceiling or 0
            if bound.reason is Reason.QUOTA:  # a quota is no reason to go below declared
                ceiling = max(ceiling, declared.amount(key))
            # A request holds its limit up, so it goes first under a ceiling on limits too.
            sizes = lower_requests(placement, result, key[1], ceiling, bound.reason is Reason.KARPENTER)
            if key[0] is LIMITS:
                sizes = lower_limits(placement, with_sizes_and_notes(result, sizes), key[1], ceiling)
            if sizes != result.wanted:
                result = with_sizes_and_notes(result, sizes, [_shrunk(key, bound)])
    return result


def drop_remaining_growth(placement: Placement, result: Result, room: Room) -> Result:
    """Steps, floors and ratios can keep growth that has no room. Only a minimum may do that."""
    spec, declared = placement.spec, pod_totals(placement.spec, placement.declared)
    for key in _keys(result):
        totals = pod_totals(spec, result.wanted)
        grows = totals.amount(key) > declared.amount(key)
        for bound in passed(room, totals, key)[:1] if grows else ():
            if not _has_higher_minimum(placement, result, key):
                result = _without_growth(placement, result, key, bound)
            elif bound.reason is not Reason.FIT_SHRUNK:
                message = f"a minimum keeps {key[1]} {key[0]} from shrinking {bound.source}"
                result = with_sizes_and_notes(result, result.wanted, [Note(bound.reason, message, key[1])])
        if any(
            each.reason is Reason.FIT_SHRUNK for each in passed(room, pod_totals(spec, result.wanted), key)
        ):
            message = f"{key[1]} requests still pass the room left on the node"
            result = with_sizes_and_notes(result, result.wanted, [Note(Reason.NO_FIT, message, key[1])])
    if quota := room.quota.refusal(spec, result.wanted):
        for resource in sorted(result.resources & {CPU, MEMORY}):
            cause = f"ResourceQuota {quota} would count the sized pod, and has no room for it"
            result = left_as_declared(result, resource, Reason.QUOTA, cause)
    return result


def _keys(result: Result) -> list[Key]:
    return [(side, resource) for side in SIDES for resource in sorted(result.resources)]


def _shrunk(key: Key, bound: Bound) -> Note:
    return Note(bound.reason, f"{key[1]} {key[0]} are shrunk {bound.source}", key[1])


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
    sizes = repair(placement, sizes, resource, list(sizes))
    same_class = qos_class(sizes) is qos_class(result.wanted)
    if key[0] is REQUESTS and same_class and not violation(placement.spec, sizes, resource, placement.limits):
        return with_sizes_and_notes(result, sizes, [_shrunk(key, bound)])
    return left_as_declared(result, resource, bound.reason, f"it cannot grow, {bound.source}")
