"""What the namespace's LimitRanges allow: of type Pod for a budget, and of type Container for a share."""

from fractions import Fraction

from webhook.model.limit_ranges import Constraint
from webhook.model.names import OVERCOMMITTED
from webhook.model.notes import Reason
from webhook.model.pods import POD_LEVEL, Sizes, amounts_by_name, held_by
from webhook.model.validation import grain, limit_range_total
from webhook.resources import LIMITS, REQUESTS, Nanos, ResourceProperties
from webhook.settings.parse import Rule
from webhook.settings.values import Word
from webhook.sizing.bounds.bound import Bound, budget_within, leftover
from webhook.sizing.inputs import Group, Placement


def on_budget(placement: Placement, group: Group, sizes: Sizes) -> tuple[list[Bound], list[Bound]]:
    """The floors, and the ceilings."""
    resource = group.rule.key[1]
    constraint = placement.limits.pod.get(resource)
    # The API server overlooks pod-level huge pages.
    if constraint is None or (POD_LEVEL in group.sharing and resource not in OVERCOMMITTED):
        return [], []
    floor = Bound(Reason.LIMIT_RANGE, "what a LimitRange needs", floor=pod_floor(placement, group, sizes))
    ceilings = sorted(_pod_ceilings(placement, group, sizes, constraint))[:1]
    return [floor], [
        Bound(Reason.LIMIT_RANGE, "what a LimitRange leaves the pod", ceiling=n) for n in ceilings
    ]


def on_container(placement: Placement, group: Group, sizes: Sizes, name: str, unit: int) -> list[Bound]:
    side, resource = group.rule.key
    constraint = placement.limits.container.get(resource)
    if constraint is None or name == POD_LEVEL:
        return []
    size = sizes[name]
    found = [
        Bound(Reason.LIMIT_RANGE, "a LimitRange's minimum", floor=constraint.minimum),
        Bound(Reason.LIMIT_RANGE, "a LimitRange's maximum", ceiling=constraint.maximum),
    ]
    if side is LIMITS:
        highest = constraint.highest_limit(size.amount((REQUESTS, resource)), grain(resource))
        found.append(Bound(Reason.LIMIT_RANGE, "a LimitRange's ratio", ceiling=highest))
    elif constraint.ratio and _request_meets_ratio(placement, group):
        lowest = constraint.lowest_request(size.amount((LIMITS, resource)), unit)
        found.append(Bound(Reason.LIMIT_RANGE, "", floor=lowest))
    return found


def pod_floor(placement: Placement, group: Group, sizes: Sizes) -> Nanos:
    key = group.rule.key
    constraint = placement.limits.pod.get(key[1])
    if constraint is None or not group.last:  # a later budget may yet make up the difference
        return 0
    least = constraint.minimum or 0
    if constraint.ratio and key[0] is REQUESTS and _request_meets_ratio(placement, group):
        limits = limit_range_total(placement.spec, sizes, (LIMITS, key[1]))
        least = max(least, constraint.lowest_request(limits or 0, grain(key[1])))
    return least - held_by(sizes, group.others, key)


def _pod_ceilings(placement: Placement, group: Group, sizes: Sizes, constraint: Constraint) -> list[Nanos]:
    side, resource = group.rule.key
    ceilings = []
    if constraint.maximum is not None:
        ceilings.append(leftover(placement, group, sizes, constraint.maximum))
        if side is REQUESTS:
            ceilings += _ceilings_from_limits(placement, group, sizes, constraint.maximum)
    if side is LIMITS and group.last:
        requests = limit_range_total(placement.spec, sizes, (REQUESTS, resource))
        if highest := constraint.highest_limit(requests or 0, grain(resource)):
            ceilings.append(leftover(placement, group, sizes, highest))
    return ceilings


def _ceilings_from_limits(placement: Placement, group: Group, sizes: Sizes, maximum: int) -> list[Nanos]:
    """A request raises its limit with it, and the limits count against the same maximum."""
    key, weights = (LIMITS, group.rule.key[1]), group.weights
    if POD_LEVEL in sizes and key in sizes[POD_LEVEL]:
        return []
    limits = amounts_by_name(sizes, list(weights), key)
    limit_rule = _limit_rule(placement, group)
    if limit_rule and limit_rule.method is not None:  # the declared limits are about to go
        limits = dict.fromkeys(limits, 0)
    others = [name for name in group.others + group.sharing if name not in weights]
    left = maximum - held_by(sizes, others, key) - sum(limits.values())
    # The limits that are raised first are the lowest for their weight.
    order = sorted(limits, key=lambda name: Fraction(limits[name], weights[name]))
    ceilings = []
    for count, name in enumerate(order, 1):
        left += limits[name]
        ceilings.append(budget_within(group, order[:count], left))
    return ceilings


def _request_meets_ratio(placement: Placement, group: Group) -> bool:
    """A ratio is met by moving the limit, unless no rule is going to move that."""
    if group.limit_follows or group.rule.key[1] not in OVERCOMMITTED:
        return False
    rule = _limit_rule(placement, group)
    if group.limit_is_final or rule is None or rule.method is Word.NONE:  # a ratio forbids `none`
        return True
    declared = ResourceProperties({rule.key: held_by(placement.declared, group.sharing, rule.key)})
    return rule.method is None and declared.clamp(rule.bounds) == declared


def _limit_rule(placement: Placement, group: Group) -> Rule | None:
    """The rule for the limits of the same containers."""
    container, resource = group.rule.container, group.rule.key[1]
    rules = placement.settings.rules.get(resource, ())
    return next((each for each in rules if each.container == container and each.key[0] is LIMITS), None)
