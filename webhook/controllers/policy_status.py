"""Keeps each SizingPolicy's status true: whether it is valid, and whether it reaches any pod."""

import asyncio
import logging
from collections import defaultdict

import msgspec
from msgspec.structs import replace

from webhook.cluster.client import Client
from webhook.cluster.errors import ClusterError
from webhook.cluster.informer import Informer
from webhook.cluster.kinds import POLICIES
from webhook.cluster.retry import Retry, is_transient
from webhook.controllers.pacing import (
    Breaks,
    listening,
    namespace_of,
    timestamp,
)
from webhook.controllers.pods import OptedInPods
from webhook.model.names import LABEL
from webhook.model.notes import one_line
from webhook.model.objects import Fields, Meta, Object
from webhook.model.state import ClusterState, Store
from webhook.settings.policies import matching_policies
from webhook.sizing.lint import policy_notes
from webhook.telemetry.metrics import INVALID_POLICIES

log = logging.getLogger(__name__)

ROUND_SECONDS = 1  # a rollout changes pods all the time, so changes are gathered
WRITE_SECONDS = 0.02
MESSAGE_WIDTH = 1024


class Condition(Fields):
    type: str
    status: str
    reason: str
    message: str
    last_transition_time: str = ""
    observed_generation: int = 0


class Status(Fields):
    observed_generation: int = 0
    conditions: tuple[Condition, ...] = ()


class PolicyWithStatus(Object):
    status: Status = msgspec.field(default_factory=Status)


_POLICIES = POLICIES.read_as(PolicyWithStatus)


def _essence(policy: PolicyWithStatus) -> PolicyWithStatus:
    meta = policy.metadata
    kept = Meta(
        meta.name,
        namespace=meta.namespace,
        resource_version=meta.resource_version,
        generation=meta.generation,
    )
    return replace(policy, metadata=kept)


