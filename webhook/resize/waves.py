"""Cuts reach the pods of one owner in waves: one pod, a tenth, a third, the rest."""

import math
from typing import Final

from webhook.model.record import Wave
from webhook.resources import Frozen

_DIVISORS: Final = {2: 10, 3: 3}
_LAST_WAVE: Final = 4


class DueCut(Frozen):
    settings: str
    pause: int
    ready: bool


class Waves:
    """A new leader starts with a new one, so it pauses and begins again with one pod."""

    def __init__(self) -> None:
        self.wave: Wave | None = None
        self.members: set[str] = set()
        """The pods of `wave` that are still to be cut."""
        self._due: dict[str, DueCut] = {}
        self._since: dict[str, dict[str, float]] = {}
        """By settings, when each pod's cut became due, oldest first."""
        self._unconfirmed: set[str] = set()
        self._unready: set[str] = set()
        self._tried: set[str] = set()
        """The settings under which a pod was cut since the first wave."""
        self._passed = 0
        """The number of the last wave that cut a pod."""
        self._cut = 0
        self._last_cut = -math.inf

    def settings(self) -> set[str]:
        """Those of all the cuts since the first wave, and of those that are due. Overrides make several."""
        return self._tried | set(self._since)

    def set_due(self, pod: str, due: DueCut | None, now: float) -> None:
        before = self._due.get(pod)
        if before is not None and (due is None or due.settings != before.settings):
            self._drop(pod, before)
        if due is not None:
            if due.settings not in self._since and due.settings not in self._tried:
                self._begin_again()  # no pod has tried these settings
            self._due[pod] = due
            self._since.setdefault(due.settings, {}).setdefault(pod, now)
        elif not self._due:
            self._begin_again()

    def set_watched(
        self, pod: str, now: float, *, unconfirmed: bool = False, unready: bool = False, applied: bool = False
    ) -> None:
        """Of a pod that was cut lately, and is not known to be harmed."""
        if pod in self._unconfirmed and not unconfirmed:
            self._last_cut = now
            if self._passed == 1 and not applied:  # the first pod never ran with the new values
                self._begin_again()
        for pods, is_member in ((self._unconfirmed, unconfirmed), (self._unready, unready)):
            if is_member:
                pods.add(pod)
            else:
                pods.discard(pod)

    def was_cut(self, pod: str, now: float) -> None:
        self._last_cut = now
        self._unconfirmed.add(pod)
        if self.wave is not None and pod in self.members:
            self._tried.add(self._due[pod].settings)
            self._passed, self._cut = self.wave.number, self._cut + 1
            self.set_due(pod, None, now)

    def next_start(self) -> float:
        """When the next wave can start, if nothing changes."""
        if self.members or self._unconfirmed or self._unready:
            return math.inf
        return min([self._paused_until(next(iter(pods))) for pods in self._since.values()], default=math.inf)

    def start(self, now: float) -> None:
        """Ready pods go first: only they can show harm."""
        number = self._passed % _LAST_WAVE + 1
        if number == 1:
            self._begin_again()
        pods = [pod for pod in self._due if self._paused_until(pod) <= now]
        pods.sort(key=lambda pod: not self._due[pod].ready)
        size = 1 if number == 1 else math.ceil((self._cut + len(self._due)) / _DIVISORS.get(number, 1))
        self.members = set(pods[:size])
        self.wave = Wave(number, len(self.members), int(now))

    def _paused_until(self, pod: str) -> float:
        due = self._due[pod]
        return max(self._since[due.settings][pod], self._last_cut) + due.pause

    def _drop(self, pod: str, due: DueCut) -> None:
        del self._due[pod], self._since[due.settings][pod]
        self.members.discard(pod)
        if not self._since[due.settings]:
            del self._since[due.settings]

    def _begin_again(self) -> None:
        self.wave, self.members, self._tried, self._passed, self._cut = None, set(), set(), 0, 0
