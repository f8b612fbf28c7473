"""The resize decision, for the resizer, `audit` and `plan` alike."""

from enum import StrEnum
from typing import Final

from msgspec.structs import replace

from webhook.model.live import DEFERRED, INFEASIBLE, RESIZE_IN_PROGRESS, LivePod, is_unschedulable
from webhook.model.names import MEMORY
from webhook.model.nodes import Node
from webhook.model.pods import Sizes, qos_class, with_keys
from webhook.model.record import Rejection
from webhook.model.room import Room, room_for
from webhook.model.state import ClusterState
from webhook.resize.changes import Change, without_cuts
from webhook.resize.goal import Goal, Sizer, goal_of
from webhook.resize.harm import OomKill, before_harm, is_halted, oom_kill, with_declared_memory
from webhook.resize.holds import Hold, Holds
from webhook.resize.in_place import Target, in_place, without_tolerated_holds
from webhook.resize.kubelet import (
    ERROR,
    RESIZABLE_KEYS,
    in_force,
    is_confirmed,
    is_running,
    objection,
    stale_cgroup,
)
from webhook.resize.loans import lowered
from webhook.resize.raises import Look, affordable, allowed_by_room, raised_totals
from webhook.resize.rejections import not_rejected, rejection_of
from webhook.resize.unschedulable import lowered_until_it_fits
from webhook.resources import LIMITS, Frozen, Key, ResourceProperties
from webhook.sizing import Result
from webhook.sizing.size import full_size

CONFIRM_SECONDS: Final = 300  # a kubelet's own periodic sync comes round several times within this
_OBJECTIONS: Final = {INFEASIBLE: Hold.INFEASIBLE, DEFERRED: Hold.DEFERRED, ERROR: Hold.RESIZE_ERROR}


class Verdict(StrEnum):
    IGNORED = "ignored"
    """Not opted in, without settings, on no node yet, or on its way out."""
    CONVERGED = "converged"
    RESIZE = "resize"
    """The target can be applied, now or in the pod's turn or wave. Holds may keep back the rest."""
    HELD = "held"
    """The pod is not its wanted size, and stays so for now."""


class History(Frozen):
    """What only the leader knows of a pod."""

    look: Look | None = None
    refusals: tuple[Rejection, ...] = ()
    """The API server's."""
    ceiling: ResourceProperties | None = None
    """The requests that the pod must go down to, to give growth back."""


class Decision(Frozen):
    verdict: Verdict
    goal: Goal | None = None
    current: Sizes = {}
    wanted: Sizes = {}
    """What sizing gives on the pod's node, were there room. Empty where that is not known."""
    target: Sizes = {}
    """Where resizes can take the pod. Equal to `current` unless the verdict is `RESIZE`."""
    holds: Holds = {}
    change: Change | None = None
    to_send: Sizes = {}
    """The next resize. It is less than `target` where a cut has to follow a raise."""
    result: Result | None = None
    """For the pod's status line."""
    rejection: Rejection | None = None
    """Of the target that is taken back."""
    look: Look | None = None
    oom_kill: OomKill | None = None

    def takes_room(self) -> list[Key]:
        """The totals that the next resize raises. A target that is taken back never gave its room up."""
        if self.goal is None or self.change in (None, Change.TAKE_BACK):
            return []
        return raised_totals(self.goal, self.to_send)


_IGNORED: Final = Decision(Verdict.IGNORED)
_NO_HISTORY: Final = History()


def decide(
    pod: LivePod,
    state: ClusterState,
    now: float = 0.0,
    history: History = _NO_HISTORY,
    sizer: Sizer = full_size,
) -> Decision:
    """`now` is in Unix seconds. Room is counted from `state.pods`."""
    meta = pod.metadata
    if meta.deletion_timestamp or pod.status.terminated or not state.opted_in(meta.namespace, meta.labels):
        return _IGNORED
    goal = goal_of(pod, state, sizer)
    if goal is None:
        return _IGNORED
    wanted = goal.result.wanted if goal.result else goal.declared if goal.removed else {}
    decision = Decision(
        Verdict.HELD, goal, goal.current, wanted, goal.current, goal.holds, result=goal.result
    )
    if not pod.spec.node_name:
        decision = _for_unbound(decision, goal, state, now, history)
    elif goal.node is not None:
        decision = _for_bound(decision, goal, goal.node, state, now, history)
    if decision.change is not None:
        return replace(decision, verdict=Verdict.RESIZE)
    if decision.holds:
        return decision
    return replace(decision, verdict=Verdict.CONVERGED if goal.node else Verdict.IGNORED)