class PolicyStatuses:
    def __init__(self, client: Client, state: ClusterState, pods: OptedInPods) -> None:
        self._client = client
        self._state = state
        self._pods = pods
        self._policies: Store[PolicyWithStatus, PolicyWithStatus] = Store(_essence)
        """Beside the state's own table, which ignores status so that writing one costs admission nothing."""
        self._problems: dict[str, str] = {}
        self._stale: set[str] = set()
        self._wake = asyncio.Event()
        self._breaks = Breaks()
        self._retry = Retry(0.1, 30)

    async def run(self) -> None:
        INVALID_POLICIES.set_function(lambda: sum(map(bool, self._problems.values())))
        try:
            await self._follow()
        finally:
            INVALID_POLICIES.set_function(int)

    async def _follow(self) -> None:
        with (
            listening(
                self._changed, self._pods, self._policies, self._state.policies, self._state.namespaces
            ),
            listening(self._forget, self._state.policies),
        ):
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(Informer(self._client, _POLICIES, self._policies).run())
                while True:
                    await self._wake.wait()
                    self._wake.clear()
                    namespaces, self._stale = self._stale, set()
                    for namespace in namespaces:
                        await self._update(namespace)
                    await asyncio.sleep(ROUND_SECONDS)

    def _changed(self, key: str) -> None:
        self._stale.add(namespace_of(key))
        self._wake.set()

    def _forget(self, key: str) -> None:
        self._problems.pop(key, None)

    async def _update(self, namespace: str) -> None:
        policies = list(self._policies.in_namespace(namespace).values())
        if not policies:
            return
        if not self._pods.knows(namespace):
            self._changed(namespace)
            return
        version = self._state.policies.version
        winners = await self._winners(namespace)
        for policy in policies:
            await self._breaks.take_if_due()
            key = policy.metadata.key
            if self._state.policies.version != version:
                self._changed(namespace)
                return
            # Where our two watches disagree, the one that is behind will call again.
            if (
                self._policies.get(key) is policy
                and self._state.policies.generation(key) == policy.metadata.generation
            ):
                status = _status(policy, self._conditions(policy, winners[policy.metadata.name]))
                if status != policy.status:
                    await self._write(policy.metadata, status)

    async def _winners(self, namespace: str) -> defaultdict[str, set[str]]:
        """By policy, the policies that the opted-in pods which it selects get."""
        winners = defaultdict(set)
        shared = {
            tuple(pod.metadata.labels.items()): pod.metadata.labels
            for pod in self._pods.in_namespace(namespace)
        }
        for labels in shared.values():
            await self._breaks.take_if_due()
            if self._state.opted_in(namespace, labels):
                matching = matching_policies(self._state, namespace, labels)
                for policy in matching:
                    winners[policy.name].add(matching[0].name)
        return winners

    def _conditions(self, policy: PolicyWithStatus, winners: set[str]) -> tuple[Condition, Condition]:
        key = policy.metadata.key
        if key not in self._problems:
            notes = policy_notes(self._state.policies[key])
            self._problems[key] = one_line("; ".join(note.message for note in notes), MESSAGE_WIDTH)
        if problems := self._problems[key]:
            return (
                Condition("Valid", "False", "BadSetting", problems),
                Condition("Active", "False", "Invalid", f"it sizes no pod until this is fixed: {problems}"),
            )
        active, reason, message = self._reach(policy, winners or self._wider(policy))
        valid = Condition("Valid", "True", "Valid", "its settings parse")
        return valid, Condition("Active", str(active), reason, message)

    def _wider(self, policy: PolicyWithStatus) -> set[str]:
        """With no pod to go by: the first earlier policy that asks for nothing that this one does not."""
        meta, selector = policy.metadata, self._state.policies[policy.metadata.key].selector
        sample = {
            each.key: (each.values or ("",))[0]
            for each in selector.match_expressions
            if each.operator in ("In", "Exists")
        }
        for other in matching_policies(self._state, meta.namespace, sample | selector.match_labels):
            theirs = other.spec.selector
            if (
                other.name < meta.name
                and theirs.match_labels.items() <= selector.match_labels.items()
                and all(each in selector.match_expressions for each in theirs.match_expressions)
            ):
                return {other.name}
        return set()

    def _reach(self, policy: PolicyWithStatus, winners: set[str]) -> tuple[bool, str, str]:
        meta = policy.metadata
        if others := winners - {meta.name}:
            cause = f"get the policy {min(others)}, which comes first by name"
            if meta.name in winners:
                return True, "PartlyShadowed", f"some of the pods that it selects {cause}"
            return False, "Shadowed", f"the pods that it selects {cause}"
        if winners:
            return True, "Applied", "it sizes the pods that it selects"
        if self._state.namespaces.get(meta.namespace):
            return True, "NoPods", "it selects no opted-in pod at present"
        cause = "neither its namespace nor any pod that it selects has opted in"
        return False, "Unreachable", f"{cause}; label one of them {LABEL}=true"

    async def _write(self, meta: Meta, status: Status) -> None:
        body = {"metadata": {"resourceVersion": meta.resource_version}, "status": status}
        try:
            await self._client.patch(_POLICIES, meta.name, body, meta.namespace, subresource="status")
        except ClusterError as error:
            if getattr(error, "status", 0) not in (404, 409):  # after those, the watch brings the news
                log.warning("%s", error, extra={"policy": meta.key})
                if is_transient(error):
                    self._changed(meta.key)
                    await asyncio.sleep(self._retry.delay(error))
        else:
            self._retry.reset()
        await asyncio.sleep(WRITE_SECONDS)


def _status(policy: PolicyWithStatus, conditions: tuple[Condition, ...]) -> Status:
    """A condition keeps its time for as long as it stays true, or false."""
    generation = policy.metadata.generation
    since = {(each.type, each.status): each.last_transition_time for each in policy.status.conditions}
    return Status(
        generation,
        tuple(
            replace(
                each,
                last_transition_time=since.get((each.type, each.status)) or timestamp(),
                observed_generation=generation,
            )
            for each in conditions
        ),
    )
