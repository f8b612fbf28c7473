"""What the leader remembers of one pod, and the next step that follows from that and the decision."""

import math
import time
from enum import Enum, auto

import msgspec

from webhook.controllers.resizer.events import Notice, notices_of
from webhook.controllers.resizer.owners import Owner
from webhook.model.live import LivePod, is_unschedulable
from webhook.model.record import Cut, Probation, Record, Rejection
from webhook.model.state import ClusterState
from webhook.resize.changes import Change, cut_resources
from webhook.resize.decision import Decision, History, Verdict, may_annotate
from webhook.resize.goal import Goal
from webhook.resize.harm import Harm
from webhook.resize.holds import Hold
from webhook.resize.kubelet import steady_from
from webhook.resize.raises import LOOK_SECONDS, Look, quiet_from
from webhook.resize.records import refreshed, settled, with_harm, with_stale_cgroup
from webhook.resources import REQUESTS, ResourceProperties

POLL_SECONDS = 10  # for what changes without an event on the pod: the time, the room on other nodes, the CRD


class Action(Enum):
    NONE = auto()
    RESIZE = auto()
    RECORD = auto()
    """Of what came of a resize. It goes before all else."""
    REFRESH = auto()
    """Of the settings in the record."""
    TELL = auto()


class Case(msgspec.Struct, gc=False):
    """Lost with the Lease. What the next leader needs is in the pod's record."""

    uid: str
    owner: Owner
    opened: float
    node: str = ""
    node_confirmed: bool = False
    verdict: Verdict = Verdict.IGNORED
    holds: tuple[Hold, ...] = ()
    busy: bool = False
    written_version: int = 0
    """Until the watch has brought this version, it shows the pod as it was before our last write."""
    failures: int = 0
    not_before: float = 0
    refusals: tuple[tuple[Rejection, float], ...] = ()
    """The API server's, each with the time at which it is tried again."""
    times_refused: int = 0
    look: Look | None = None
    ceiling: ResourceProperties | None = None
    removal: tuple[str, float] | None = None
    """The digest of the settings that a removal left, and when that was first seen."""
    raise_since: float | None = None
    unready_since: float | None = None
    harm: tuple[Cut, Harm] | None = None
    """It is kept here in case the pod recovers before its record is written."""
    oom_kill: tuple[str, float] | None = None
    """The container and the time of the last kill that was acted on."""
    unconfirmed: Probation | None = None
    confirmed: Probation | None = None
    """The last resize that was seen confirmed with all containers running."""
    interrupted: Probation | None = None

    def history(self, now: float) -> History:
        refusals = tuple(each for each, until in self.refusals if now < until)
        return History(self.look, refusals, self.ceiling)


class Step(msgspec.Struct, frozen=True, gc=False):
    action: Action
    pod: LivePod
    decision: Decision
    record: Record | None = None
    """What `RECORD` and `REFRESH` write."""
    notice: Notice | None = None
    again: float = math.inf
    """When to look at the pod again, even if nothing changes."""


def next_step(case: Case, pod: LivePod, decision: Decision, state: ClusterState, now: float) -> Step:
    goal, key = decision.goal, pod.metadata.key
    if goal is None:
        return Step(Action.NONE, pod, decision)
    if now < case.not_before:
        return Step(Action.NONE, pod, decision, again=case.not_before)
    writable = may_annotate(goal, state)
    if writable and (record := _outcome(case, goal)) != goal.record:
        return Step(Action.RECORD, pod, decision, record)

    start = _earliest_start(case, decision, goal, state, now)
    in_wave = decision.change is not Change.CUT or key in case.owner.waves.members
    if decision.change is not None and start <= now and in_wave:
        return Step(Action.RESIZE, pod, decision)
    if writable and goal.record.is_underway:
        return Step(Action.RECORD, pod, decision, settled(goal))
    if writable and (record := refreshed(decision, goal)) != goal.record:
        return Step(Action.REFRESH, pod, decision, record)
    again = min(
        (each for each in (start, *_waits(case, decision, goal, now)) if each > now), default=math.inf
    )
    for notice in notices_of(decision, goal):
        if notice.cause not in case.owner.told:
            return Step(Action.TELL, pod, decision, notice=notice, again=again)
    return Step(Action.NONE, pod, decision, again=again)


def _outcome(case: Case, goal: Goal) -> Record:
    """The record, with what has come of the last resize."""
    record = goal.record
    if record.is_underway and record.was_sent(goal.current):
        record = settled(goal)
    if case.harm is not None:
        record = with_harm(record, *case.harm)
    if case.interrupted is not None and case.interrupted == goal.record.probation:
        record = with_stale_cgroup(record, case.interrupted)
    return record


def _earliest_start(case: Case, decision: Decision, goal: Goal, state: ClusterState, now: float) -> float:
    """Notes in `case` since when the pod has waited."""
    if not goal.removed:
        case.removal = None
    elif case.removal is None or case.removal[0] != goal.grounds.settings:
        case.removal = goal.grounds.settings, now
    raises_requests = any(prop is REQUESTS for prop, _ in decision.takes_room())
    needs_quiet = raises_requests and decision.change is not Change.PUT_BACK
    if decision.change is Change.CUT and goal.pod.metadata.key not in case.owner.waves.members:
        needs_quiet = False  # it waits for its wave first
    case.raise_since = (case.raise_since or now) if needs_quiet else None
    start = steady_from(goal.pod) if decision.change is not None else 0
    if case.removal and decision.change in (Change.RAISE, Change.UNSCHEDULABLE):
        start = max(start, case.removal[1] + goal.grounds.resize_pause)  # a cut has its wave's pause
    if case.raise_since:
        ago = time.monotonic() - state.pods.last_bound(case.node, other_than=goal.pod.metadata.key)
        start = max(start, quiet_from(now - ago, case.raise_since))
    return start


def _waits(case: Case, decision: Decision, goal: Goal, now: float) -> list[float]:
    times = [until for _, until in case.refusals]
    if case.look is not None:
        times.append(case.look.at + LOOK_SECONDS)
    waits_to_be_put_back = goal.record.cut is not None and goal.record.cut.harm and goal.record.before_cut()
    unplaced = is_unschedulable(goal.pod) and bool(cut_resources(goal.current, goal.declared))
    if waits_to_be_put_back or unplaced or decision.holds.keys() & {Hold.IN_PROGRESS, Hold.SETTINGS_GONE}:
        times.append(now + POLL_SECONDS)
    return times
