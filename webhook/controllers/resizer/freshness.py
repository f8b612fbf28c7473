"""Another replica may have sized a pod by a policy or a node that our own watches have yet to bring."""

import asyncio
import math
import time

from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError
from webhook.cluster.kinds import NODES, POLICIES
from webhook.controllers.pacing import namespace_of
from webhook.controllers.resizer.cases import Case, Plan
from webhook.model.nodes import Node
from webhook.model.objects import PolicySpec
from webhook.model.state import ClusterState


class Freshness:
    """A cache that equals a live read made after a pod was first seen knows all that its admission knew."""

    def __init__(self, client: Client, state: ClusterState) -> None:
        self._client = client
        self._state = state
        self._policies_read: dict[str, float] = {}
        """By namespace, when the last read that agreed began. It serves every pod seen before."""
        self._reading = asyncio.Lock()

    async def confirm(self, case: Case, plan: Plan) -> None:
        """Raises a conflict while a cache is behind, so that the step is decided again later."""
        if plan.history.settings != plan.decision.settings:
            await self._confirm_policies(plan.pod.metadata.namespace, case.opened)
        if plan.record and case.node in self._state.nodes and not case.node_confirmed:
            if Node.of(await self._client.get(NODES, case.node)) != self._state.nodes.get(case.node):
                raise ApiError(409, "the watch of nodes is behind")
            case.node_confirmed = True

    async def _confirm_policies(self, namespace: str, since: float) -> None:
        state = self._state
        async with self._reading:
            if self._policies_read.get(namespace, -math.inf) > since:
                return
            began = time.monotonic()
            live = await self._policies(namespace)
            if live != {key: spec for key, spec in state.policies.items() if namespace_of(key) == namespace}:
                raise ApiError(409, "the watch of policies is behind")
            kept = {name: when for name, when in self._policies_read.items() if name in state.namespaces}
            self._policies_read = kept | {namespace: began}

    async def _policies(self, namespace: str) -> dict[str, PolicySpec]:
        try:
            return {each.metadata.key: each.spec for each in await self._client.list(POLICIES, namespace)}
        except ApiError as error:
            if error.status != 404:
                raise
            return {}  # the CRD is absent