def barred(goal: Goal, state: ClusterState) -> Hold | None:
    """Why the resizer must not resize this pod."""
    if not goal.grounds.resize:
        return Hold.OPTED_OUT
    if _is_resized_by_other(goal):
        return Hold.RESIZED_BY_OTHER
    return None if state.namespaces.get(goal.pod.metadata.namespace) else Hold.NAMESPACE


def may_annotate(goal: Goal, state: ClusterState) -> bool:
    return bool(state.namespaces.get(goal.pod.metadata.namespace)) and not _is_resized_by_other(goal)


def _for_bound(
    decision: Decision, goal: Goal, node: Node, state: ClusterState, now: float, history: History
) -> Decision:
    allowed = allowed_by_room(goal, node, state, now, history.look)
    target = _unless_halted(goal, state, without_tolerated_holds(goal, in_place(goal, allowed.sizes)))
    kill = oom_kill(goal, now)
    change, sizes = _next_change(goal, node, state, target.sizes, kill, history)
    sendable = _not_rejected(goal, sizes, history)
    if change is Change.RAISE and sendable.sizes == goal.current:  # its cuts need not wait for that raise
        change, sizes = Change.CUT, _without(goal, target.sizes, sizes)
        cut = _not_rejected(goal, sizes, history)
        sendable = Target(cut.sizes, cut.holds | sendable.holds)

    holds = _trouble(goal, kill) | goal.holds | target.holds | allowed.holds | sendable.holds
    decision = replace(decision, result=allowed.result, look=allowed.look, oom_kill=kill)
    moves = sendable.sizes != goal.current
    if (moves or target.holds) and (bar := barred(goal, state)):
        return replace(decision, holds={bar: ""} | holds)
    if moves and not is_running(goal.pod):
        waits = {} if kill else {Hold.NOT_RUNNING: ""}  # an OOM kill says that, and more
        return replace(decision, holds=holds | waits | _kubelet_holds(goal, now))
    decision = replace(decision, holds=holds | _kubelet_holds(goal, now))
    # After a rejection, the kubelet must answer each part by itself, or it would reject them together again.
    one_by_one = bool(goal.record.rejections) and change in (Change.RAISE, Change.CUT)
    if not moves or (one_by_one and Hold.IN_PROGRESS in decision.holds):
        return decision
    whole = target.sizes if change is Change.RAISE and not sendable.holds else sendable.sizes
    rejection = _rejection(goal, sizes) if change is Change.TAKE_BACK else None
    return replace(decision, target=whole, change=change, to_send=sendable.sizes, rejection=rejection)


def _next_change(
    goal: Goal, node: Node, state: ClusterState, target: Sizes, kill: OomKill | None, history: History
) -> tuple[Change | None, Sizes]:
    """The most pressing of the changes that the pod needs."""
    current = goal.current
    if answer := objection(goal.pod):
        # Without `fit`, the kubelet goes on trying a deferred target for as long as it is wanted.
        stays = answer.reason == DEFERRED and not goal.fit and target == current
        return (
            (None, current) if stays or not goal.record.probation else (Change.TAKE_BACK, _taken_back(goal))
        )
    earlier = before_harm(goal)
    if kill is not None and not kill.superseded:
        earlier = with_declared_memory(goal, earlier)
    if earlier != current:
        room = Room(room_for(state, goal.pod, goal.pod.metadata.namespace, node).node if goal.fit else None)
        sizes = in_place(goal, affordable(goal, earlier, room)).sizes
        if _not_rejected(goal, sizes, history).sizes != current:
            return Change.PUT_BACK, sizes
    if history.ceiling is not None and (sizes := lowered(goal, history.ceiling)) != current:
        return Change.GIVE_BACK, sizes
    raised = without_cuts(current, target)
    if raised != current and qos_class(raised) is qos_class(current):
        return Change.RAISE, raised
    return Change.CUT, target


