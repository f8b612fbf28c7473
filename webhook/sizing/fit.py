"""`fit`: shrinks requests to the room left on the node."""

from msgspec.structs import replace

from webhook.model.nodes import Amounts
from webhook.model.notes import Reason
from webhook.model.pods import POD_LEVEL, long_running, pod_total
from webhook.resources import POD_MINIMUM, REQUESTS, round_down, round_up
from webhook.sizing.draft import Draft, Part
from webhook.sizing.members import declared_by
from webhook.sizing.split import floors_of, split, take_pod_level, write
from webhook.sizing.walls import leftover, limit_range_least, overhead_of


def shrink(draft: Draft, part: Part, room: Amounts) -> None:
    """Limits are final by now, so they stay as the unshrunk requests made them."""
    key, resource = part.key, part.key[1]
    holders = [POD_LEVEL] if part.pod_level else list(part.weights)
    held, unit = draft.held(holders, key), part.unit
    minimum = part.rules.bounds.nanos.get((POD_MINIMUM, resource))
    lowest = sum(declared_by(draft, holders, key).values()) if minimum is None else minimum
    if resource in draft.prepared.limits.pod:
        lowest = max(lowest, limit_range_least(draft, part, limit_is_final=True))
    # By now every container has its size, those of later budgets too.
    beside = [each.name for each in long_running(draft.prepared.pod.spec) if each.name not in part.weights]
    whole = replace(part, group=replace(part.group, beside=beside))
    most = leftover(draft, whole, room.get(resource, 0) - overhead_of(draft, resource))
    budget = max(round_down(most, unit), round_up(lowest or 1, unit))
    if most >= held or budget >= held:
        return

    if part.pod_level:
        budget = take_pod_level(draft, part, budget, unit)
    floors = floors_of(draft, part, part.weights, unit, limit_is_final=True)
    if minimum is None:
        declared = [draft.prepared.declared[name].nanos.get(key, 0) for name in part.weights]
        floors = [max(floor, -(-nanos // unit)) for floor, nanos in zip(floors, declared, strict=True)]
    shares = split(budget // unit, list(part.weights.values()), floors) if floors else []
    for name, share in zip(part.weights, shares, strict=True):
        write(draft, name, key, min(share * unit, draft.sizes[name].nanos[key]))
    if draft.held(holders, key) < held:
        draft.note(
            Reason.FIT_SHRUNK, f"{resource} requests are shrunk for lack of room on the node", resource
        )


def note_misfits(draft: Draft, room: Amounts) -> None:
    for resource in sorted(draft.sized):
        requested = pod_total(draft.prepared.pod.spec, draft.sizes, (REQUESTS, resource))
        if requested and requested + overhead_of(draft, resource) > room.get(resource, 0):
            draft.note(Reason.NO_FIT, f"{resource} requests still pass the room left on the node", resource)
