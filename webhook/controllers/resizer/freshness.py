"""Another replica may have sized a pod by a policy or a node that our own watches have yet to bring."""

import asyncio
import math
import time

from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError
from webhook.cluster.kinds import NODES, POLICIES, QUOTAS
from webhook.controllers.resizer.cases import Action, Case, Step
from webhook.model.nodes import Node
from webhook.model.objects import SizingPolicy
from webhook.model.quotas import Quota
from webhook.model.state import ClusterState
from webhook.resize.changes import Change


class CacheBehindError(Exception):
    """A live read shows what a watch has yet to bring."""


class Freshness:
    """A cache that equals a live read made after a pod was first seen knows all that its admission knew."""

    def __init__(self, client: Client, state: ClusterState) -> None:
        self._client = client
        self._state = state
        self._policies_read: dict[str, float] = {}
        """By namespace, when the last read that agreed began. It serves every pod seen before."""
        self._reading = asyncio.Lock()

    async def confirm(self, case: Case, step: Step) -> None:
        """Raises `CacheBehindError`, so that the step is decided again later. A repair waits for no cache."""
        goal, change, namespace = step.decision.goal, step.decision.change, step.pod.metadata.namespace
        if goal is None or step.action is Action.RECORD or change in (Change.TAKE_BACK, Change.PUT_BACK):
            return
        if goal.record.settings != goal.grounds.settings or step.action is Action.REFRESH:
            await self._confirm_policies(namespace, case.opened)
        if goal.record.containers and case.node in self._state.nodes and not case.node_confirmed:
            if Node.of(await self._client.get(NODES, case.node)) != self._state.nodes.get(case.node):
                raise CacheBehindError
            case.node_confirmed = True
        if step.decision.takes_room() and self._state.quotas_in(
            namespace
        ):  # the last raise has just used some
            live = {each.metadata.name: Quota.of(each) for each in await self._client.list(QUOTAS, namespace)}
            if live != self._state.quotas.in_namespace(namespace):
                raise CacheBehindError

    async def _confirm_policies(self, namespace: str, since: float) -> None:
        state = self._state
        async with self._reading:
            if self._policies_read.get(namespace, -math.inf) > since:
                return
            began = time.time()
            live = await self._policies(namespace)
            if len(live) != len(state.policies.in_namespace(namespace)) or not all(
                map(state.policies.holds, live)
            ):
                raise CacheBehindError
            kept = {name: when for name, when in self._policies_read.items() if name in state.namespaces}
            self._policies_read = kept | {namespace: began}

    async def _policies(self, namespace: str) -> list[SizingPolicy]:
        try:
            return await self._client.list(POLICIES, namespace)
        except ApiError as error:
            if error.status != 404:
                raise
            return []  # the CRD is absent
