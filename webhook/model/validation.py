"""Why the API server would refuse a pod's resources."""

from contextlib import suppress

from webhook.model.limit_ranges import NamespaceLimits
from webhook.model.names import CPU, HUGE_PAGES, MEMORY, OVERCOMMITTED
from webhook.model.objects import PodSpec
from webhook.model.pods import POD_LEVEL, Sizes, container_total, pod_total
from webhook.resources import (
    LIMITS,
    MILLI,
    ONE,
    REQUESTS,
    Key,
    Nanos,
    QuantityError,
    ResourceProperties,
    parse_quantity,
    round_up,
)


def grain(resource: str) -> int:
    """The finest amount of a resource that means something: 1m of CPU, a byte, a page, a piece."""
    if resource == CPU:
        return MILLI
    if resource.startswith(HUGE_PAGES):
        with suppress(QuantityError):  # a pod is validated only after we have seen it
            return max(round_up(parse_quantity(resource.removeprefix(HUGE_PAGES)), ONE), ONE)
    return ONE


def violation(spec: PodSpec, sizes: Sizes, resource: str, limits: NamespaceLimits) -> str | None:
    """The first rule that one resource breaks, in words; None if the pod would be admitted."""
    request_key, limit_key = (REQUESTS, resource), (LIMITS, resource)
    constraint = limits.container.get(resource)
    for name, size in sizes.items():
        request, limit = size.find(request_key), size.find(limit_key)
        if request is not None and limit is not None and request > limit:
            return f"the request of {name} would pass its limit"
        if resource not in OVERCOMMITTED and (problem := _exclusive_violation(size, resource)):
            return f"{name} {problem}"
        if constraint and name != POD_LEVEL and (demand := constraint.violation(request, limit)):
            return f"{name} would break a LimitRange's {demand}"
    if POD_LEVEL in sizes and (problem := _pod_level_violation(spec, sizes, resource)):
        return problem
    if constraint := limits.pod.get(resource):
        request, limit = (limit_range_total(spec, sizes, key) for key in (request_key, limit_key))
        if demand := constraint.violation(request, limit):
            return f"the pod would break a LimitRange's {demand}"
    return None


def limit_range_total(spec: PodSpec, sizes: Sizes, key: Key) -> Nanos | None:
    """What a LimitRange of type Pod is held against. It overlooks pod-level huge pages."""
    if key[1] not in (CPU, MEMORY):
        sizes = {name: size for name, size in sizes.items() if name != POD_LEVEL}
    return pod_total(spec, sizes, key) if any(key in size for size in sizes.values()) else None


def _exclusive_violation(size: ResourceProperties, resource: str) -> str | None:
    request, limit = size.find((REQUESTS, resource)), size.find((LIMITS, resource))
    if request is None and limit is None:
        return None
    if limit is None or request not in (None, limit):
        return "needs an equal request and limit"
    if limit % grain(resource):
        return "needs whole units"
    if resource.startswith(HUGE_PAGES) and not any(name in (CPU, MEMORY) for _, name in size.keys()):
        return "needs cpu or memory beside huge pages"
    return None


def _pod_level_violation(spec: PodSpec, sizes: Sizes, resource: str) -> str | None:
    pod = sizes[POD_LEVEL]
    summed = (REQUESTS, LIMITS) if resource.startswith(HUGE_PAGES) else (REQUESTS,)
    for side in summed:
        if (side, resource) in pod and pod.amount((side, resource)) < container_total(
            spec, sizes, (side, resource)
        ):
            return f"the containers' {side} would pass the pod's"
    if (limit := pod.find((LIMITS, resource))) is not None:
        for container in spec.containers:
            if sizes[container.name].amount((LIMITS, resource)) > limit:
                return f"the limit of {container.name} would pass the pod's"
    return None
