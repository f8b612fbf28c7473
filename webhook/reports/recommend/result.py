"""A recommendation, as `-o json` prints it. Amounts are in millicores or Mi."""

from enum import StrEnum
from typing import Any

import msgspec

from webhook.reports.recommend.formulas import Line, NodeSize

COVERAGE = 0.9
"""The share of nodes whose usage a request covers."""
HEADROOM = 1.25
"""What a limit leaves above a peak."""
NEARLY = 0.9
"""From this share of a limit on, a value has reached it: throttled usage stays a little below."""
FEWEST_NODES = 5
"""With fewer, any line fits."""
FULL_CYCLE = 86400
"""A shorter history may have missed the day's peak, so it lowers no limit."""


class Shape(StrEnum):
    SCALES = "scales"
    FLAT = "flat"
    ONE_SIZE = "one-size"
    FEW_NODES = "few-nodes"


class Origin(StrEnum):
    PROMETHEUS = "prometheus"
    METRICS = "metrics.k8s.io"
    SIMULATION = "simulation"


class Caveat(msgspec.Struct, frozen=True):
    reason: str
    message: str


class Instruction(msgspec.Struct):
    text: str
    commands: list[str] = []


class Measurement(msgspec.Struct, gc=False):
    """One container's use of one resource on one node, over all the pods that ran there."""

    node: str
    size: NodeSize
    value: int
    lower_bound: bool = False
    """It was OOM-killed or throttled, so it needs at least this."""
    seconds: float = 0
    oom_kills: int = 0


class NodeSizing(msgspec.Struct, gc=False):
    """A node that has gone, or that the DaemonSet has left, has no requests or limits."""

    node: str
    used: int
    lower_bound: bool
    request_now: float | None = None
    limit_now: float | None = None
    request: float | None = None
    limit: float | None = None

    def is_short(self, request: float | None) -> bool:
        return request is not None and self.used > request * (NEARLY if self.lower_bound else 1)


class ContainerFormula(msgspec.Struct):
    container: str
    resource: str
    shape: Shape
    formula: str
    line: Line
    error: float | None
    outliers: dict[str, float]
    oom_kills: int
    """The pods in which it was OOM-killed, once or more."""
    nodes: list[NodeSizing]
    limit: str = ""
    """The setting for the limit; empty where the policy has none of ours."""


class Reservation(msgspec.Struct):
    """One resource, over the pods on present nodes whose usage is known."""

    pods: int = 0
    reserved_now: float = 0
    used: int = 0
    reserved: float = 0
    short_now: int = 0
    short: int = 0
    shortfall_now: float = 0
    """Usage above the requests."""
    shortfall: float = 0


class DaemonSetRecommendation(msgspec.Struct):
    namespace: str
    name: str
    history_seconds: int
    totals: dict[str, Reservation] = {}
    formulas: list[ContainerFormula] = []
    caveats: list[Caveat] = []
    policy: dict[str, Any] | None = None

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class Recommendation(msgspec.Struct):
    origin: Origin
    history_seconds: int
    totals: dict[str, Reservation]
    daemon_sets: list[DaemonSetRecommendation]
    caveats: list[Caveat]
    steps_before: list[Instruction]
    """What must be there before the policies are applied."""
    steps_after: list[Instruction]
    """What else they need in order to take effect."""
    nodes: dict[str, NodeSize]
    """Each measured node's allocatable, in cores, bytes and counts."""
