"""Reviews the pods that a change may concern, and starts steps as fast as the limits allow."""

import asyncio
import math
import time
from contextlib import suppress

from webhook.cluster.client import Client
from webhook.controllers.pacing import Breaks, listening, namespace_of
from webhook.controllers.pods import OptedInPods
from webhook.controllers.resizer.cases import Case, Plan
from webhook.controllers.resizer.ledger import Ledger
from webhook.controllers.resizer.steps import Steps
from webhook.model.state import ClusterState
from webhook.telemetry.rate import RateLimit
from webhook.telemetry.resizer_metrics import PODS_BY_HOLD, PODS_BY_VERDICT

STEPS_PER_SECOND = 50  # the scheduler's own default pace. A resize is four calls.
MAX_IN_FLIGHT = 8  # keeps that pace at 40 ms a call. Their answers can arrive together, while reviews wait.


class Resizer:
    def __init__(self, client: Client, state: ClusterState, pods: OptedInPods) -> None:
        self._state = state
        self._pods = pods
        self._ledger = Ledger(state, pods)
        self._steps = Steps(client, state)
        self._changed: set[str] = set()
        """Pods that changed themselves. No step starts before these are reviewed: one may call a halt."""
        self._affected: set[str] = set()
        """Pods whose surroundings changed. They are reviewed in between."""
        self._namespaces = set(state.namespaces)
        self._wake = asyncio.Event()
        self._limit = RateLimit(STEPS_PER_SECOND, STEPS_PER_SECOND)
        self._in_flight = 0

    async def run(self) -> None:
        state, breaks = self._state, Breaks()
        for namespace in self._namespaces:  # the status of policies may have started the watches already
            self._changed.update(pod.metadata.key for pod in self._pods.in_namespace(namespace))
        self._namespaces.clear()
        self._pods.listeners.append(self._pod_changed)
        self._pods.needed.set()
        try:
            with (
                listening(self._node_changed, state.nodes, state.topologies),
                listening(
                    self._namespace_changed,
                    state.namespaces,
                    state.limit_ranges,
                    state.quotas,
                    state.policies,
                ),
            ):
                async with asyncio.TaskGroup() as tasks:
                    while True:
                        await breaks.take_if_due()
                        await self._turn(tasks)
        finally:
            PODS_BY_VERDICT.clear()
            PODS_BY_HOLD.clear()

    async def _turn(self, tasks: asyncio.TaskGroup) -> None:
        ledger = self._ledger
        self._changed.update(ledger.rung())
        if self._changed:
            ledger.review(self._changed.pop())
            return
        resume = self._begin_one(tasks)
        if self._affected:
            key = self._affected.pop()
            if key in ledger.cases:
                ledger.cases[key].room_until = 0
            ledger.review(key)
        elif self._namespaces:
            self._affected.update(pod.metadata.key for pod in self._pods.in_namespace(self._namespaces.pop()))
        elif (wait := min(resume, ledger.next_alarm()) - time.monotonic()) > 0:
            self._wake.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(None if wait == math.inf else wait):
                    await self._wake.wait()

    def _begin_one(self, tasks: asyncio.TaskGroup) -> float:
        """When it is worth trying again, if nothing changes."""
        now = time.monotonic()
        if self._in_flight >= MAX_IN_FLIGHT or not self._ledger.has_work():
            return math.inf
        if now < self._steps.paused_until:
            return self._steps.paused_until
        if not self._limit.allow():
            return now + 1 / STEPS_PER_SECOND
        if begun := self._ledger.begin_next():
            self._in_flight += 1
            tasks.create_task(self._take(*begun))
        return now

    async def _take(self, case: Case, plan: Plan) -> None:
        await self._steps.take(case, plan)
        self._in_flight -= 1
        case.busy = False
        self._pod_changed(plan.pod.metadata.key)

    def _pod_changed(self, key: str) -> None:
        self._changed.add(key)
        self._wake.set()

    def _node_changed(self, name: str) -> None:
        self._affected.update(self._ledger.by_node.get(name, ()))
        self._wake.set()

    def _namespace_changed(self, key: str) -> None:
        self._namespaces.add(namespace_of(key))
        self._wake.set()
