"""The state of one sizing, and the parts that it is done in."""

import msgspec

from webhook.model.nodes import Node
from webhook.model.notes import Note, Reason
from webhook.model.pods import Sizes
from webhook.resources import Key, Nanos
from webhook.settings.parse import Scope, Settings, SideRules
from webhook.sizing.pod import PreparedPod
from webhook.sizing.result import take_resource


class UnsizableError(Exception):
    """One resource has to stay as declared."""

    def __init__(self, reason: Reason, cause: str) -> None:
        super().__init__(cause)
        self.reason = reason


class ZoneCap(msgspec.Struct, gc=False):
    """The most of a resource that one NUMA zone holds, and whose amounts the kubelet aligns."""

    nanos: int
    containers: set[str]
    pod_scope: bool


class Draft(msgspec.Struct, gc=False):
    prepared: PreparedPod
    settings: Settings
    node: Node | None
    sizes: Sizes
    zone_caps: dict[str, ZoneCap]
    sized: set[str] = set()
    given_up: set[str] = set()
    notes: dict[Note, None] = {}
    """An ordered set."""

    def note(self, reason: Reason, message: str, resource: str = "") -> None:
        self.notes[Note(reason, message, resource)] = None

    def give_up(self, resource: str, reason: Reason, cause: str) -> None:
        take_resource(self.sizes, resource, self.prepared.declared)
        self.sized.discard(resource)
        self.given_up.add(resource)
        self.notes = {note: None for note in self.notes if note.resource != resource}
        self.note(reason, f"{resource} stays as declared: {cause}", resource)

    def held(self, names: list[str], key: Key) -> Nanos:
        """What these containers hold together at this point."""
        total: Nanos = 0
        for name in names:
            total += self.sizes[name].nanos.get(key, 0)
        return total


class Group(msgspec.Struct, gc=False):
    """The roles of the long-running containers in one budget."""

    members: list[str]
    excluded: list[str]
    """Deducted from the budget."""
    beside: list[str]
    """Not members, and already at their final size: they take up room too."""
    last: bool = True
    """No other budget of this resource comes after."""


class Part(msgspec.Struct, gc=False):
    """One side of one resource, for one scope."""

    key: Key
    scope: Scope
    rules: SideRules
    group: Group
    unit: int
    pod_level: bool
    """The pod's own `resources` declares this side, and takes the budget."""
    weights: dict[str, Nanos] = {}
