"""Stores halts, and deletes those that no longer apply."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError, ClusterError
from webhook.cluster.kinds import HALTS
from webhook.cluster.retry import Retry
from webhook.controllers.resizer.alarms import sleep_until
from webhook.controllers.resizer.events import Notice, tell
from webhook.controllers.resizer.owners import Owner, owner_key
from webhook.model.halts import VERSION, Halt, owner_of
from webhook.model.notes import one_line
from webhook.model.objects import Meta
from webhook.model.state import ClusterState
from webhook.resize.harm import Harm, explained, lift_command
from webhook.telemetry.resizer_metrics import HALTED_OWNERS

log = logging.getLogger(__name__)

MAX_PER_NAMESPACE = 100  # every replica holds them all, and any tenant can cause one
SUPERSEDED_SECONDS = 600  # a policy that is deleted and applied again must not lift its halt
ORPHANED_SECONDS = 86400  # a workload may be scaled to zero for the night
SWEEP_SECONDS = 5
STORE_SECONDS = 5
_NAME_WIDTH = 253


class Halts:
    def __init__(
        self, client: Client, state: ClusterState, namespace: str, owners: Mapping[str, Owner]
    ) -> None:
        self._client = client
        self._halts = state.halts
        self._namespace = namespace
        self._owners = owners
        self._unstored: dict[str, tuple[Halt, Meta]] = {}
        self._idle_since: dict[str, float] = {}
        self._wake, self._stored = asyncio.Event(), asyncio.Event()
        self._stored.set()

    def halt(self, pod: Meta, settings: str, harm: Harm, until: int = 0) -> None:
        """It holds on this replica at once, and on the others once it is stored."""
        owner = owner_of(pod)
        if len(owner.uid) > _NAME_WIDTH:  # no real owner has such a UID
            return
        kind, name, uid = one_line(owner.kind, _NAME_WIDTH), one_line(owner.name, _NAME_WIDTH), owner.uid
        halt = Halt(
            VERSION, pod.namespace, kind, name, uid, settings, harm, pod.name, int(time.time()), until
        )
        if present := self._halts.get(f"{self._namespace}/{halt.name}"):
            if not present.until or 0 < until <= present.until:
                return
            halt = replace(halt, since=present.since)
        else:
            log.warning(
                "halted", extra={"pod": pod.key, "owner": f"{kind}/{name}", "harm": harm, "halt": halt.name}
            )
        self._halts.put(halt.stored_in(self._namespace))
        self._unstored[halt.name] = halt, pod
        self._stored.clear()
        self._wake.set()

    async def stored(self) -> None:
        """Waits a moment for that. A halt that cannot be stored must not keep a pod from being put back."""
        with suppress(TimeoutError):
            async with asyncio.timeout(STORE_SECONDS):
                await self._stored.wait()

    async def run(self) -> None:
        retry = Retry(0.2, 30)
        while True:
            await sleep_until(0 if self._unstored else time.time() + SWEEP_SECONDS, self._wake)
            try:
                for name, entry in list(self._unstored.items()):
                    await self._store(*entry)
                    if self._unstored[name] is entry:
                        del self._unstored[name]
                if not self._unstored:
                    self._stored.set()
                await self._sweep()
            except ClusterError as error:
                log.error("%s", error, extra={"next": "retry"})
                await asyncio.sleep(retry.delay(error))
            else:
                retry.reset()

    async def _store(self, halt: Halt, pod: Meta) -> None:
        stored = halt.stored_in(self._namespace)
        try:
            await self._client.create(HALTS, stored, self._namespace)
        except ApiError as error:
            if error.status != 409:
                raise
            await self._client.patch(HALTS, halt.name, stored, self._namespace)
        with suppress(ClusterError):  # the owner's namespace may be gone, and `audit` tells of it too
            message = f"halted: {explained(halt)}: {lift_command(halt, self._namespace)}"
            await tell(self._client, pod, Notice(f"{halt.name} {halt.since}", "Halted", message))

    async def _sweep(self) -> None:
        now, halts = time.time(), [each for each in self._halts.values() if each]
        idle = [halt.name for halt in halts if not self._applies(halt)]
        self._idle_since = {name: self._idle_since.get(name, now) for name in idle}
        owners = {(each.reason, each.namespace, each.owner_uid) for each in halts if self._applies(each)}
        for harm in Harm:
            HALTED_OWNERS.labels(harm).set(sum(reason == harm for reason, _, _ in owners))

        kept: Counter[str] = Counter()
        for halt in sorted(halts, key=lambda each: (each.name in self._idle_since, -each.since)):
            if kept[halt.namespace] < MAX_PER_NAMESPACE and not self._is_over(halt, now):
                kept[halt.namespace] += 1
            elif halt.name not in self._unstored:
                await self._delete(halt)

    def _applies(self, halt: Halt) -> bool:
        owner = self._owners.get(owner_key(halt.namespace, halt.owner_uid))
        return owner is not None and owner.has_settings(halt.settings)

    def _is_over(self, halt: Halt, now: float) -> bool:
        has_pods = owner_key(halt.namespace, halt.owner_uid) in self._owners
        idle = now - self._idle_since.get(halt.name, now)
        return 0 < halt.until <= now or idle >= (SUPERSEDED_SECONDS if has_pods else ORPHANED_SECONDS)

    async def _delete(self, halt: Halt) -> None:
        try:
            await self._client.delete(HALTS, halt.name, self._namespace)
        except ApiError as error:
            if error.status != 404:
                raise
        self._halts.remove(f"{self._namespace}/{halt.name}")
        log.info(
            "halt ended", extra={"namespace": halt.namespace, "owner": f"{halt.owner_kind}/{halt.owner_name}"}
        )
