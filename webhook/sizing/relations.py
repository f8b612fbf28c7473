"""Limits that follow from requests: `2x request`, `keep-ratio` and `none`."""

from webhook.model.limit_ranges import NamespaceLimits
from webhook.model.names import OVERCOMMITTED
from webhook.model.notes import Reason
from webhook.model.pods import POD_LEVEL
from webhook.resources import LIMITS, ONE, REQUESTS, Nanos, exact
from webhook.settings.values import Factor, Word
from webhook.sizing.draft import Draft, Part
from webhook.sizing.members import declared_by
from webhook.sizing.split import floors_of


def related_limits(draft: Draft, part: Part, relation: Factor | Word) -> dict[str, Nanos]:
    """The exact limit of each holder that has what the relation needs."""
    resource = part.key[1]
    limits: dict[str, Nanos] = {}
    for name in [POD_LEVEL] if part.pod_level else part.group.members:
        request = draft.sizes[name].nanos.get((REQUESTS, resource))
        if isinstance(relation, Factor):
            times, over = relation.nanos, ONE
        else:
            declared = draft.prepared.declared[name].nanos
            times, over = declared.get(part.key, 0), int(declared.get((REQUESTS, resource), 0))
        if request and times and over:
            limits[name] = exact(request * times, over)
        else:
            lacks = "a request" if isinstance(relation, Factor) else "a declared request and limit"
            draft.note(Reason.LIMIT_KEPT, f"a container without {lacks} keeps its {resource} limit", resource)
    return limits


def is_as_declared(draft: Draft, part: Part, limits: dict[str, Nanos]) -> bool:
    """Then rounding would only change a `100M` that nobody asked to change."""
    return part.key[1] not in part.scope.steps and limits == declared_by(draft, list(limits), part.key)


def in_units(draft: Draft, part: Part, limits: dict[str, Nanos]) -> dict[str, Nanos]:
    """Each limit rounded by itself, so that no member pays for another's floor."""
    floors = zip(limits, floors_of(draft, part, limits, part.unit), strict=True)
    return {name: max(limits[name] // part.unit, floor) * part.unit for name, floor in floors}


def remove_limits(draft: Draft, part: Part) -> None:
    resource = part.key[1]
    if not can_remove_limit(draft.prepared.limits, resource):
        draft.note(
            Reason.LIMIT_KEPT, f"the {resource} limit stays: a LimitRange or a quota needs it", resource
        )
        return
    for name in part.group.members + [POD_LEVEL] * part.pod_level:
        draft.sizes[name].nanos.pop(part.key, None)


def can_remove_limit(limits: NamespaceLimits, resource: str) -> bool:
    constraints = (limits.container.get(resource), limits.pod.get(resource))
    needed = resource in limits.quota or any(each and each.needs_limit for each in constraints)
    return resource in OVERCOMMITTED and not needed and (LIMITS, resource) not in limits.defaults.nanos
