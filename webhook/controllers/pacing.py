"""How controllers share the event loop with admission, and the API server with everyone."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Protocol

SLICE_SECONDS = 0.001  # a review needs a few turns of the loop, and waits this long at each


class Breaks:
    """For a long stretch of work without I/O."""

    def __init__(self) -> None:
        self._due = 0.0

    async def take_if_due(self) -> None:
        if time.monotonic() >= self._due:
            await asyncio.sleep(0)
            self._due = time.monotonic() + SLICE_SECONDS


class Observable(Protocol):
    listeners: list[Callable[[str], None]]


@contextmanager
def listening(listener: Callable[[str], None], *tables: Observable) -> Iterator[None]:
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
