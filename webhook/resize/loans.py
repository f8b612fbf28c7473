"""Growth is a loan: how far a pod's requests can go back toward declared, and which pods give how much."""

from typing import Final

from webhook.model.pods import Qos, Sizes, pod_totals, qos_class
from webhook.model.room import Room
from webhook.resize.changes import higher_of, lower_of
from webhook.resize.goal import Goal
from webhook.resize.in_place import in_place
from webhook.resize.kubelet import RESIZABLE, RESIZABLE_KEYS
from webhook.resources import REQUESTS, Key, ResourceProperties

QUOTA_FULL_PERCENT: Final = 90
REQUEST_KEYS: Final[list[Key]] = [(REQUESTS, resource) for resource in RESIZABLE]
NO_REQUESTS: Final = ResourceProperties(dict.fromkeys(REQUEST_KEYS, 0))


def lowered(goal: Goal, ceiling: ResourceProperties) -> Sizes:
    """With the pod's requests at most `ceiling`, or as near as its declared values and its minimum allow."""
    held = pod_totals(goal.pod.spec, goal.current)
    over = [key[1] for key in REQUEST_KEYS if key in ceiling and held.amount(key) > ceiling.amount(key)]
    if not over or not goal.fit or (goal.result is None and goal.holds):
        return goal.current
    result = goal.within(Room(held.only(REQUESTS) | ceiling))
    fitting = higher_of(result.wanted if result else goal.declared, goal.declared, RESIZABLE_KEYS)
    guaranteed = qos_class(goal.current) is Qos.GUARANTEED
    keys = [key for key in (RESIZABLE_KEYS if guaranteed else REQUEST_KEYS) if key[1] in over]
    return in_place(goal, lower_of(goal.current, fitting, keys), any_drop=True).sizes


def share_out(
    owed: ResourceProperties, loans: dict[str, ResourceProperties]
) -> dict[str, ResourceProperties]:
    """What each pod gives of what it could give. The largest loans go first, so that the fewest pods move."""
    shares: dict[str, ResourceProperties] = {}
    for key in REQUEST_KEYS:
        left = owed.amount(key)
        for _, pod in sorted([(-loan.amount(key), pod) for pod, loan in loans.items()]):
            share = min(left, loans[pod].amount(key))
            if share > 0:
                shares[pod] = shares.get(pod, ResourceProperties()).with_amount(key, share)
                left -= share
    return shares


def covers(loans: dict[str, ResourceProperties], owed: ResourceProperties) -> bool:
    returnable = sum(loans.values(), ResourceProperties())
    return all(binding.nanos <= 0 for binding in owed - returnable)
