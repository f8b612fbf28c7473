"""`fit`: shrinks requests to the room left on the node. Limits stay as the full requests made them."""

from msgspec.structs import replace

from webhook.model.nodes import Amounts
from webhook.model.notes import Note, Reason
from webhook.model.pods import POD_LEVEL, Sizes, held_by, overhead_of, pod_total
from webhook.resources import REQUESTS, Nanos, round_down, round_up
from webhook.sizing.bounds import limit_range
from webhook.sizing.bounds.bound import leftover
from webhook.sizing.inputs import Group, Placement
from webhook.sizing.result import Result, with_sizes_and_notes
from webhook.sizing.rules.pod_level import covered_share
from webhook.sizing.rules.repairs import sized_to
from webhook.sizing.rules.split import floor_of, split


def shrink(placement: Placement, result: Result, room: Amounts) -> Result:
    sizes, notes = result.wanted, []
    for step in reversed(result.steps):  # the pod's budget gives way before a container's own
        side, resource = step.group.rule.key
        if side is REQUESTS and resource in result.resources:
            before = sizes
            sizes = _shrunk(
                placement, step.group, sizes, room.get(resource, 0) - overhead_of(placement.spec, resource)
            )
            names = list(step.group.weights)
            if held_by(sizes, names, (side, resource)) < held_by(before, names, (side, resource)):
                notes.append(
                    Note(
                        Reason.FIT_SHRUNK,
                        f"{resource} requests are shrunk for lack of room on the node",
                        resource,
                    )
                )
    return with_sizes_and_notes(result, sizes, notes)


def note_misfits(placement: Placement, result: Result, room: Amounts) -> Result:
    notes = []
    for resource in sorted(result.resources):
        requested = pod_total(placement.spec, result.wanted, (REQUESTS, resource))
        if requested and requested + overhead_of(placement.spec, resource) > room.get(resource, 0):
            notes.append(
                Note(Reason.NO_FIT, f"{resource} requests still pass the room left on the node", resource)
            )
    return with_sizes_and_notes(result, result.wanted, notes)


def _shrunk(placement: Placement, group: Group, sizes: Sizes, ceiling: Nanos) -> Sizes:
    rule, names = group.rule, list(group.weights)
    group = replace(group, limit_is_final=True)
    lowest = held_by(placement.declared, names, rule.key) if rule.minimum is None else rule.minimum
    lowest = max(lowest, limit_range.pod_floor(placement, group, sizes))
    # By now every container has its size, those of later budgets too.
    others = (
        []
        if POD_LEVEL in group.sharing
        else [name for name in placement.containers if name not in group.weights]
    )
    most = leftover(placement, replace(group, others=others), sizes, ceiling)
    budget = max(round_down(most, rule.unit), round_up(lowest or 1, rule.unit))
    if max(most, budget) >= held_by(sizes, names, rule.key):
        return sizes
    sizes = _lowered(placement, group, sizes, budget)
    if group.covered:
        covered, budget = covered_share(placement, group, budget, rule.unit)
        sizes = _lowered(placement, covered, sizes, budget) if covered.weights else sizes
    return sizes


def _lowered(placement: Placement, group: Group, sizes: Sizes, budget: int) -> Sizes:
    key, unit = group.rule.key, group.rule.unit
    floors = [floor_of(placement, group, sizes, name, unit) for name in group.weights]
    if group.rule.minimum is None:
        declared = [round_up(placement.declared[name].amount(key), unit) for name in group.weights]
        floors = list(map(max, floors, declared))
    shares = split(budget // unit, list(group.weights.values()), [floor // unit for floor in floors])
    return sizes | {
        name: sized_to(sizes[name], key, min(share * unit, sizes[name].amount(key)))
        for name, share in zip(group.weights, shares, strict=True)
    }
