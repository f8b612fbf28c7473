"""Watches what comes of each resize: harm, OOM kills, and containers that were down when it arrived."""

import logging
import math

from webhook.controllers.resizer.cases import Case
from webhook.controllers.resizer.halts import Halts
from webhook.model.live import LivePod
from webhook.resize.decision import Decision
from webhook.resize.goal import Goal
from webhook.resize.harm import (
    OOM_HALT_SECONDS,
    UNREADY_SECONDS,
    WATCH_SECONDS,
    Harm,
    OomKill,
    cut_under_watch,
    halts_owner,
    harm_of,
)
from webhook.resize.holds import Hold
from webhook.resize.kubelet import is_ready, objection, was_interrupted
from webhook.telemetry.resizer_metrics import OOM_KILLS

log = logging.getLogger(__name__)


class Aftermath:
    def __init__(self, halts: Halts) -> None:
        self._halts = halts

    def observe(self, case: Case, decision: Decision, goal: Goal, now: float) -> float:
        """Notes in `case` what the pod shows now and may not show later. Returns when to look again."""
        _note_interruption(case, decision, goal)
        self.note_oom_kill(case, goal, decision.oom_kill, now)
        self.note_harm(case, goal, now)
        return _hold_up_waves(case, decision, goal, now)

    def note_oom_kill(self, case: Case, goal: Goal, kill: OomKill | None, now: float) -> None:
        if kill is None or (kill.container, kill.at) == case.oom_kill:
            return
        case.oom_kill = kill.container, kill.at
        OOM_KILLS.inc()
        log.warning(
            "OOM-killed under a limit below declared", extra=_fields(goal.pod) | {"container": kill.container}
        )
        if not kill.superseded:
            until = int(min(kill.at or now, now)) + OOM_HALT_SECONDS
            self._halts.halt(goal.pod.metadata, goal.grounds.settings, Harm.OOM_KILL, until)

    def note_harm(self, case: Case, goal: Goal, now: float) -> None:
        pod, record, owner = goal.pod, goal.record, case.owner
        cut = cut_under_watch(record, goal.current)
        if record.cut is not None and record.cut.harm:
            owner.note_harm(record.cut.wave, case.uid)  # an earlier leader may have found it
        if case.harm is not None and case.harm[0] != cut:
            case.harm = None
        case.unready_since = None if cut is None or is_ready(pod) else case.unready_since or now

        if cut is not None and case.harm is None and (harm := harm_of(pod, cut, now, case.unready_since)):
            case.harm = cut, harm
            log.warning("harmed by a cut", extra=_fields(pod) | {"harm": harm, "wave": cut.wave.number})
            if halts_owner(cut.wave, owner.note_harm(cut.wave, case.uid)):
                of_this_edit = owner.waves.settings() if cut.settings in owner.waves.settings() else set()
                for settings in of_this_edit | {cut.settings}:
                    self._halts.halt(pod.metadata, settings, harm)


def _hold_up_waves(case: Case, decision: Decision, goal: Goal, now: float) -> float:
    """A cut does so until it is confirmed, and while its pod is newly unready. Returns when that is harm."""
    cut, key, waves = goal.record.cut, goal.pod.metadata.key, case.owner.waves
    if cut is None or cut.harm or case.harm is not None:
        waves.set_watched(key, now, applied=cut is not None)
        return math.inf
    since = case.unready_since or math.inf
    unready = since <= cut.probation.since + WATCH_SECONDS
    unconfirmed = Hold.IN_PROGRESS in decision.holds and cut.probation == goal.record.probation
    applied = not objection(goal.pod) and Hold.UNCONFIRMED not in decision.holds
    waves.set_watched(key, now, unconfirmed=unconfirmed, unready=unready, applied=applied)
    return since + UNREADY_SECONDS if unready else math.inf


def _note_interruption(case: Case, decision: Decision, goal: Goal) -> None:
    probation = goal.record.probation
    if probation is None or probation == case.confirmed or not goal.record.was_sent(goal.current):
        return
    if objection(goal.pod):  # nothing was applied
        return
    if was_interrupted(goal.pod, probation, seen_unconfirmed=probation == case.unconfirmed):
        case.interrupted = probation
    elif decision.holds.keys() & {Hold.IN_PROGRESS, Hold.UNCONFIRMED}:
        case.unconfirmed = probation
    else:
        case.confirmed = probation


def _fields(pod: LivePod) -> dict[str, object]:
    return {"pod": pod.metadata.key, "node": pod.spec.node_name}
