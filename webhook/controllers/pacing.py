"""How controllers share the event loop with admission, and the API server with everyone."""

import asyncio
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from webhook.cluster.errors import ApiError, ClusterError, MissingPermissionError
from webhook.model.state import Store

SLICE_SECONDS = 0.001  # a review needs a few turns of the loop, and waits this long at each


class Breaks:
    """For a long stretch of work without I/O."""

    def __init__(self) -> None:
        self._due = 0.0

    async def take_if_due(self) -> None:
        if time.monotonic() >= self._due:
            await asyncio.sleep(0)
            self._due = time.monotonic() + SLICE_SECONDS


def is_transient(error: ClusterError) -> bool:
    """Whether the same call may pass later. A 404 is an object whose deletion the watch is about to bring."""
    if not isinstance(error, ApiError) or isinstance(error, MissingPermissionError):
        return True
    return error.status in (401, 404, 408, 409, 429) or error.status >= 500


def pause_after(error: ClusterError) -> float:
    """Seconds for which no call at all should follow."""
    if not isinstance(error, ApiError):
        return 1
    return error.retry_after or (1 if error.status == 429 else 0)


def back_off(failures: int, first: float, most: float) -> float:
    return min(most, first * 2.0 ** min(failures, 20)) * random.uniform(0.75, 1)


@contextmanager
def listening(listener: Callable[[str], None], *tables: Store[Any, Any]) -> Iterator[None]:
    """The tables outlive a term as leader."""
    for table in tables:
        table.listeners.append(listener)
    try:
        yield
    finally:
        for table in tables:
            table.listeners.remove(listener)


def namespace_of(key: str) -> str:
    """Of a namespaced object's key, or of a namespace's own."""
    return key.partition("/")[0]


def timestamp() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
