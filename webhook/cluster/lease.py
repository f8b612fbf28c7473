"""Elects one replica through a Lease. Expiry is judged by our own clock, so clocks need not agree."""

import asyncio
import logging
import socket
import uuid
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError, ClusterError
from webhook.cluster.kinds import ApiKind
from webhook.cluster.retry import Retry
from webhook.model.objects import Fields, Meta, Object

log = logging.getLogger(__name__)

NAME = "nodeshare"
LEASE_SECONDS = 15
RENEW_SECONDS = 10  # a leader that could not renew stops 5 s before another may start
RETRY_SECONDS = 2
RELEASE_SECONDS = 2

Work = Callable[[], Coroutine[None, None, None]]


class LeaseSpec(Fields):
    holder_identity: str = ""
    lease_duration_seconds: int = 0
    acquire_time: str | None = None
    renew_time: str | None = None
    lease_transitions: int = 0


class Lease(Object):
    spec: LeaseSpec = msgspec.field(default_factory=LeaseSpec)


LEASES = ApiKind("Lease", "leases", "coordination.k8s.io/v1", Lease)


class Election:
    def __init__(self, client: Client, namespace: str) -> None:
        self.identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        self._client = client
        self._namespace = namespace
        self._clock = asyncio.get_running_loop().time
        self._seen = LeaseSpec()
        self._seen_at = 0.0
        self._renewed_at = 0.0
        self._complaint = ""
        self._retry = Retry(RETRY_SECONDS / 4, RETRY_SECONDS)
        self._pause: float = RETRY_SECONDS

    async def lead(self, work: Work) -> None:
        """Runs `work` whenever we hold the Lease, and cancels it when we may not. Releases on the way out."""
        try:
            while True:
                while not await self._claim():
                    await asyncio.sleep(self._pause)
                log.info("this replica is the leader", extra={"identity": self.identity})
                await self._term(work)
                log.warning("this replica is no longer the leader", extra={"identity": self.identity})
        finally:
            await self._release()

    async def _term(self, work: Work) -> None:
        with suppress(TimeoutError):
            async with (
                asyncio.timeout_at(self._renewed_at + RENEW_SECONDS) as term,
                asyncio.TaskGroup() as tasks,
            ):
                task = tasks.create_task(work())
                while self._seen.holder_identity == self.identity:
                    await asyncio.sleep(self._pause)
                    if await self._claim():
                        term.reschedule(self._renewed_at + RENEW_SECONDS)
                task.cancel()

    async def _claim(self) -> bool:
        """Takes the Lease or renews it, unless another holds it."""
        started, self._pause = self._clock(), RETRY_SECONDS
        try:
            async with asyncio.timeout(RENEW_SECONDS / 2):  # a call that hangs must leave time for another
                lease = await self._read()
                if free := not self._is_taken(lease.spec):
                    await self._write(lease, self._claimed(lease.spec))
                    self._renewed_at = started
        except (ClusterError, TimeoutError) as error:
            self._complain(error)
            self._pause = self._retry.delay(error if isinstance(error, ClusterError) else None)
            return False
        self._complaint = ""
        self._retry.reset()
        return free

    async def _read(self) -> Lease:
        try:
            return await self._client.get(LEASES, NAME, self._namespace)
        except ApiError as error:
            if error.status != 404:
                raise
            return Lease(Meta(NAME))

    def _is_taken(self, spec: LeaseSpec) -> bool:
        """A Lease that was deleted under its holder counts until it would have expired."""
        released = not spec.holder_identity and spec.renew_time
        if spec != self._seen and (spec.holder_identity or released):
            self._seen, self._seen_at = spec, self._clock()
        held = self._seen.holder_identity not in ("", self.identity)
        return held and self._clock() < self._seen_at + (self._seen.lease_duration_seconds or LEASE_SECONDS)

    def _claimed(self, spec: LeaseSpec) -> LeaseSpec:
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
        if spec.holder_identity == self.identity:
            return replace(spec, renew_time=now)
        return LeaseSpec(self.identity, LEASE_SECONDS, now, now, spec.lease_transitions + 1)

    async def _write(self, lease: Lease, spec: LeaseSpec) -> None:
        """The resource version makes it fail if another replica wrote first."""
        body = replace(lease, metadata=replace(lease.metadata, owner_references=()), spec=spec)
        if lease.metadata.resource_version:
            await self._client.replace(LEASES, NAME, body, self._namespace)
        else:
            await self._create(body)
        self._seen = spec

    async def _create(self, lease: Lease) -> None:
        try:
            await self._client.create(LEASES, lease, self._namespace)
        except ApiError as error:
            if error.status != 404:  # which can only be the namespace
                raise
            raise ClusterError(
                f"{error}; no pod is resized and no policy gets a status until you create it, "
                "or name another with --namespace"
            ) from error

    async def _release(self) -> None:
        if self._seen.holder_identity != self.identity:
            return
        with suppress(ClusterError, TimeoutError):  # then it expires by itself
            async with asyncio.timeout(RELEASE_SECONDS):
                lease = await self._read()
                if lease.spec.holder_identity == self.identity:
                    await self._write(lease, replace(lease.spec, holder_identity=""))

    def _complain(self, error: Exception) -> None:
        message = str(error) or "no answer in time"
        status = error.status if isinstance(error, ApiError) else 0
        if status != 409 and message != self._complaint:  # a conflict is a lost race
            log.error("%s", message, extra={"resource": LEASES.plural, "next": "retry"})
            self._complaint = message
