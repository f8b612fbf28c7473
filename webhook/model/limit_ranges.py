"""A namespace's LimitRanges, merged into what they default and what they demand."""

from collections.abc import Mapping

from webhook.model.names import OVERCOMMITTED
from webhook.model.objects import LimitRangeItem, LimitRangeSpec
from webhook.resources import (
    LIMITS,
    MILLI,
    ONE,
    REQUESTS,
    TOO_LARGE,
    Frozen,
    Nanos,
    Quantity,
    QuantityTooLargeError,
    ResourceProperties,
    parse_quantity,
    round_down,
    round_up,
)

_MAX_MILLI = (2**63 - 1) // 1000 * ONE  # above it, the API server compares whole numbers


class Constraint(Frozen):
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


class NamespaceLimits(Frozen):
    container: dict[str, Constraint] = {}
    pod: dict[str, Constraint] = {}
    defaults: ResourceProperties = ResourceProperties()
    quota: frozenset[str] = frozenset()
    """The resources whose limits a ResourceQuota counts. It refuses a pod without them."""

    @classmethod
    def of(cls, limit_ranges: Mapping[str, LimitRangeSpec]) -> "NamespaceLimits":
        # Of two defaults, the first by name wins, so it comes last.
        items = [
            item for name in sorted(limit_ranges, reverse=True) for item in limit_ranges[name].limits or ()
        ]
        for_containers = [item for item in items if item.type == "Container"]
        defaults = ResourceProperties()
        for item in for_containers:
            defaults |= _defaults(item)
        return cls(
            _tightest(for_containers), _tightest([item for item in items if item.type == "Pod"]), defaults
        )

    def allows_no_limit(self, resource: str) -> bool:
        constraints = (self.container.get(resource), self.pod.get(resource))
        needed = resource in self.quota or any(each and each.needs_limit for each in constraints)
        return resource in OVERCOMMITTED and not needed and (LIMITS, resource) not in self.defaults


def _defaults(item: LimitRangeItem) -> ResourceProperties:
    """The API server fills these in when it stores a LimitRange, so only a file lacks them."""
    limits = item.max | item.default
    lists = ((REQUESTS, item.min | limits | item.default_request), (LIMITS, limits))
    return ResourceProperties({(side, name): _nanos(each[name]) for side, each in lists for name in each})


def _tightest(items: list[LimitRangeItem]) -> dict[str, Constraint]:
    resources = {name for item in items for name in (*item.min, *item.max, *item.max_limit_request_ratio)}
    return {
        name: Constraint(
            max([_nanos(item.min[name]) for item in items if name in item.min], default=None),
            min([_nanos(item.max[name]) for item in items if name in item.max], default=None),
            min(
                [_nanos(each[name]) for item in items if name in (each := item.max_limit_request_ratio)],
                default=None,
            ),
        )
        for name in sorted(resources)
    }


def _nanos(quantity: Quantity) -> int:
    """The API server stores a quantity of any size. One past our limit bounds a pod like the limit itself."""
    try:
        return parse_quantity(quantity)
    except QuantityTooLargeError:
        return TOO_LARGE
