"""A bound, and what a ceiling on the whole pod leaves for one budget."""

from webhook.model.notes import Reason
from webhook.model.pods import Sizes, held_by, is_sidecar
from webhook.resources import Frozen, Nanos, round_down
from webhook.sizing.inputs import Group, Placement


class Bound(Frozen):
    reason: Reason
    source: str
    """For the note, as in "are cut to SOURCE". A floor without one gets no note."""
    floor: Nanos | None = None
    ceiling: Nanos | None = None


def leftover(
    placement: Placement, group: Group, sizes: Sizes, ceiling: Nanos, counted: frozenset[str] | None = None
) -> Nanos:
    """The largest budget that keeps the pod's total within `ceiling`. If given, only `counted` count."""
    key = group.rule.key
    others = group.others if counted is None else [name for name in group.others if name in counted]
    most = ceiling - held_by(sizes, others, key)
    # An init container runs beside the sidecars before it, and those may share this budget.
    running: Nanos = 0
    sidecars = []
    for container in placement.spec.init_containers:
        if counted is not None and container.name not in counted:
            continue
        nanos = sizes[container.name].amount(key)
        if container.name in group.weights:
            sidecars.append(container.name)
        elif is_sidecar(container):
            running += nanos
        elif sidecars:
            most = min(most, budget_within(group, sidecars, ceiling - running - nanos))
    return most


def budget_within(group: Group, names: list[str], ceiling: Nanos) -> Nanos:
    """The largest budget of which these containers together get no more than `ceiling`."""
    if len(names) == len(group.weights):
        return ceiling
    unit, weight = group.rule.unit, sum([group.weights[name] for name in names])
    remainders = (len(names) - 1) * unit  # each may win a left-over unit
    return (round_down(ceiling, unit) - remainders) * sum(group.weights.values()) // weight
