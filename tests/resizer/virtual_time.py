"""An event loop that jumps to its next timer, so that minutes pass at once and in the same order."""

import asyncio
import functools
import selectors
import time
from unittest import mock


class _Clock(selectors.SelectSelector):
    now = 1000.0

    def select(self, timeout=None):
        assert timeout is not None, "everything waits for ever"
        self.now += timeout + 1e-6
        return []


def in_virtual_time(test):
    @functools.wraps(test)
    def run(*arguments, **keywords):
        clock = _Clock()
        with (
            mock.patch.multiple(time, monotonic=lambda: clock.now, time=lambda: clock.now),
            asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(clock)) as runner,
        ):
            runner.run(test(*arguments, **keywords))
            assert not asyncio.all_tasks(runner.get_loop()), "a task was left behind"

    return run
