"""A pod that the scheduler cannot place is lowered to what a new pod would get. It is never raised."""

from typing import Final

from msgspec.structs import replace

from webhook.model.pods import Sizes, pod_totals
from webhook.model.room import room_for
from webhook.model.state import ClusterState
from webhook.resize.changes import lower_of
from webhook.resize.goal import Goal
from webhook.resize.harm import is_halted
from webhook.resize.in_place import Target, in_place
from webhook.resize.kubelet import RESIZABLE_KEYS
from webhook.resize.loans import NO_REQUESTS
from webhook.resources import REQUESTS
from webhook.sizing import Result, size, size_without_node

SCHEDULER_SECONDS: Final = 10  # the scheduler's longest back-off before it tries a changed pod again


def lowered_until_it_fits(
    goal: Goal, state: ClusterState, now: float, since: float | None
) -> tuple[Result | None, Target]:
    """`since` is when the pod was first seen Unschedulable at its present size."""
    pod, prepared, halted = goal.pod, goal.prepared, is_halted(goal, state)
    if prepared is None:
        return None, _down_to(goal, goal.declared)
    room = room_for(state, pod, pod.metadata.namespace, goal.node, now)
    if goal.node is not None:
        result = size(prepared, goal.node, state, room, halted=halted)
        return result, _down_to(goal, result.wanted)
    result = size_without_node(prepared, state, room, halted=halted)
    if since is None or now < since + SCHEDULER_SECONDS:
        return result, _down_to(goal, result.wanted)
    # The node with room may be ruled out by what we do not see: pod affinity, ports, a volume's zone.
    no_growth = replace(room, ceiling=NO_REQUESTS | pod_totals(pod.spec, goal.declared).only(REQUESTS))
    return result, _down_to(goal, size_without_node(prepared, state, no_growth, halted=halted).wanted)


def _down_to(goal: Goal, sizes: Sizes) -> Target:
    return in_place(goal, lower_of(goal.current, sizes, RESIZABLE_KEYS))
