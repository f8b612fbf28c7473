"""What the pods of one owner share: turns for raises, waves for cuts, and Events."""

from collections import Counter

import msgspec

from webhook.model.record import Wave
from webhook.resize.waves import Waves

SHARE = 10  # one in ten may be unconfirmed
_MAX_HARMED_WAVES = 16  # harm counts for ten minutes, so older waves no longer matter


class Standing(msgspec.Struct, frozen=True, gc=False):
    """What one running pod means to its owner's turns."""

    due: bool = False
    unconfirmed: bool = False
    harmed: bool = False
    """It gets new settings first."""
    ready: bool = False
    """The others go last: one on a dead node never confirms, and would keep its turn."""


class Turns:
    """Raises reach a tenth of the running pods at a time."""

    def __init__(self) -> None:
        self._running: set[str] = set()
        self._unconfirmed: set[str] = set()
        self._harmed: set[str] = set()
        self._due: dict[str, None] = {}
        self._due_and_ready: dict[str, None] = {}

    def set(self, key: str, standing: Standing | None) -> None:
        """None for a pod that is not running, or is gone."""
        marks = standing or Standing()
        for pods, is_member in (
            (self._running, standing is not None),
            (self._unconfirmed, marks.unconfirmed),
            (self._harmed, marks.harmed),
        ):
            (pods.add if is_member else pods.discard)(key)
        for queue, waits in ((self._due, marks.due), (self._due_and_ready, marks.due and marks.ready)):
            if waits:
                queue[key] = None
            else:
                queue.pop(key, None)

    def next_pod(self) -> str | None:
        if len(self._unconfirmed) >= max(1, len(self._running) // SHARE):
            return next(iter(self._due.keys() & self._unconfirmed), None)  # a new target for those adds none
        harmed = self._due.keys() & self._harmed
        return next(iter(harmed), None) or next(reversed(self._due_and_ready or self._due), None)


class Owner:
    def __init__(self, key: str) -> None:
        self.key = key
        self.turns = Turns()
        self.waves = Waves()
        self.told: set[str] = set()
        """The causes for which it has an Event."""
        self.pods: dict[str, str | None] = {}
        """The digest of each pod's settings; None for a pod that we ignore."""
        self._settings: Counter[str | None] = Counter()
        self._harmed: dict[Wave, set[str]] = {}

    def set_pod(self, key: str, settings: str | None) -> None:
        if key in self.pods:
            self._settings -= Counter([self.pods[key]])
        self.pods[key] = settings
        self._settings[settings] += 1

    def remove_pod(self, key: str) -> None:
        self._settings -= Counter([self.pods.pop(key)])

    def has_settings(self, settings: str) -> bool:
        return settings in self._settings

    def note_harm(self, wave: Wave, uid: str) -> int:
        """Returns how many pods of that wave were harmed, those that are gone too."""
        harmed = self._harmed.setdefault(wave, set())
        harmed.add(uid)
        if len(self._harmed) > _MAX_HARMED_WAVES:
            del self._harmed[min(self._harmed, key=lambda each: each.started)]
        return len(harmed)


def owner_key(namespace: str, uid: str) -> str:
    return f"{namespace}/{uid}"
