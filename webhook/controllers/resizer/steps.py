"""Carries out one step for one pod, and sorts out what went wrong."""

import asyncio
import logging
import math
import time
from contextlib import AsyncExitStack
from weakref import WeakValueDictionary

from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError, ClusterError
from webhook.cluster.retry import back_off, is_transient, pause_after
from webhook.controllers.pods import OptedInPods
from webhook.controllers.resizer.cases import Action, Case, Step
from webhook.controllers.resizer.events import tell
from webhook.controllers.resizer.freshness import CacheBehindError, Freshness
from webhook.controllers.resizer.halts import Halts
from webhook.controllers.resizer.ledger import Ledger
from webhook.controllers.resizer.writes import AlteredResizeError, Writer
from webhook.model.record import Wave
from webhook.model.state import ClusterState
from webhook.resize.changes import Change
from webhook.resize.holds import Hold
from webhook.resize.records import MAX_REJECTIONS
from webhook.resize.rejections import rejection_of
from webhook.telemetry.rate import RateLimit
from webhook.telemetry.resizer_metrics import RESIZES

log = logging.getLogger(__name__)

RETRY_SECONDS = (0.05, 60)  # the first wait and the longest; a conflict with the kubelet is common
REFUSAL_SECONDS = (10, 600)  # a quota may be raised, or a rule relaxed
WATCH_POLL_SECONDS = 0.01


class Steps:
    def __init__(
        self, client: Client, state: ClusterState, pods: OptedInPods, ledger: Ledger, halts: Halts
    ) -> None:
        self.paused_until = 0.0
        """The API server asked for a rest, or is away."""
        self._client = client
        self._state = state
        self._pods = pods
        self._ledger = ledger
        self._halts = halts
        self._freshness = Freshness(client, state)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._log_limit = RateLimit(1, 10)

    async def take(self, case: Case, step: Step) -> None:
        try:
            async with AsyncExitStack() as locks:
                for name in (shared := self._shared_room(step)):
                    await locks.enter_async_context(self._locks.setdefault(name, asyncio.Lock()))
                await self._take(case, step, shared)
        except Exception as error:  # one pod must not stop the rest
            self._retry_later(case, step, error)
        else:
            case.failures = 0

    def _shared_room(self, step: Step) -> list[str]:
        """Two raises must not take the same room, on a node or in a quota, so they go one after another."""
        if step.action is not Action.RESIZE or not step.decision.takes_room():
            return []
        namespace = step.pod.metadata.namespace
        quotas = [f"namespace {namespace}"] if self._state.quotas_in(namespace) else []
        return [*quotas, f"node {step.pod.spec.node_name}"]

    async def _take(self, case: Case, step: Step, locked: list[str]) -> None:
        meta = step.pod.metadata
        await self._freshness.confirm(case, step)
        if step.notice:
            await self._tell(case, step)
            return
        if case.harm:
            await self._halts.stored()  # once the harm is in the record, no leader halts for it again
        pod = self._pods.get(meta.key)
        if pod is None or self._ledger.cases.get(meta.key) is not case or pod.metadata.uid != case.uid:
            return
        planned, step = step, self._ledger.step_for(case, pod)  # the caches went on during those waits
        if (step.action, step.decision.change) != (planned.action, planned.decision.change):
            return
        if not set(self._shared_room(step)) <= set(locked):
            return
        writer = Writer(self._client, step.decision)
        try:
            if step.record is not None:
                await writer.annotate(step.record)
            else:
                await self._resize(case, step, writer)
        finally:
            case.written_version = int(writer.version)
            if writer.sent and locked:
                await self._until_watched(meta.key, int(writer.sent))

    async def _tell(self, case: Case, step: Step) -> None:
        assert step.notice
        case.owner.told.discard(step.notice.cause)
        if self._ledger.cases.get(step.pod.metadata.key) is not case:
            return
        if self._ledger.step_for(case, step.pod).notice == step.notice:
            case.owner.told.add(step.notice.cause)
            await tell(self._client, step.pod.metadata, step.notice)

    async def _resize(self, case: Case, step: Step, writer: Writer) -> None:
        decision, key, waves = step.decision, step.pod.metadata.key, case.owner.waves
        wave: Wave | None = waves.wave if decision.change is Change.CUT else None
        try:
            await writer.resize(wave)
        except AlteredResizeError as error:
            self._refused(case, step, Hold.REFUSED, str(error))
        except ApiError as error:
            if writer.sent or is_transient(error):
                raise
            self._refused(
                case, step, Hold.INFEASIBLE if "NodeCapacity" in error.causes else Hold.REFUSED, str(error)
            )
        finally:
            if writer.sent:
                self._resized(case, step, writer)
                if wave and self._ledger.cases.get(key) is case:
                    waves.was_cut(key, time.time())

    def _resized(self, case: Case, step: Step, writer: Writer) -> None:
        decision = step.decision
        case.look, case.unconfirmed = None, writer.probation
        if not case.refusals:
            case.times_refused = 0
        RESIZES.labels("applied").inc()
        changed = [name for name, size in decision.to_send.items() if size != decision.current[name]]
        values = {
            "from": {name: str(decision.current[name]) for name in changed},
            "to": {name: str(decision.to_send[name]) for name in changed},
        }
        log.info(
            "resized", extra={**_fields(step), "why": decision.change, **values, "held": list(decision.holds)}
        )

    def _refused(self, case: Case, step: Step, hold: Hold, message: str) -> None:
        now, decision = time.time(), step.decision
        wait = math.inf if hold is Hold.INFEASIBLE else back_off(case.times_refused, *REFUSAL_SECONDS)
        refusal = rejection_of(decision.current, decision.to_send, hold, message), now + wait
        case.refusals = (*(each for each in case.refusals if each[1] > now), refusal)[-MAX_REJECTIONS:]
        case.times_refused += 1
        RESIZES.labels(hold).inc()
        if self._log_limit.allow():
            log.warning("%s", message, extra=_fields(step))

    async def _until_watched(self, key: str, version: int) -> None:
        """The next raise must find this one in the accounts of the pods."""
        while (pod := self._pods.get(key)) and int(pod.metadata.resource_version) < version:
            await asyncio.sleep(WATCH_POLL_SECONDS)

    def _retry_later(self, case: Case, step: Step, error: Exception) -> None:
        now, known = time.time(), isinstance(error, ClusterError)
        if isinstance(error, ClusterError):
            self.paused_until = max(self.paused_until, now + pause_after(error))
        case.not_before = now + back_off(case.failures, *RETRY_SECONDS)
        case.failures += 1
        if step.notice:
            case.owner.told.discard(step.notice.cause)
        if step.action is Action.RESIZE:
            RESIZES.labels("retried").inc()
        status = error.status if isinstance(error, ApiError) else 0
        if status not in (404, 409) and not isinstance(error, CacheBehindError) and self._log_limit.allow():
            level = logging.WARNING if known and status != 403 else logging.ERROR
            log.log(level, "%s", error, exc_info=not known, extra={**_fields(step), "next": "retry"})


def _fields(step: Step) -> dict[str, object]:
    return {"pod": step.pod.metadata.key, "node": step.pod.spec.node_name}
