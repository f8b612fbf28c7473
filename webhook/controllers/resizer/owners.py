"""Whose turn it is, among the running pods of each owner."""

import msgspec

SHARE = 10  # one in ten may be unconfirmed


class Standing(msgspec.Struct, frozen=True, gc=False):
    """What one running pod means to its owner."""

    due: bool = False
    unconfirmed: bool = False
    halts: bool = False
    hurt: bool = False
    """It got worse under earlier settings, so it gets the new ones first."""
    ready: bool = False
    """The others go last: one on a dead node never confirms, and would keep its turn."""


class _Owner(msgspec.Struct, gc=False):
    running: set[str] = set()
    due: dict[str, None] = {}
    due_and_ready: dict[str, None] = {}
    unconfirmed: set[str] = set()
    halting: set[str] = set()
    hurt: set[str] = set()

    def next_pod(self) -> str | None:
        if self.halting:
            return None
        if len(self.unconfirmed) >= max(1, len(self.running) // SHARE):
            return next(iter(self.due.keys() & self.unconfirmed), None)  # a new target for those adds none
        return next(iter(self.due.keys() & self.hurt), None) or next(
            reversed(self.due_and_ready or self.due), None
        )


class Owners:
    def __init__(self) -> None:
        self._owners: dict[str, _Owner] = {}
        self._candidates: dict[str, None] = {}
        """Owners that may have a turn to give, the one that waited longest first."""

    def set(self, uid: str, key: str, standing: Standing | None) -> None:
        """None for a pod that is not running, or is gone."""
        owner = self._owners.get(uid) or _Owner()
        marks = standing or Standing()
        for members, is_member in (
            (owner.running, standing is not None),
            (owner.unconfirmed, marks.unconfirmed),
            (owner.halting, marks.halts),
            (owner.hurt, marks.hurt),
        ):
            (members.add if is_member else members.discard)(key)
        for queue, waits in ((owner.due, marks.due), (owner.due_and_ready, marks.due and marks.ready)):
            if waits:
                queue[key] = None
            else:
                queue.pop(key, None)
        if owner.running:
            self._owners[uid] = owner
        else:
            self._owners.pop(uid, None)
        if owner.due:
            self._candidates[uid] = None

    def peek(self) -> str | None:
        """A pod that may be resized now. Once it is `set` as begun, its owner goes to the back."""
        while self._candidates:
            uid = next(iter(self._candidates))
            del self._candidates[uid]
            if uid in self._owners and (key := self._owners[uid].next_pod()):
                self._candidates[uid] = None
                return key
        return None