def _for_unbound(
    decision: Decision, goal: Goal, state: ClusterState, now: float, history: History
) -> Decision:
    pod, prepared = goal.pod, goal.prepared
    waiting = (
        replace(decision, holds={Hold.NOT_BOUND: ""} | goal.holds) if goal.sizes != goal.current else decision
    )
    if not is_unschedulable(pod) or (prepared is None and goal.holds):
        return waiting
    result, target = lowered_until_it_fits(goal, state, now)
    if result is not None and goal.node is None:
        goal = replace(goal, grounds=result.record(goal.current), result=result)
    if target.sizes == goal.current:
        return replace(waiting, holds=waiting.holds | target.holds)
    if bar := barred(goal, state):
        return replace(waiting, holds={bar: ""} | waiting.holds)
    sendable = _not_rejected(goal, target.sizes, history)
    if sendable.holds:  # Kubernetes 1.33 refuses a lower memory limit even before the pod starts
        requests = in_place(goal, with_keys(target.sizes, [(LIMITS, MEMORY)], goal.current))
        sendable = Target(_not_rejected(goal, requests.sizes, history).sizes, sendable.holds)
    if sendable.sizes == goal.current:
        return replace(waiting, holds=waiting.holds | sendable.holds)
    sizes, change = sendable.sizes, Change.UNSCHEDULABLE
    return replace(decision, goal=goal, target=sizes, to_send=sizes, change=change, result=result)


def _unless_halted(goal: Goal, state: ClusterState, target: Target) -> Target:
    raised = without_cuts(goal.current, target.sizes)
    if raised == target.sizes:
        return target
    if qos_class(raised) is not qos_class(goal.current):
        raised = goal.current
    if is_halted(goal, state):
        return target.held(raised, Hold.HALTED)
    return Target(raised, target.holds) if _harm(goal) else target


def _harm(goal: Goal) -> str:
    """What a cut under the present settings did to the pod."""
    cut = goal.record.cut
    return cut.harm if cut is not None and cut.settings == goal.grounds.settings else ""


def _trouble(goal: Goal, kill: OomKill | None) -> Holds:
    stale = stale_cgroup(goal.pod, goal.record)
    holds: Holds = {}
    if kill is not None:
        holds[Hold.OOM_KILLED] = kill.container
    if harm := _harm(goal):
        holds[Hold.HARMED] = harm
    if stale:
        holds[Hold.STALE_CGROUP] = " and ".join(stale)
    return holds


def _kubelet_holds(goal: Goal, now: float) -> Holds:
    pod, probation = goal.pod, goal.record.probation
    if answer := objection(pod):
        return {_OBJECTIONS.get(answer.reason, Hold.IN_PROGRESS): answer.message}
    if probation is None:
        return {Hold.IN_PROGRESS: ""} if pod.status.condition(RESIZE_IN_PROGRESS) else {}
    if is_confirmed(pod, goal.current, probation, now):
        return {}
    return {Hold.UNCONFIRMED if now >= probation.since + CONFIRM_SECONDS else Hold.IN_PROGRESS: ""}


def _taken_back(goal: Goal) -> Sizes:
    sizes = in_force(goal.pod, goal.current)
    return sizes if qos_class(sizes) is qos_class(goal.current) else goal.current


def _rejection(goal: Goal, taken_back: Sizes) -> Rejection | None:
    """A deferred target is not rejected: it can pass once there is room."""
    answer = objection(goal.pod)
    if answer is None or answer.reason == DEFERRED:
        return None
    return rejection_of(
        taken_back, goal.current, _OBJECTIONS.get(answer.reason, Hold.REFUSED), answer.message
    )


def _not_rejected(goal: Goal, sizes: Sizes, history: History) -> Target:
    recorded = goal.record.rejections if goal.record.settings == goal.grounds.settings else ()
    return not_rejected(goal.current, sizes, [*recorded, *history.refusals])


def _without(goal: Goal, target: Sizes, part: Sizes) -> Sizes:
    """`target`, less the changes of `part`."""
    rest = {
        name: size.taking(part[name].differing(goal.current[name]), goal.current[name])
        for name, size in target.items()
    }
    return rest if qos_class(rest) is qos_class(goal.current) else goal.current


def _is_resized_by_other(goal: Goal) -> bool:
    """The API server's own note of it lasts even if the values are put back, and needs no record."""
    if any(each.is_other_resizer for each in goal.pod.metadata.managed_fields):
        return True
    return any(
        not recorded.is_ours(key, goal.current[name])
        for name, recorded in goal.record.containers.items()
        if name in goal.current
        for key in RESIZABLE_KEYS
    )
