"""The cases of all pods, and which of them has something to do."""

import logging
import math
import time

from webhook.controllers.pods import OptedInPods
from webhook.controllers.policy_status.progress import Progress
from webhook.controllers.resizer.aftermath import Aftermath
from webhook.controllers.resizer.alarms import Alarms
from webhook.controllers.resizer.cases import Action, Case, Step, next_step
from webhook.controllers.resizer.owners import Owner, Standing, owner_key
from webhook.model.halts import owner_of
from webhook.model.live import LivePod
from webhook.model.names import CLUSTER_NODES
from webhook.model.state import ClusterState
from webhook.resize.changes import Change
from webhook.resize.decision import Decision, Verdict, decide
from webhook.resize.goal import goal_of
from webhook.resize.harm import oom_kill
from webhook.resize.holds import Hold
from webhook.resize.kubelet import is_ready, is_running
from webhook.resize.waves import DueCut
from webhook.resources import ONE
from webhook.telemetry.resizer_metrics import PODS_BY_HOLD, PODS_BY_VERDICT

log = logging.getLogger(__name__)


class Ledger:
    def __init__(
        self,
        state: ClusterState,
        pods: OptedInPods,
        owners: dict[str, Owner],
        aftermath: Aftermath,
        progress: Progress,
    ) -> None:
        self.cases: dict[str, Case] = {}
        self.by_cluster_nodes: dict[int, set[str]] = {}
        """The namespaces that have pods sized `per cluster-nodes`, by the number that they were sized on."""
        self._state = state
        self._pods = pods
        self._owners = owners
        self._aftermath = aftermath
        self._progress = progress
        self._urgent: dict[str, float] = {}
        """Steps that need no turn. Unschedulable pods go last, the oldest first."""
        self._with_turns: dict[str, None] = {}
        """Owners that may have a turn to give, the one that waited longest first."""
        self._cuts: dict[str, None] = {}
        self._leisurely: dict[str, None] = {}
        self._pod_alarms, self._wave_alarms = Alarms(), Alarms()

    def review(self, key: str) -> Step | None:
        """Brings one pod's case up to date. None where there is nothing to go by."""
        pod, case = self._pods.get(key), self.cases.get(key)
        if case and (pod is None or (pod.metadata.uid, _owner_key(pod)) != (case.uid, case.owner.key)):
            self._close(key, case)
        if pod is None:
            return None
        case = self.cases.get(key) or self._open(key, pod)
        self._dequeue(key)
        if case.busy or int(pod.metadata.resource_version) < case.written_version:
            return None
        try:
            step = self.step_for(case, pod)
        except Exception:  # one pod must not stop the rest
            log.exception("cannot decide on a pod", extra={"pod": key})
            self._withdraw(key, case)
            return None
        self._enqueue(key, case, step)
        return step

    def step_for(self, case: Case, pod: LivePod) -> Step:
        now, key = time.time(), pod.metadata.key
        decision = decide(pod, self._state, now, case.history(now))
        case.node, goal = pod.spec.node_name, decision.goal
        # A look counts from the time when the pod can take what it finds.
        case.look = decision.look if case.look or is_running(pod) else None
        if decision.change is not Change.GIVE_BACK:
            case.ceiling = None
        case.owner.set_pod(key, goal.grounds.settings if goal else None)
        due = None
        if goal is None:
            case.owner.waves.set_watched(key, now)
        else:
            self._pod_alarms.set(key, self._aftermath.observe(case, decision, goal, now))
            if count := goal.grounds.node_amounts.get(CLUSTER_NODES):
                self.by_cluster_nodes.setdefault(count // ONE, set()).add(pod.metadata.namespace)
            if decision.change is Change.CUT:
                due = DueCut(goal.grounds.settings, goal.grounds.resize_pause, is_ready(pod))
        case.owner.waves.set_due(key, due, now)
        self._wave_alarms.set(case.owner.key, case.owner.waves.next_start())
        _count(case, decision.verdict, tuple(decision.holds))
        self._progress.note(pod.metadata, decision)
        return next_step(case, pod, decision, self._state, now)

    def ended(self, pod: LivePod) -> None:
        """A pod that has just failed or finished. An evicted one is soon deleted, so it is seen only now."""
        case, now = self.cases.get(pod.metadata.key), time.time()
        try:
            if case and case.uid == pod.metadata.uid and (goal := goal_of(pod, self._state)):
                self._aftermath.note_harm(case, goal, now)
                self._aftermath.note_oom_kill(case, goal, oom_kill(goal, now), now)
        except Exception:  # nor must it stop the watch
            log.exception("cannot decide on a pod", extra={"pod": pod.metadata.key})

    def has_work(self) -> bool:
        return bool(self._urgent or self._cuts or self._leisurely or self._next_turn())

    def begin_next(self) -> tuple[Case, Step] | None:
        """The most pressing step, decided afresh. None if that turned it into another kind of step."""
        turn = None if self._urgent else self._next_turn()
        key = turn or min(self._urgent, key=self._urgent.__getitem__, default=None)
        key = key or next(iter(self._cuts or self._leisurely))
        step = self.review(key)
        if step is None or step.action is Action.NONE or bool(turn) != _needs_turn(step):
            return None
        case = self.cases[key]
        case.busy = True
        self._dequeue(key)
        if turn:
            case.owner.turns.set(key, Standing(unconfirmed=True))
        if step.notice:
            case.owner.told.add(step.notice.cause)
        return case, step

    def next_alarm(self) -> float:
        return min(self._pod_alarms.next(), self._wave_alarms.next())

    def rung(self) -> list[str]:
        """The pods whose wait is over, and those of the waves that start now."""
        keys = self._pod_alarms.rung()
        for owner in filter(None, map(self._owners.get, self._wave_alarms.rung())):
            waves, now = owner.waves, time.time()
            if waves.next_start() <= now:
                waves.start(now)
                keys += waves.members
            self._wave_alarms.set(owner.key, waves.next_start())
        return keys

    def _enqueue(self, key: str, case: Case, step: Step) -> None:
        change, created = step.decision.change, step.pod.metadata.creation_timestamp
        self._pod_alarms.set(key, step.again)
        case.owner.turns.set(key, _standing(step))
        self._with_turns[case.owner.key] = None
        if step.action in (Action.TELL, Action.REFRESH):
            self._leisurely[key] = None
        elif step.action is Action.RESIZE and change is Change.CUT:
            self._cuts[key] = None
        elif step.action is not Action.NONE and not _needs_turn(step):
            self._urgent[key] = (
                created.timestamp() if created and change is Change.UNSCHEDULABLE else -math.inf
            )

    def _dequeue(self, key: str) -> None:
        self._urgent.pop(key, None)
        self._cuts.pop(key, None)
        self._leisurely.pop(key, None)

    def _next_turn(self) -> str | None:
        """A pod that may be raised now. Its owner goes to the back."""
        while self._with_turns:
            name = next(iter(self._with_turns))
            del self._with_turns[name]
            if name in self._owners and (key := self._owners[name].turns.next_pod()):
                self._with_turns[name] = None
                return key
        return None

    def _open(self, key: str, pod: LivePod) -> Case:
        name = _owner_key(pod)
        owner = self._owners[name] = self._owners.get(name) or Owner(name)
        owner.set_pod(key, None)
        case = self.cases[key] = Case(pod.metadata.uid, owner, time.time())
        return case

    def _withdraw(self, key: str, case: Case) -> None:
        """The pod holds up no turn and no wave."""
        owner, now = case.owner, time.time()
        case.ceiling = None
        owner.turns.set(key, None)
        owner.waves.set_due(key, None, now)
        owner.waves.set_watched(key, now)
        self._with_turns[owner.key] = None
        self._wave_alarms.set(owner.key, owner.waves.next_start())

    def _close(self, key: str, case: Case) -> None:
        self._withdraw(key, case)
        self._dequeue(key)
        _count(case, Verdict.IGNORED, ())
        self._progress.drop(key)
        del self.cases[key]
        case.owner.remove_pod(key)
        if not case.owner.pods:
            del self._owners[case.owner.key]


def _owner_key(pod: LivePod) -> str:
    return owner_key(pod.metadata.namespace, owner_of(pod.metadata).uid)


def _needs_turn(step: Step) -> bool:
    return step.action is Action.RESIZE and step.decision.change is Change.RAISE


def _standing(step: Step) -> Standing | None:
    goal = step.decision.goal
    if goal is None or not is_running(step.pod):
        return None
    cut = goal.record.cut
    return Standing(_needs_turn(step), _keeps_turn(step.decision), bool(cut and cut.harm), is_ready(step.pod))


def _keeps_turn(decision: Decision) -> bool:
    record = decision.goal.record if decision.goal else None
    waits = bool(decision.holds.keys() & {Hold.IN_PROGRESS, Hold.DEFERRED})
    return bool(record and record.probation and (waits or (record.is_underway and decision.change)))


def _count(case: Case, verdict: Verdict, holds: tuple[Hold, ...]) -> None:
    if (verdict, holds) == (case.verdict, case.holds):
        return
    for change, counted, reasons in ((-1, case.verdict, case.holds), (1, verdict, holds)):
        if counted is not Verdict.IGNORED:
            PODS_BY_VERDICT.labels(counted).inc(change)
        for hold in reasons:
            PODS_BY_HOLD.labels(hold).inc(change)
    case.verdict, case.holds = verdict, holds
