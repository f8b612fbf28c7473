"""What sizing and its steps return."""

from collections.abc import Iterable, Mapping
from typing import Final

from msgspec.structs import replace

from webhook.model.nodes import Amounts
from webhook.model.notes import Note, Reason, one_line
from webhook.model.pods import Sizes, with_resource
from webhook.model.record import Record, record_of
from webhook.resources import Frozen, Nanos, ResourceProperties
from webhook.settings.parse import Settings
from webhook.sizing.inputs import Group, Weights

MAX_NOTES: Final = 8
STATUS_WIDTH: Final = 1024
ANY_NODE: Final = "its candidate nodes"


class UnsizableError(Exception):
    """One resource, or the whole pod, has to stay as declared."""

    def __init__(self, reason: Reason, cause: str) -> None:
        super().__init__(cause)
        self.reason = reason


class Asked(Frozen):
    """What a rule asks for before any bound, and the weights to split it by."""

    total: ResourceProperties
    """Empty where it asks for nothing."""
    weights: Weights
    is_declared: bool = False
    """The total is what the containers declare, so only a minimum or a maximum moves it."""
    notes: list[Note] = []


class Budget(Frozen):
    nanos: int
    unit: int
    notes: list[Note]


class AppliedRule(Frozen):
    """One step to the pod's size."""

    group: Group
    sizes: Sizes
    """Of the whole pod, afterwards."""
    notes: list[Note]
    """Each bound that moved a value has one."""
    asked: Nanos | None = None
    """Before the minimum, the maximum and all other bounds."""
    budget: int | None = None
    """None where nothing was split."""


class Result(Frozen):
    declared: Sizes
    wanted: Sizes
    notes: tuple[Note, ...] = ()
    policy: str = ""
    settings: Settings = Settings()
    resources: frozenset[str] = frozenset()
    """The resources that were sized."""
    unsizable: frozenset[str] = frozenset()
    """The resources that settings name, and that stay as declared with a note."""
    steps: tuple[AppliedRule, ...] = ()
    basis: Mapping[str, Nanos] = {}
    node_amounts: Amounts = {}
    """The node's amounts behind the basis, of each resource that the settings name. Empty without a node."""
    totals: ResourceProperties = ResourceProperties()
    """What the pod counts for before `fit`."""
    waits_for_room: bool = False
    """`fit` gave the pod less than its settings ask for."""

    @property
    def sized(self) -> bool:
        return bool(self.resources)

    @property
    def outcome(self) -> str:
        return "sized" if self.resources else "skipped"

    def record(self, written: Sizes) -> Record:
        """The record of a pod that was sized like this, and now holds `written`."""
        return record_of(
            self.declared,
            written,
            settings=self.settings.digest,
            policy=self.policy,
            node_amounts=self.node_amounts,
            resize=self.settings.resize,
            resize_pause=self.settings.resize_pause,
            waits_for_room=self.waits_for_room,
        )

    def status(self, node: str) -> str:
        """The `nodeshare.io/status` line. `node` is a name, `ANY_NODE`, or empty."""
        line = f"{self.outcome} on {node}" if node else self.outcome
        if self.policy:
            line += f" by policy {self.policy}"
        if self.notes:
            line += ": " + "; ".join([note.message for note in self.notes])
        return one_line(line, STATUS_WIDTH)


def with_sizes_and_notes(result: Result, wanted: Sizes, notes: Iterable[Note] = ()) -> Result:
    return replace(result, wanted=wanted, notes=(*result.notes, *notes))


def left_as_declared(result: Result, resource: str, reason: Reason, cause: str) -> Result:
    """Takes back all that was done to one resource, and all that was said of it."""
    note = Note(reason, f"{resource} stays as declared: {cause}", resource)
    return replace(
        result,
        wanted=with_resource(result.wanted, resource, result.declared),
        notes=(*[each for each in result.notes if each.resource != resource], note),
        resources=result.resources - {resource},
        unsizable=result.unsizable | {resource},
    )
