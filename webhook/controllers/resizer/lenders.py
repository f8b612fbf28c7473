"""Finds the nodes and quotas that need growth back, and tells the pods that hold it how far to go down."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from msgspec.structs import replace

from webhook.cluster.client import Client
from webhook.cluster.errors import ClusterError
from webhook.cluster.kinds import NOT_TERMINATED, PODS
from webhook.controllers.pacing import Breaks, listening, namespace_of
from webhook.controllers.pods import OptedInPods
from webhook.controllers.resizer.alarms import Alarms, sleep_until
from webhook.controllers.resizer.cases import Case
from webhook.model.nodes import HOSTNAME
from webhook.model.objects import Pod
from webhook.model.pods import pod_totals, qos_class, sizes_of
from webhook.model.quotas import GROWTH_PERCENT, Quota
from webhook.model.room import shortfall
from webhook.model.state import ClusterState
from webhook.resize.changes import Change
from webhook.resize.decision import decide
from webhook.resize.loans import NO_REQUESTS, QUOTA_FULL_PERCENT, REQUEST_KEYS, covers, share_out
from webhook.resources import REQUESTS, QuantityError, ResourceProperties

log = logging.getLogger(__name__)

SOON_SECONDS = 1
POLL_SECONDS = 30  # a refused resize may pass later, with no event to say so
REST_FACTOR = (
    20  # a look at a quota may list its namespace's pods, and its use can change many times a second
)


class Lenders:
    def __init__(
        self,
        client: Client,
        state: ClusterState,
        pods: OptedInPods,
        cases: Mapping[str, Case],
        review: Callable[[str], None],
    ) -> None:
        self._client = client
        self._state = state
        self._pods = pods
        self._cases = cases
        self._review = review
        self._nodes, self._quotas = Alarms(), Alarms()
        self._resting: dict[str, float] = {}
        """Until when each quota that was full at the last look is left alone."""
        self._wake = asyncio.Event()
        self._breaks = Breaks()

    async def run(self) -> None:
        state = self._state
        for name in state.nodes:
            self._node_changed(name)
        for key in state.quotas:
            self._quota_changed(key)
        with (
            listening(self._node_changed, state.pods, state.nodes),
            listening(self._pod_changed, self._pods),
            listening(self._quota_changed, state.quotas),
        ):
            while True:
                await sleep_until(min(self._nodes.next(), self._quotas.next()), self._wake)
                await self._breaks.take_if_due()
                for name in self._nodes.rung():
                    self._nodes.set(name, time.time() + await self._relieve_node(name))
                for key in self._quotas.rung():
                    self._quotas.set(key, time.time() + await self._relieve_quota(key))

    def _pod_changed(self, key: str) -> None:
        """A pod can give nothing back until it runs."""
        if (account := self._state.pods.get(key)) and account.growth and account.node:
            self._node_changed(account.node)

    def _node_changed(self, host: str) -> None:
        nodes = self._state.nodes
        # A pod may wait for a hostname label that is not its node's name.
        named = (
            [nodes[host]]
            if host in nodes
            else [each for each in nodes.values() if each.labels.get(HOSTNAME) == host]
        )
        for node in named:
            if self._state.pods.waiting_for(node):
                self._nodes.set(node.name, time.time())
                self._wake.set()

    def _quota_changed(self, key: str) -> None:
        self._quotas.set(key, max(time.time(), self._resting.get(key, 0)))
        self._wake.set()

    async def _relieve_node(self, name: str) -> float:
        """Returns the seconds until the next look."""
        state, node = self._state, self._state.nodes.get(name)
        if node is None or not shortfall(state, node):
            return math.inf
        loans = await self._loans(list(state.pods.on(name)))
        if loans is None:
            return SOON_SECONDS
        owed = shortfall(state, node)
        # Of several pods that wait, some may fit with less.
        if covers(loans, owed) or len(state.pods.waiting_for(node)) > 1:
            self._call_in(owed, loans)
        return POLL_SECONDS

    async def _relieve_quota(self, key: str) -> float:
        """Returns the seconds until the next look."""
        quota, namespace, began = self._state.quotas.get(key), namespace_of(key), time.time()
        if quota is None or not quota.above(QUOTA_FULL_PERCENT):
            self._resting.pop(key, None)
            return math.inf
        if began < self._resting.get(key, 0):
            return self._resting[key] - began
        counted = [pod.metadata.key for pod in self._pods.in_namespace(namespace) if _held(quota, pod)]
        loans = await self._loans(counted)
        try:
            if loans:
                quota = await self._as_it_will_be(quota, namespace)
                full = quota.above(QUOTA_FULL_PERCENT).keys()
                self._call_in(ResourceProperties().taking(full, quota.above(GROWTH_PERCENT)), loans)
        except ClusterError as error:
            log.warning("%s", error, extra={"namespace": namespace, "next": "retry"})
        self._resting[key] = time.time() + min(
            REST_FACTOR * (time.time() - began) + SOON_SECONDS, POLL_SECONDS
        )
        return SOON_SECONDS if loans is None else POLL_SECONDS

    async def _as_it_will_be(self, quota: Quota, namespace: str) -> Quota:
        """A quota's status shows a cut late: after the kubelet, or minutes later for an unbound pod."""
        used = ResourceProperties()
        async for page in self._client.pages(PODS, namespace, {"fieldSelector": NOT_TERMINATED}):
            used = sum((_held(quota, pod) for pod in page.items), used)
        lower = [key for key in REQUEST_KEYS if used.amount(key) < quota.used.amount(key)]
        return replace(quota, used=quota.used.taking(lower, used))

    async def _loans(self, keys: Iterable[str]) -> dict[str, ResourceProperties] | None:
        """What each of these pods could give back now. None while one of them is doing so."""
        loans = {}
        for key in keys:
            await self._breaks.take_if_due()
            case, pod, account = self._cases.get(key), self._pods.get(key), self._state.pods.get(key)
            if case and case.ceiling is not None:
                return None
            if case and pod and account and account.growth:
                now = time.time()
                decision = decide(pod, self._state, now, replace(case.history(now), ceiling=NO_REQUESTS))
                if decision.change is Change.GIVE_BACK:
                    held, least = (
                        pod_totals(pod.spec, each) for each in (decision.current, decision.to_send)
                    )
                    loans[key] = held.only(REQUESTS) - least
        return loans

    def _call_in(self, owed: ResourceProperties, loans: dict[str, ResourceProperties]) -> None:
        for key, share in share_out(owed, loans).items():
            if (case := self._cases.get(key)) and (pod := self._pods.get(key)):
                held = pod_totals(pod.spec, sizes_of(pod.spec))
                case.ceiling = ResourceProperties().taking(share.keys(), held) - share
                self._review(key)


def _held(quota: Quota, pod: Pod) -> ResourceProperties:
    """What the quota counts for the pod's spec."""
    with suppress(QuantityError):  # no quota admits a request that is too large to read
        sizes = sizes_of(pod.spec)
        if quota.counts(pod.spec, qos_class(sizes)):
            return pod_totals(pod.spec, sizes)
    return ResourceProperties()
