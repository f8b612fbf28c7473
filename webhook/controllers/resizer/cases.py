"""What the resizer remembers of one pod, and what follows from that and the decision."""

import math
import time
from enum import Enum, auto

import msgspec
from msgspec.structs import replace

from webhook.controllers.resizer.events import news_of
from webhook.controllers.resizer.owners import Standing
from webhook.model.nodes import Amounts
from webhook.model.pods import Sizes
from webhook.model.state import ClusterState
from webhook.resize.decision import Decision, Verdict, decide
from webhook.resize.holds import Hold
from webhook.resize.pod import INFEASIBLE, LivePod, got_worse, is_ready, kubelet_answer, started
from webhook.sizing.record import History, Probation, Record, is_underway, read_history, read_record

PROBATION_SECONDS = 600  # a restart later than this is not put down to the resize


class Step(Enum):
    NONE = auto()
    FAIL_PROBATION = auto()
    READ_ROOM = auto()
    RESIZE = auto()
    SETTLE = auto()
    TELL = auto()


class Refusal(msgspec.Struct, gc=False):
    target: int
    message: str
    until: float


class Case(msgspec.Struct, gc=False):
    """Lost with the Lease. What the next leader needs is in the pod's record."""

    uid: str
    owner: str
    opened: float
    node: str = ""
    node_confirmed: bool = False
    verdict: Verdict = Verdict.IGNORED
    holds: tuple[Hold, ...] = ()
    told: tuple[str, ...] = ()
    busy: bool = False
    written_version: int = 0
    """Until the watch has brought this version, it shows the pod as it was before our last write."""
    failures: int = 0
    not_before: float = 0
    worse: Probation | None = None
    """The probation that the pod was seen to fail, in case it recovers before that is written."""
    refusal: Refusal | None = None
    refusals: int = 0
    infeasible: int | None = None
    """The last target that the kubelet found so."""
    seen_infeasible: bool = False
    room: Amounts | None = None
    room_until: float = 0


class Plan(msgspec.Struct, gc=False):
    step: Step
    pod: LivePod
    decision: Decision
    record: Record
    history: History
    standing: Standing | None
    news: dict[str, str]


def fingerprint(sizes: Sizes) -> int:
    return hash(frozenset((name, *item) for name, size in sizes.items() for item in size.nanos.items()))


def plan_for(case: Case, pod: LivePod, state: ClusterState) -> Plan:
    """The one next step. Notes in `case` what the pod shows now and may not show later."""
    meta = pod.metadata
    decision = decide(pod, state, case.room)
    record, history = read_record(meta.annotations) or {}, read_history(meta.annotations)
    infeasible = kubelet_answer(pod) == INFEASIBLE
    if infeasible and not case.seen_infeasible:  # on 1.33 the answer lingers over the next resize
        case.infeasible = fingerprint(decision.current)
    case.seen_infeasible = infeasible
    if decision.verdict is Verdict.RESIZE:
        _hold_if_refused(case, decision)

    probation, underway = history.probation, decision.writable and is_underway(record)
    unconfirmed = underway or (decision.unconfirmed and not infeasible)
    if probation and not probation.failed and decision.verdict is not Verdict.IGNORED:
        watched = decision.unconfirmed or time.time() < probation.since + PROBATION_SECONDS
        if watched and got_worse(pod, probation):
            case.worse = probation
    unwritten = probation is not None and case.worse == probation
    if probation and unwritten:
        history.probation = replace(probation, failed=True)
    halts = decision.halts(history)
    if halts:
        decision.holds[Hold.HALTED] = meta.name

    settled = decision.verdict is not Verdict.RESIZE or halts
    told = case.told
    news = news_of(meta, decision.holds) if settled and not meta.deletion_timestamp else {}
    news = {cause: message for cause, message in news.items() if cause not in told}
    if time.monotonic() < case.not_before:
        step = Step.NONE
    elif unwritten and halts and decision.writable:
        step = Step.FAIL_PROBATION
    elif decision.could_grow and decision.writable and time.monotonic() >= case.room_until:
        step = Step.READ_ROOM
    elif not settled:
        step = Step.RESIZE
    elif underway and not halts:
        step = Step.SETTLE
    else:
        step = Step.TELL if news else Step.NONE

    standing = None
    if started(pod) and decision.verdict is not Verdict.IGNORED:
        hurt = bool(history.probation and history.probation.failed)
        standing = Standing(step is Step.RESIZE, unconfirmed, halts, hurt, is_ready(pod))
    return Plan(step, pod, decision, record, history, standing, news)


def _hold_if_refused(case: Case, decision: Decision) -> None:
    target, refusal = fingerprint(decision.target), case.refusal
    if target == case.infeasible:
        decision.holds[Hold.INFEASIBLE] = ""
    elif refusal and refusal.target == target and time.monotonic() < refusal.until:
        decision.holds[Hold.INFEASIBLE if refusal.until == math.inf else Hold.REFUSED] = refusal.message
    else:
        return
    decision.verdict, decision.target = Verdict.HELD, decision.current
