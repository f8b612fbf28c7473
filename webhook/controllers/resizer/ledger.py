"""The cases of all pods, and which of them has something to do."""

import heapq
import logging
import math
import time

from webhook.controllers.pods import OptedInPods
from webhook.controllers.resizer.cases import Case, Plan, Step, plan_for
from webhook.controllers.resizer.owners import Owners, Standing
from webhook.model.state import ClusterState
from webhook.resize.decision import Verdict
from webhook.resize.holds import Hold
from webhook.resize.pod import owner_of
from webhook.telemetry.resizer_metrics import PODS_BY_HOLD, PODS_BY_VERDICT

log = logging.getLogger(__name__)


class Ledger:
    def __init__(self, state: ClusterState, pods: OptedInPods) -> None:
        self.cases: dict[str, Case] = {}
        self.by_node: dict[str, set[str]] = {}
        self._state = state
        self._pods = pods
        self._owners = Owners()
        self._prompt: dict[str, None] = {}
        """Steps that need no turn. The newest goes first, so a pod that was just bound never waits."""
        self._untold: dict[str, None] = {}
        self._alarms: list[tuple[float, str]] = []
        self._alarm_of: dict[str, float] = {}

    def review(self, key: str) -> Plan | None:
        """Brings one pod's case up to date. None where there is nothing to go by."""
        pod, case = self._pods.get(key), self.cases.get(key)
        if case and (pod is None or pod.metadata.uid != case.uid):
            self._close(key, case)
            case = None
        if pod is None:
            return None
        case = case or self.cases.setdefault(key, Case(pod.metadata.uid, owner_of(pod), time.monotonic()))
        self._prompt.pop(key, None)
        self._untold.pop(key, None)
        if case.busy or int(pod.metadata.resource_version) < case.written_version:
            return None
        self._place(key, case, owner_of(pod), pod.spec.node_name)
        try:
            plan = plan_for(case, pod, self._state)
        except Exception:  # one pod must not stop the rest
            log.exception("cannot decide on a pod", extra={"pod": key})
            self._owners.set(case.owner, key, None)
            return None
        self._owners.set(case.owner, key, plan.standing)
        _count(case, plan.decision.verdict, tuple(plan.decision.holds))
        if plan.step is Step.TELL:
            self._untold[key] = None
        elif plan.step is not Step.NONE and not (plan.standing and plan.standing.due):
            self._prompt[key] = None
        refused_until = case.refusal.until if case.refusal else 0
        self._set_alarm(key, case.not_before, refused_until, case.room_until * plan.decision.could_grow)
        return plan

    def has_work(self) -> bool:
        return bool(self._prompt or self._untold or self._owners.peek())

    def begin_next(self) -> tuple[Case, Plan] | None:
        """The most pressing step, decided afresh. None if that turned it into another kind of step."""
        turn = None if self._prompt else self._owners.peek()
        key = turn or next(reversed(self._prompt or self._untold))
        plan = self.review(key)
        if plan is None or plan.step is Step.NONE or bool(turn) != bool(plan.standing and plan.standing.due):
            return None
        case = self.cases[key]
        case.busy = True
        self._prompt.pop(key, None)
        self._untold.pop(key, None)
        if turn:
            self._owners.set(case.owner, key, Standing(unconfirmed=True))
        return case, plan

    def next_alarm(self) -> float:
        return self._alarms[0][0] if self._alarms else math.inf

    def rung(self) -> list[str]:
        """The pods whose wait is over."""
        keys = []
        while self.next_alarm() <= time.monotonic():
            when, key = heapq.heappop(self._alarms)
            if self._alarm_of.get(key) == when:
                del self._alarm_of[key]
                keys.append(key)
        return keys

    def _set_alarm(self, key: str, *times: float) -> None:
        now = time.monotonic()
        when = min((each for each in times if each > now), default=math.inf)
        if when < self._alarm_of.get(key, math.inf):
            self._alarm_of[key] = when
            heapq.heappush(self._alarms, (when, key))

    def _place(self, key: str, case: Case, owner: str, node: str) -> None:
        if owner != case.owner:
            self._owners.set(case.owner, key, None)
            case.owner = owner
        if node != case.node:
            if case.node:
                self.by_node[case.node].remove(key)
                if not self.by_node[case.node]:
                    del self.by_node[case.node]
            if node:
                self.by_node.setdefault(node, set()).add(key)
            case.node = node

    def _close(self, key: str, case: Case) -> None:
        self._place(key, case, "", "")
        _count(case, Verdict.IGNORED, ())
        for table in (self.cases, self._prompt, self._untold):
            table.pop(key, None)


def _count(case: Case, verdict: Verdict, holds: tuple[Hold, ...]) -> None:
    if (verdict, holds) == (case.verdict, case.holds):
        return
    for change, counted, reasons in ((-1, case.verdict, case.holds), (1, verdict, holds)):
        if counted is not Verdict.IGNORED:
            PODS_BY_VERDICT.labels(counted).inc(change)
        for hold in reasons:
            PODS_BY_HOLD.labels(hold).inc(change)
    case.verdict, case.holds = verdict, holds
