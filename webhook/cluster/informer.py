"""Keeps a table equal to what the API server holds."""

import asyncio
import logging
import random
import time
from typing import Any, Generic, TypeVar

from webhook.cluster.client import Client, Query
from webhook.cluster.errors import ApiError, ClusterError
from webhook.cluster.kinds import ApiKind
from webhook.model.objects import Object
from webhook.model.state import Store
from webhook.resources import QuantityError

log = logging.getLogger(__name__)
T = TypeVar("T", bound=Object)

PAGE_SIZE = 100  # a page is decoded in one go, while reviews wait: about 1 MB and 5 ms for nodes
ABSENT_SECONDS = 5  # between looks for a CRD that is not installed
MAX_BACKOFF_SECONDS = 5


class Informer(Generic[T]):
    """List, then watch, for ever. The table keeps its last contents while the API server is away."""

    def __init__(
        self,
        client: Client,
        kind: ApiKind[T],
        table: Store[T, Any],
        namespace: str = "",
        query: Query | None = None,
    ) -> None:
        self.kind = kind
        self.table = table
        self.synced = asyncio.Event()
        """Set after the first whole list."""
        self._client = client
        self._namespace = namespace
        self._query = query or {}
        self._confirmed = time.monotonic()
        self._backoff = 0.0

    def age(self) -> float:
        """Seconds since the API server last confirmed the table."""
        return time.monotonic() - self._confirmed

    async def run(self) -> None:
        while True:
            try:
                version = await self._list()
                while True:
                    version = await self._watch(version)
            except ClusterError as error:
                await asyncio.sleep(self._recover(error))

    async def _list(self) -> str:
        """Page by page into the table itself, so that a relist never holds two copies."""
        stale, version = set(self.table), ""
        async for page in self._client.pages(
            self.kind, self._namespace, {**self._query, "limit": str(PAGE_SIZE)}
        ):
            version = page.metadata.resource_version
            for obj in page.items:
                stale.discard(obj.metadata.key)
                self._put(obj)
        self._listed(stale)
        return version

    async def _watch(self, version: str) -> str:
        started = time.monotonic()
        async for event, obj in self._client.watch(self.kind, version, self._namespace, self._query):
            version, self._confirmed, self._backoff = obj.metadata.resource_version, time.monotonic(), 0
            if event == "DELETED":
                self.table.remove(obj.metadata.key)
            elif event != "BOOKMARK":
                self._put(obj)
        self._confirmed = time.monotonic()
        await asyncio.sleep(started + 1 - self._confirmed)  # a proxy that ends every watch at once
        return version

    def _put(self, obj: T) -> None:
        try:
            self.table.put(obj)
        except QuantityError as error:
            log.warning("ignoring %s %s: %s", self.kind.name, obj.metadata.key, error)
            self.table.remove(obj.metadata.key)

    def _listed(self, stale: set[str]) -> None:
        for key in stale:
            self.table.remove(key)
        self._confirmed = time.monotonic()
        self.synced.set()

    def _recover(self, error: ClusterError) -> float:
        """How long to wait before the next list."""
        status, retry_after = (error.status, error.retry_after) if isinstance(error, ApiError) else (0, None)
        if status == 404 and self.kind.optional:
            self._listed(set(self.table))
            return ABSENT_SECONDS
        level = logging.INFO if status == 410 else logging.ERROR if status == 403 else logging.WARNING
        log.log(level, "%s", error, extra={"resource": self.kind.plural, "next": "relist"})
        self._backoff = min(MAX_BACKOFF_SECONDS, self._backoff * 2 or 0.2)
        return max(retry_after or 0, self._backoff * random.uniform(0.5, 1))
