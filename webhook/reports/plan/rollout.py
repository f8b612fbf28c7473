"""Which changes reach running pods in place, by the resizer's own decision."""

from collections.abc import Iterable

from webhook.model.nodes import Amounts
from webhook.model.pods import Sizes, sizes_of
from webhook.model.state import ClusterState
from webhook.reports.plan.result import Rollout
from webhook.resize.decision import decide
from webhook.resize.pod import LivePod
from webhook.resources import Key, Nanos

_TEMPLATE = "a change to the pod template reaches only new pods"
_TOLERATED = "it is too small a change for a resize"


def rollout(pods: Iterable[LivePod], planned: Sizes, state: ClusterState, room: Amounts) -> Rollout:
    """For a workload's pods on one node. `state` holds the planned policies."""
    in_place: list[str] = []
    new_pods: list[str] = []
    why: list[str] = []
    for pod in pods:
        current = sizes_of(pod.spec)
        if current == planned:
            continue
        decision = decide(pod, state, room)
        for name, key in _values(current, planned):
            now, goal, wanted, target = (
                _value(sizes, name, key) for sizes in (current, planned, decision.wanted, decision.target)
            )
            if now == goal:
                continue
            followed = bool(decision.wanted) and wanted == goal
            (in_place if followed and target != now else new_pods).append(f"{name} {key[0]}.{key[1]}")
            if not followed:
                why.append(_TEMPLATE)
            elif target == now:
                why += [hold.explained(detail) for hold, detail in decision.holds.items()] or [_TOLERATED]
    return Rollout(*(tuple(dict.fromkeys(each)) for each in (in_place, new_pods, why)))


def _values(*all_sizes: Sizes) -> Iterable[tuple[str, Key]]:
    return sorted({(name, key) for sizes in all_sizes for name, size in sizes.items() for key in size.nanos})


def _value(sizes: Sizes, name: str, key: Key) -> Nanos | None:
    return sizes[name].nanos.get(key) if name in sizes else None
