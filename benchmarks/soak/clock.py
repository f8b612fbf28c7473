"""What bounds every loop of the soak."""

import threading
import time

MOST_TURNS = 100_000


class Clock:
    def __init__(self, seconds):
        self._deadline = time.monotonic() + seconds
        self._stopping = threading.Event()

    def stop(self):
        self._stopping.set()

    def is_running(self):
        return not self._stopping.is_set() and time.monotonic() < self._deadline

    def turns(self, pause):
        """0, 1, 2 and so on, `pause` seconds apart, until the soak ends."""
        for turn in range(MOST_TURNS):
            if not self.is_running():
                return
            yield turn
            self._stopping.wait(pause)
