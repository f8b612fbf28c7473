"""What `plan` returns. The field names are the JSON's keys, and amounts are canonical quantities."""

from enum import StrEnum

import msgspec

from webhook.model.objects import PodSpec, Resources
from webhook.model.pods import POD_LEVEL, Sizes, long_running, resources_of
from webhook.reports.tenants import Quantities
from webhook.sizing import Note, Reason


class PlanReason(StrEnum):
    """The reasons of `plan`'s own notes, beside those of sizing."""

    REFUSED = "refused"
    NO_SETTINGS = "no-settings"
    NOT_RESIZED = "not-resized"
    UNKNOWN_CLASS = "unknown-class"
    NOT_PLANNED = "not-planned"
    CUSTOM_KIND = "custom-kind"
    UNLISTED_RESOURCE = "unlisted-resource"


ERRORS: set[str] = {Reason.BAD_SETTING, Reason.UNREADABLE, PlanReason.REFUSED}
"""The reasons that fail a plan."""


class PlanNote(msgspec.Struct, frozen=True, gc=False):
    """A note of sizing's, or one of the plan's own."""

    reason: str
    message: str

    @classmethod
    def of(cls, note: Note) -> "PlanNote":
        return cls(note.reason.value, note.message)


class ContainerResources(msgspec.Struct, gc=False):
    name: str
    resources: Resources


class PodResources(msgspec.Struct, gc=False):
    containers: list[ContainerResources]
    """The containers, then the native sidecars."""
    pod_resources: Resources | None

    @classmethod
    def of(cls, spec: PodSpec, sizes: Sizes) -> "PodResources":
        containers = [
            ContainerResources(each.name, resources_of(sizes[each.name])) for each in long_running(spec)
        ]
        return cls(containers, resources_of(sizes[POD_LEVEL]) if POD_LEVEL in sizes else None)


class Admission(PodResources):
    """What a pod is created with while its node is not chosen."""

    status: str
    notes: tuple[PlanNote, ...]
    fits: bool
    """Whether some node has room for it."""


class Rollout(msgspec.Struct, frozen=True, gc=False):
    """How a running pod comes to its new size. Values are named like `agent requests.cpu`."""

    in_place: tuple[str, ...]
    new_pods: tuple[str, ...]
    why: tuple[str, ...]
    """Why those wait for a new pod."""


class Victim(msgspec.Struct, gc=False):
    namespace: str
    name: str
    priority: int


class NodePlan(msgspec.Struct, gc=False):
    node: str
    status: str
    """The line that the webhook would put in `nodeshare.io/status`."""
    fits: bool
    containers: list[ContainerResources]
    pod_resources: Resources | None
    notes: tuple[PlanNote, ...]
    before: PodResources
    """What the workload's pod on this node has now; without one, what the template declares."""
    rollout: Rollout | None
    """None where no pod of the workload runs here, or none would ever come to this size."""
    allocatable: Quantities
    """cpu and memory."""
    short_of: Quantities
    in_the_way: list[Victim]
    """The lower-priority pods that hold what is short, in `rank` order, as far as they are needed."""
    fits_without_them: bool


class Totals(msgspec.Struct, gc=False):
    """Requests, over the nodes that exist."""

    before: Quantities
    after: Quantities


class WorkloadPlan(msgspec.Struct):
    kind: str
    namespace: str
    name: str
    priority: int
    ok: bool
    """False for bad settings, a pod that the API server would refuse, or no fit."""
    notes: list[PlanNote]
    admission: Admission | None
    """None where the webhook knows each pod's node."""
    nodes: list[NodePlan]
    totals: Totals
    smallest: Resources
    largest: Resources
    """Per resource, of the whole pod."""
    spread: Quantities
    """Of requests, the largest less the smallest: how far Karpenter's estimate of a DaemonSet can be off."""


class ClusterTotals(Totals):
    allocatable: Quantities


class Plan(msgspec.Struct):
    ok: bool
    workloads: list[WorkloadPlan]
    cluster: ClusterTotals
    notes: list[PlanNote]
    """On policies, and on custom workloads that are not planned."""
