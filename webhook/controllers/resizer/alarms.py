"""Who is to be looked at again, and when."""

import asyncio
import heapq
import math
import time
from contextlib import suppress


class Alarms:
    """Each key has one alarm, the earliest that was set for it. Times are Unix seconds."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, str]] = []
        self._times: dict[str, float] = {}

    def set(self, key: str, when: float) -> None:
        if when < self._times.get(key, math.inf):
            self._times[key] = when
            heapq.heappush(self._heap, (when, key))

    def next(self) -> float:
        return self._heap[0][0] if self._heap else math.inf

    def rung(self) -> list[str]:
        keys = []
        while self.next() <= time.time():
            when, key = heapq.heappop(self._heap)
            if self._times.get(key) == when:
                del self._times[key]
                keys.append(key)
        return keys


async def sleep_until(when: float, wake: asyncio.Event) -> None:
    if (seconds := when - time.time()) > 0:
        wake.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(None if seconds == math.inf else seconds):
                await wake.wait()
