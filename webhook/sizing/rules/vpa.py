"""A pod that the Vertical Pod Autoscaler changed after us gets what the VPA alone would have given it.

The VPA sets a request, and scales the limit by the ratio that it finds. By then that ratio is ours.
"""

import re

from webhook.model.limit_ranges import NamespaceLimits
from webhook.model.names import CPU, MEMORY
from webhook.model.objects import PodSpec
from webhook.model.pods import Sizes, long_running
from webhook.model.record import Record
from webhook.model.validation import grain
from webhook.resources import LIMITS, REQUESTS, ResourceProperties, round_down


def as_if_alone(
    spec: PodSpec, current: Sizes, declared: Sizes, record: Record, updates: str, limits: NamespaceLimits
) -> Sizes:
    """`updates` is the VPA's annotation, as in `container 0: cpu request, cpu limit; container 1: ...`.

    It is the only sign of a value that the VPA set to just what we had written.
    """
    listed = dict(re.findall(r"container (\d+): ([^;]*)", updates))
    sizes = declared.copy()
    for index, container in enumerate(long_running(spec)):
        name, recorded = container.name, record.containers.get(container.name)
        for resource in (CPU, MEMORY) if recorded else ():
            request, limit, said = (REQUESTS, resource), (LIMITS, resource), listed.get(str(index), "")
            if recorded and (f"{resource} request" in said or not recorded.is_ours(request, current[name])):
                # With `controlledValues: RequestsOnly` it leaves the limit. Where we had removed the limit,
                # nothing shows that, and the VPA's default is assumed.
                scales = (
                    f"{resource} limit" in said
                    or not recorded.is_ours(limit, current[name])
                    or limit not in current[name]
                )
                size = recorded.declared.taking([request], current[name])
                size = (
                    _scaled(size, recorded.declared, resource, limits) if scales else _capped(size, resource)
                )
                sizes[name] = sizes[name].taking([request, limit], size)
    return sizes


def _scaled(
    size: ResourceProperties, declared: ResourceProperties, resource: str, limits: NamespaceLimits
) -> ResourceProperties:
    """The declared ratio, with the request lowered where the limit would pass a LimitRange's maximum."""
    request_key, limit_key = (REQUESTS, resource), (LIMITS, resource)
    over = declared.amount(request_key) or declared.amount(limit_key)
    times, request, unit = declared.amount(limit_key), size.amount(request_key), grain(resource)
    if not times:
        return size
    constraint = limits.container.get(resource)
    if constraint and constraint.maximum is not None:
        request = min(request, round_down(constraint.maximum * over // times, unit))
    return size.with_amount(request_key, request).with_amount(
        limit_key, round_down(request * times // over, unit)
    )


def _capped(size: ResourceProperties, resource: str) -> ResourceProperties:
    request, limit = size.amount((REQUESTS, resource)), size.amount((LIMITS, resource))
    return size.with_amount((REQUESTS, resource), limit) if 0 < limit < request else size
