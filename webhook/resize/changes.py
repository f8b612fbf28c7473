"""The kinds of resize, and how two sizes of one pod compare."""

from enum import StrEnum

from webhook.model.pods import Sizes, differing, with_resource
from webhook.resources import LIMITS, Key, ResourceProperties


class Change(StrEnum):
    RAISE = "raise"
    """Waits for its turn among the owner's pods."""
    CUT = "cut"
    """Waits for its wave."""
    TAKE_BACK = "take-back"
    """Of a target that the kubelet has turned down."""
    PUT_BACK = "put-back"
    """After harm, or an OOM kill."""
    GIVE_BACK = "give-back"
    """Of growth that another pod or a quota needs."""
    UNSCHEDULABLE = "unschedulable"


def is_below(size: ResourceProperties, other: ResourceProperties, key: Key) -> bool:
    """A limit that is missing, or 0, is above any other."""
    ours, theirs = size.amount(key), other.amount(key)
    if key[0] is LIMITS:
        return ours != 0 and (theirs == 0 or ours < theirs)
    return ours < theirs


def changed_resources(current: Sizes, target: Sizes) -> list[str]:
    return sorted({key[1] for key in differing(current, target)})


def cut_resources(current: Sizes, target: Sizes) -> list[str]:
    """Those of which any container's request or limit goes down."""
    cut: set[str] = set()
    for name, size in target.items():
        cut.update(key[1] for key in size.differing(current[name]) if is_below(size, current[name], key))
    return sorted(cut)


def without_cuts(current: Sizes, target: Sizes) -> Sizes:
    for resource in cut_resources(current, target):
        target = with_resource(target, resource, current)
    return target


def lower_of(sizes: Sizes, others: Sizes, keys: list[Key]) -> Sizes:
    """In each container, the lower of the two values of each key."""
    return {
        name: size.taking([key for key in keys if is_below(others[name], size, key)], others[name])
        for name, size in sizes.items()
    }


def higher_of(sizes: Sizes, others: Sizes, keys: list[Key]) -> Sizes:
    """In each container, the higher of the two values of each key."""
    return {
        name: size.taking([key for key in keys if is_below(size, others[name], key)], others[name])
        for name, size in sizes.items()
    }
