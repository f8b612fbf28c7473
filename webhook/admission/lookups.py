"""What a review may have to ask for because the caches lack it."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeVar

from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError, ClusterError
from webhook.cluster.kinds import NAMESPACES, NODES
from webhook.model.names import opt_in
from webhook.model.nodes import Node
from webhook.telemetry.metrics import LIVE_READS
from webhook.telemetry.rate import RateLimit

log = logging.getLogger(__name__)
T = TypeVar("T")

READ_SECONDS = 1.5
# A DaemonSet controller creates 20 pods a second by default, and 100 on large managed clusters.
READS_PER_SECOND, READ_BURST = 100, 250


class Lookups(Protocol):
    """Each gives None where there is no answer by the deadline, a `time.monotonic` value."""

    async def node(self, name: str, deadline: float) -> Node | None: ...
    async def is_labelled(self, namespace: str, deadline: float) -> bool | None: ...


class SnapshotLookups:
    """A snapshot holds all that there is."""

    async def node(self, name: str, deadline: float) -> None:
        return None

    async def is_labelled(self, namespace: str, deadline: float) -> bool:
        return False


class LiveLookups:
    """An answer serves the reviews that wait for it. It is not kept, or it could undo a newer event."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._running: dict[tuple[str, str], asyncio.Task[Any]] = {}
        self._limits = {kind.plural: RateLimit(READS_PER_SECOND, READ_BURST) for kind in (NODES, NAMESPACES)}
        self._log_limit = RateLimit(1, 10)

    async def node(self, name: str, deadline: float) -> Node | None:
        async def read() -> Node:
            return Node.of(await self._client.get(NODES, name))

        return await self._shared(NODES.plural, name, read, deadline)

    async def is_labelled(self, namespace: str, deadline: float) -> bool | None:
        async def read() -> bool | None:
            return opt_in((await self._client.get(NAMESPACES, namespace)).metadata.labels)

        return await self._shared(NAMESPACES.plural, namespace, read, deadline)

    async def _shared(
        self, resource: str, name: str, read: Callable[[], Awaitable[T]], deadline: float
    ) -> T | None:
        key = (resource, name)
        if key not in self._running:
            if not self._limits[resource].allow():
                LIVE_READS.labels(resource, "limited").inc()
                return None
            self._running[key] = asyncio.create_task(self._read(key, read))
        task: asyncio.Task[T | None] = self._running[key]
        await asyncio.wait([task], timeout=deadline - time.monotonic())
        return task.result() if task.done() else None

    async def _read(self, key: tuple[str, str], read: Callable[[], Awaitable[T]]) -> T | None:
        answer, result = None, "ok"
        try:
            async with asyncio.timeout(READ_SECONDS):
                answer = await read()
        except (ClusterError, TimeoutError) as error:
            if not (isinstance(error, ApiError) and error.status == 404):
                result = "failed"
                if self._log_limit.allow():
                    log.warning("%s", str(error) or "a live read took too long", extra={"resource": key[0]})
        finally:
            del self._running[key]
        LIVE_READS.labels(key[0], result).inc()
        return answer
