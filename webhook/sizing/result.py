"""What sizing returns."""

from collections.abc import Iterable, Iterator

import msgspec

from webhook.model.names import CPU
from webhook.model.nodes import Amounts
from webhook.model.notes import Note, Reason, one_line
from webhook.model.pods import POD_LEVEL, Qos, Sizes, copied, long_running, qos_class
from webhook.model.validation import violation
from webhook.resources import LIMITS, ONE, REQUESTS, SIDES
from webhook.settings.parse import Settings
from webhook.sizing.pod import PreparedPod

MAX_NOTES = 8
STATUS_WIDTH = 1024
ANY_NODE = "the smallest eligible node"


class Result(msgspec.Struct, gc=False):
    sized: bool
    """False where every resource stays as declared."""
    declared: Sizes
    wanted: Sizes
    notes: tuple[Note, ...] = ()
    policy: str = ""
    resources: frozenset[str] = frozenset()
    """The resources that were sized."""
    settings: Settings = msgspec.field(default_factory=Settings)
    node_amounts: Amounts = {}
    """The node's amounts that the sizes follow from. Empty without a node."""

    @property
    def outcome(self) -> str:
        return "sized" if self.sized else "skipped"

    def status(self, node: str) -> str:
        """The `nodeshare.io/status` line. `node` is a name, `ANY_NODE`, or empty."""
        line = f"{self.outcome} on {node}" if node else self.outcome
        if self.policy:
            line += f" by policy {self.policy}"
        if self.notes:
            line += ": " + "; ".join(note.message for note in self.notes)
        return one_line(line, STATUS_WIDTH)


def skipped(prepared: PreparedPod, notes: Iterable[Note]) -> Result:
    return conclude(prepared, prepared.declared, notes, sized=False)


def conclude(prepared: PreparedPod, wanted: Sizes, notes: Iterable[Note], *, sized: bool) -> Result:
    if prepared.record:
        wanted = _without_harmful_reverts(prepared, wanted)
    notes = (*notes, *_class_notes(prepared, wanted)) if sized else tuple(notes)
    return Result(
        sized, prepared.declared, wanted, notes[:MAX_NOTES], prepared.policy.name if prepared.policy else ""
    )


def take_resource(sizes: Sizes, resource: str, source: Sizes) -> None:
    """Both sides of one resource become those of `source`."""
    for name, size in sizes.items():
        for side in SIDES:
            size.take((side, resource), source[name])


def _without_harmful_reverts(prepared: PreparedPod, wanted: Sizes) -> Sizes:
    """Old declared values beside someone's new ones, or under new LimitRanges, may not make a valid pod."""
    wanted = copied(wanted)
    changed = set()
    for name, size in wanted.items():
        current = prepared.current[name]
        for key in current.nanos.keys() - size.nanos.keys():
            side, resource = key
            copies_limit = side is REQUESTS and (LIMITS, resource) in size.nanos
            if copies_limit or (name != POD_LEVEL and key in prepared.limits.defaults.nanos):
                size.take(key, current)  # the API server would default it, and not to what we recorded
        changed |= {resource for (_, resource), _ in size.nanos.items() ^ current.nanos.items()}
    for resource in sorted(changed):
        if violation(prepared.pod.spec, wanted, resource, prepared.limits):
            take_resource(wanted, resource, prepared.current)
    return wanted


def _class_notes(prepared: PreparedPod, wanted: Sizes) -> Iterator[Note]:
    before, after = qos_class(prepared.declared), qos_class(wanted)
    if before is not after:
        yield Note(Reason.QOS_CHANGED, f"the QoS class changes from {before} to {after}")
    if before is Qos.GUARANTEED:
        for container in long_running(prepared.pod.spec):
            was, now = (
                sizes[container.name].nanos.get((REQUESTS, CPU), 0) for sizes in (prepared.declared, wanted)
            )
            if was and not was % ONE and (now % ONE or after is not before):
                fix = 'size request and limit alike, with step-cpu: "1"'
                yield Note(Reason.PINNING_LOST, f"{container.name} loses any pinned cores; {fix}")
                return
