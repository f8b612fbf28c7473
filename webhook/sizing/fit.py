"""`fit`: shrinks requests to the room left on the node."""

from webhook.model.nodes import Amounts
from webhook.model.pods import POD_LEVEL, pod_total
from webhook.resources import POD_MINIMUM, round_down, round_up
from webhook.sizing.budget import limit_range_leftover, overhead_of, unit_of
from webhook.sizing.draft import Draft, Part
from webhook.sizing.members import declared_by
from webhook.sizing.notes import Reason
from webhook.sizing.split import floor_of, split, take_pod_level, write


def shrink(draft: Draft, part: Part, room: Amounts) -> None:
    """Limits are final by now, so they stay as the unshrunk requests made them."""
    key, resource = part.key, part.key[1]
    holders = [POD_LEVEL] if part.pod_level else list(part.weights)
    needed = pod_total(draft.subject.pod.spec, draft.sizes, key) + overhead_of(draft, resource)
    held, unit = draft.held(holders, key), unit_of(part)
    minimum = part.rules.bounds.nanos.get((POD_MINIMUM, resource))
    lowest = sum(declared_by(draft, holders, key).values()) if minimum is None else minimum
    if resource in draft.subject.limits.pod:
        lowest = max(lowest, limit_range_leftover(draft, part, limit_is_final=True)[0])
    budget = max(round_down(held - (needed - room.get(resource, 0)), unit), round_up(lowest or 1, unit))
    if budget >= held:
        return

    if part.pod_level:
        budget = take_pod_level(draft, part, budget, unit)
    floors = []
    for name in part.weights:
        floor = floor_of(draft, part, name, unit, limit_is_final=True)
        if minimum is None:
            floor = max(floor, draft.subject.declared[name].nanos.get(key, 0))
        floors.append(-(-floor // unit))
    shares = split(budget // unit, list(part.weights.values()), floors) if floors else []
    for name, share in zip(part.weights, shares, strict=True):
        write(draft, name, key, min(share * unit, draft.sizes[name].nanos[key]))
    if draft.held(holders, key) < held:
        draft.note(Reason.FIT_SHRUNK, f"{resource} requests are shrunk to fit the node", resource)
