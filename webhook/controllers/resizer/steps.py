"""Carries out one step for one pod, and sorts out what went wrong."""

import logging
import math
import time

from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError, ClusterError
from webhook.cluster.pods import pods_on
from webhook.controllers.pacing import back_off, is_transient, pause_after
from webhook.controllers.resizer.cases import Case, Plan, Refusal, Step, fingerprint, plan_for
from webhook.controllers.resizer.events import tell
from webhook.controllers.resizer.freshness import Freshness
from webhook.controllers.resizer.writes import Writer
from webhook.model.pods import room_for
from webhook.model.state import ClusterState
from webhook.resize.pod import LivePod
from webhook.telemetry.rate import RateLimit
from webhook.telemetry.resizer_metrics import RESIZES

log = logging.getLogger(__name__)

ROOM_SECONDS = 600  # how soon a pod that `fit` keeps small learns of new room
RETRY_SECONDS = (0.05, 60)  # the first wait and the longest; a conflict with the kubelet is common
REFUSAL_SECONDS = (10, 600)  # a quota may be raised, or a rule relaxed


class Steps:
    def __init__(self, client: Client, state: ClusterState) -> None:
        self.paused_until = 0.0
        """The API server asked for a rest, or is away."""
        self._client = client
        self._state = state
        self._freshness = Freshness(client, state)
        self._log_limit = RateLimit(1, 10)

    async def take(self, case: Case, plan: Plan) -> None:
        try:
            await self._take(case, plan)
        except Exception as error:  # one pod must not stop the rest
            self._retry_later(case, plan, error)
        else:
            case.failures = 0

    async def _take(self, case: Case, plan: Plan) -> None:
        if (step := plan.step) in (Step.RESIZE, Step.TELL):
            await self._freshness.confirm(case, plan)
            if step is Step.RESIZE and case.room is not None:  # it may have waited long for its turn
                await self._read_room(case, plan.pod)
            plan = plan_for(case, plan.pod, self._state)  # the caches went on during those reads
            if plan.step is not step:
                return
        if plan.step is Step.TELL:
            cause, message = next(iter(plan.news.items()))
            await tell(self._client, plan.pod.metadata, cause, message)
            case.told += (cause,)
            return
        if plan.step is Step.READ_ROOM:
            await self._read_room(case, plan.pod)
            return
        writer = Writer(self._client, plan.pod, plan.decision)
        try:
            if plan.step is Step.RESIZE:
                await self._resize(case, plan, writer)
            elif plan.step is Step.SETTLE:
                await writer.settle(plan.record)
            else:
                await writer.fail_probation(plan.history)
                log.warning(
                    "resizes stop for this pod's owner: it restarted or turned unready", extra=_fields(plan)
                )
        finally:
            case.written_version = int(writer.version)

    async def _resize(self, case: Case, plan: Plan, writer: Writer) -> None:
        decision = plan.decision
        try:
            await writer.resize()
        except ApiError as error:
            if is_transient(error):
                raise
            infeasible = "NodeCapacity" in error.causes
            wait = math.inf if infeasible else back_off(case.refusals, *REFUSAL_SECONDS)
            case.refusal = Refusal(fingerprint(decision.target), str(error), time.monotonic() + wait)
            case.refusals += 1
            RESIZES.labels("infeasible" if infeasible else "refused").inc()
            if self._log_limit.allow():
                log.warning("%s", error, extra=_fields(plan))
            return
        case.refusal, case.refusals, case.worse = None, 0, None
        RESIZES.labels("applied").inc()
        changed = {
            name: str(size) for name, size in decision.target.items() if size != decision.current[name]
        }
        log.info("resized", extra={**_fields(plan), "to": changed, "held": list(decision.holds)})

    async def _read_room(self, case: Case, pod: LivePod) -> None:
        pods = await pods_on(self._client, pod.spec.node_name)
        node = self._state.nodes.get(pod.spec.node_name)
        case.room = room_for(pod.metadata, node, pods) if node else None
        case.room_until = time.monotonic() + ROOM_SECONDS

    def _retry_later(self, case: Case, plan: Plan, error: Exception) -> None:
        now, known = time.monotonic(), isinstance(error, ClusterError)
        if isinstance(error, ClusterError):
            self.paused_until = max(self.paused_until, now + pause_after(error))
        case.not_before = now + back_off(case.failures, *RETRY_SECONDS)
        case.failures += 1
        if plan.step is Step.RESIZE:
            RESIZES.labels("retried").inc()
        status = error.status if isinstance(error, ApiError) else 0
        if status not in (404, 409) and self._log_limit.allow():
            level = logging.WARNING if known and status != 403 else logging.ERROR
            log.log(level, "%s", error, exc_info=not known, extra={**_fields(plan), "next": "retry"})


def _fields(plan: Plan) -> dict[str, object]:
    return {"pod": plan.pod.metadata.key, "node": plan.pod.spec.node_name}
