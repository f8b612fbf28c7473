"""A resize that was turned down is not sent again. Its parts still are, one resource at a time."""

import zlib

from webhook.model.pods import Sizes, qos_class, with_resource
from webhook.model.record import Rejection
from webhook.resize.changes import changed_resources
from webhook.resize.holds import Hold, Holds
from webhook.resize.in_place import Target
from webhook.resources import LIMITS, REQUESTS


def rejection_of(current: Sizes, target: Sizes, hold: Hold, message: str) -> Rejection:
    return Rejection(_digest(current, target), hold.value, message)


def not_rejected(current: Sizes, target: Sizes, rejections: list[Rejection]) -> Target:
    """The whole target if it may pass; else the first resource that may pass alone; else `current`."""
    if not rejections or target == current:
        return Target(target)
    by_digest = {each.target: each for each in rejections}
    parts = [with_resource(current, resource, target) for resource in changed_resources(current, target)]
    found = [by_digest.get(_digest(current, each)) for each in (*parts, target)]
    holds: Holds = {_hold(each): each.message for each in reversed(found) if each is not None}
    if not holds:
        return Target(target)
    for part in parts:
        if _digest(current, part) not in by_digest and qos_class(part) is qos_class(current):
            return Target(part, holds)
    return Target(current, holds)


def _hold(rejection: Rejection) -> Hold:
    """Whoever creates a pod can write its record, so the reason may be any text."""
    return next((each for each in Hold if each.value == rejection.reason), Hold.REFUSED)


def _digest(current: Sizes, target: Sizes) -> str:
    """Of all the values of the resources that change."""
    values = [
        f"{name} {resource} {size.find((REQUESTS, resource))} {size.find((LIMITS, resource))}"
        for resource in changed_resources(current, target)
        for name, size in target.items()
    ]
    return f"{zlib.crc32(' '.join(values).encode()):08x}"
