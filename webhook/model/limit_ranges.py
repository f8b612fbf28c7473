"""A namespace's LimitRanges, merged into what they default and what they demand."""

from collections.abc import Mapping

import msgspec

from webhook.model.names import CPU, MEMORY
from webhook.model.objects import LimitRangeItem, LimitRangeSpec, ResourceList, ResourceQuota
from webhook.resources import MILLI, ONE, Nanos, ResourceProperties, parse_quantity, round_down, round_up

_MAX_MILLI = (2**63 - 1) // 1000 * ONE  # above it, the API server compares whole numbers


class Constraint(msgspec.Struct, gc=False):
    """What the LimitRanges demand of one resource, of each container or of the pod."""

    minimum: int | None = None
    maximum: int | None = None
    ratio: int | None = None

    @property
    def needs_limit(self) -> bool:
        return self.maximum is not None or self.ratio is not None

    def violation(self, request: Nanos | None, limit: Nanos | None) -> str | None:
        """The name of the demand that is not met."""
        values = [value for value in (request, limit) if value is not None]
        if self.minimum is not None and (request is None or min(values) < self.minimum):
            return "minimum"
        if self.maximum is not None and (limit is None or max(values) > self.maximum):
            return "maximum"
        if self.ratio is not None and not (request and limit and _within(self.ratio, request, limit)):
            return "ratio"
        return None

    def highest_limit(self, request: Nanos, unit: int) -> int | None:
        """The largest multiple of `unit` that the ratio allows."""
        if self.ratio is None or not request:
            return None
        limit = round_down(request * self.ratio // ONE, unit)
        return limit if _within(self.ratio, request, limit) else limit - unit

    def lowest_request(self, limit: Nanos, unit: int) -> int:
        """The smallest multiple of `unit` that the ratio allows."""
        if not self.ratio or not limit:
            return 0
        request = round_up(-(-limit * ONE // self.ratio), unit)
        return request if _within(self.ratio, request, limit) else request + unit


def _within(ratio: int, request: Nanos, limit: Nanos) -> bool:
    # In floats, like the API server: exactly 805m over 100m fails a ratio of 8.05.
    unit = MILLI if max(request, limit) <= _MAX_MILLI else ONE
    return float(-(-limit // unit)) / float(-(-request // unit)) * 1000 <= -(-ratio // MILLI)


class NamespaceLimits(msgspec.Struct, gc=False):
    container: dict[str, Constraint] = {}
    pod: dict[str, Constraint] = {}
    defaults: ResourceProperties = msgspec.field(default_factory=ResourceProperties)
    quota: frozenset[str] = frozenset()
    """The resources whose limits a ResourceQuota counts. It refuses a pod without them."""

    @classmethod
    def of(cls, limit_ranges: Mapping[str, LimitRangeSpec]) -> "NamespaceLimits":
        limits = cls()
        for name in sorted(limit_ranges, reverse=True):  # of two defaults, the first by name wins
            for item in limit_ranges[name].limits or ():
                if item.type == "Pod":
                    _tighten(limits.pod, item)
                elif item.type == "Container":
                    _tighten(limits.container, item)
                    limits.defaults.nanos.update(_defaults(item).nanos)
        return limits


def counted_limits(quota: ResourceQuota) -> frozenset[str]:
    return frozenset(resource for resource in (CPU, MEMORY) if f"limits.{resource}" in quota.spec.hard)


def _defaults(item: LimitRangeItem) -> ResourceProperties:
    """The API server fills these in when it stores a LimitRange, so only a file lacks them."""
    limits: ResourceList = item.max | item.default
    return ResourceProperties.from_resources(item.min | limits | item.default_request, limits)


def _tighten(constraints: dict[str, Constraint], item: LimitRangeItem) -> None:
    demands = (
        ("minimum", item.min, max),
        ("maximum", item.max, min),
        ("ratio", item.max_limit_request_ratio, min),
    )
    for field, quantities, tighter in demands:
        for resource, quantity in quantities.items():
            constraint = constraints.setdefault(resource, Constraint())
            nanos, earlier = parse_quantity(quantity), getattr(constraint, field)
            setattr(constraint, field, nanos if earlier is None else tighter(nanos, earlier))
