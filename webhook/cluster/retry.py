"""When to try again after a failure."""

import random

from webhook.cluster.errors import ApiError, ClusterError, MissingPermissionError


class Retry:
    """Counts the failures in a row of one piece of work."""

    def __init__(self, first: float, most: float) -> None:
        self._first = first
        self._most = most
        self._failures = 0

    def delay(self, error: ClusterError | None = None) -> float:
        """Seconds to wait after one more failure."""
        seconds = back_off(self._failures, self._first, self._most)
        self._failures += 1
        return max(seconds, pause_after(error)) if isinstance(error, ApiError) else seconds

    def reset(self) -> None:
        self._failures = 0


def back_off(failures: int, first: float, most: float) -> float:
    """Seconds that double with each failure, and differ a little so that replicas fall out of step."""
    return min(most, first * 2.0 ** min(failures, 20)) * random.uniform(0.75, 1)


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
