"""Background tasks, none of which may take admission down with it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from webhook.cluster.retry import Retry

log = logging.getLogger(__name__)

RESTART_SECONDS = (2, 30)


class Tasks:
    def __init__(self) -> None:
        self._tasks: list[asyncio.Task[Any]] = []

    def start(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        self._tasks.append(asyncio.create_task(work))
        return self._tasks[-1]

    def keep_running(self, name: str, work: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        """Run `work` until it returns, starting it again after any error."""
        return self.start(_supervise(name, work))

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


async def _supervise(name: str, work: Callable[[], Awaitable[None]]) -> None:
    retry = Retry(*RESTART_SECONDS)
    while True:
        try:
            return await work()
        except Exception:
            log.exception("a background task failed, and starts again", extra={"task": name})
            await asyncio.sleep(retry.delay())
