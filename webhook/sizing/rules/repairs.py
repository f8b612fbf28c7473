"""Rule 4: the only changes to values that no setting names."""

from webhook.model.names import OVERCOMMITTED
from webhook.model.pods import Sizes
from webhook.resources import LIMITS, REQUESTS, Key, Nanos, ResourceProperties
from webhook.sizing.inputs import Placement


def sized_to(size: ResourceProperties, key: Key, nanos: Nanos) -> ResourceProperties:
    """Huge pages and extended resources get an equal request and limit."""
    size = size.with_amount(key, nanos)
    return size if key[1] in OVERCOMMITTED else size.with_amount((LIMITS, key[1]), nanos)


def repair(placement: Placement, sizes: Sizes, resource: str, names: list[str]) -> Sizes:
    """Makes the request and the limit of these containers go together."""
    request_key, limit_key = (REQUESTS, resource), (LIMITS, resource)
    repaired = sizes.copy()
    for name in names:
        size = sizes[name]
        request, limit = size.find(request_key), size.find(limit_key)
        if limit is None:
            continue
        if request is None:
            if limit != placement.declared[name].find(limit_key):
                repaired[name] = size.with_amount(request_key, 0)  # or the API server would copy the limit
        elif request > limit:
            is_no_limit = limit == 0 and placement.limits.allows_no_limit(resource)
            source = size.without(limit_key) if is_no_limit else size.force_limit_above_request()
            repaired[name] = size.taking([limit_key], source)
    return repaired
