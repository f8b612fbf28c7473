"""Sets of bindings, and exact arithmetic on them."""

from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from typing import Self

import msgspec

from webhook.resources.binding import (
    LIMITS,
    POD_MAXIMUM,
    POD_MINIMUM,
    REQUESTS,
    SIDES,
    Binding,
    Kind,
    Property,
)
from webhook.resources.quantity import ONE, Nanos, Quantity, exact, parse_fraction, parse_quantity, round_down

Key = tuple[Property, str]


class AlgebraError(ArithmeticError):
    """The operation has no result for these operands."""


class ResourceProperties(msgspec.Struct, gc=False):
    """At most one binding per (property, resource). `bind` and `take` change the set; all else is pure."""

    nanos: dict[Key, Nanos] = {}
    fractions: frozenset[Key] = frozenset()
    """The keys of kind `fraction`. All others are quantities."""

    @classmethod
    def from_resources(
        cls, requests: Mapping[str, Quantity] | None = None, limits: Mapping[str, Quantity] | None = None
    ) -> Self:
        """From the two maps of a container's `resources`."""
        nanos: dict[Key, Nanos] = {}
        for side, quantities in ((REQUESTS, requests), (LIMITS, limits)):
            if quantities:
                for resource, quantity in quantities.items():
                    nanos[side, resource] = parse_quantity(quantity)
        return cls(nanos)

    def bind(self, kind: Kind, prop: Property, resource: str, value: int | Fraction | str) -> Self:
        """Bind a number of cores, bytes or wholes, or a string that is parsed by `kind`."""
        if isinstance(value, str):
            nanos = parse_fraction(value) if kind == Kind.FRACTION else parse_quantity(value)
        elif isinstance(value, int | Fraction):
            nanos = exact(value * ONE, 1)
        else:
            raise TypeError(f"{value!r} is not exact: bind an int, a Fraction or a string")
        key = (Property(prop), resource)
        self.nanos[key] = nanos
        self.fractions = self.fractions | {key} if kind == Kind.FRACTION else self.fractions - {key}
        return self

    def get(self, prop: Property, resource: str) -> Binding | None:
        return self._binding((prop, resource)) if (prop, resource) in self.nanos else None

    def take(self, key: Key, source: "ResourceProperties") -> None:
        """Make one quantity that of `source`; where `source` has none, remove it."""
        if key in source.nanos:
            self.nanos[key] = source.nanos[key]
        else:
            self.nanos.pop(key, None)

    def copy(self) -> "ResourceProperties":
        return ResourceProperties(self.nanos.copy(), self.fractions)

    def __iter__(self) -> Iterator[Binding]:
        return map(self._binding, self.nanos)

    def __len__(self) -> int:
        return len(self.nanos)

    def __str__(self) -> str:
        return ", ".join(sorted(map(str, self))) or "(none)"

    def __add__(self, other: "ResourceProperties") -> "ResourceProperties":
        """The union; values in both are summed."""
        self._require_equal_kinds(other)
        nanos = self.nanos.copy()
        for key, theirs in other.nanos.items():
            nanos[key] = nanos.get(key, 0) + theirs
        return ResourceProperties(nanos, self.fractions | other.fractions)

    def __sub__(self, other: "ResourceProperties") -> "ResourceProperties":
        """What `self` has, less the other's value where it has one."""
        self._require_equal_kinds(other)
        theirs = other.nanos
        return ResourceProperties(
            {key: n - theirs.get(key, 0) for key, n in self.nanos.items()}, self.fractions
        )

    def __mul__(self, other: "ResourceProperties") -> "ResourceProperties":
        """What both have. Only a product of two fractions is a fraction."""
        theirs = other.nanos
        nanos = {key: exact(n * theirs[key], ONE) for key, n in self.nanos.items() if key in theirs}
        return ResourceProperties(nanos, self.fractions & other.fractions)

    def __truediv__(self, other: "ResourceProperties") -> "ResourceProperties":
        """What `self` has. Equal kinds give a fraction, mixed kinds a quantity."""
        nanos = {}
        for key, dividend in self.nanos.items():
            divisor = other.nanos.get(key)
            if not divisor:
                raise AlgebraError(
                    f"the divisor of {key[0]}.{key[1]} is {'zero' if divisor == 0 else 'missing'}"
                )
            nanos[key] = exact(dividend * ONE, divisor)
        return ResourceProperties(nanos, frozenset(nanos) - (self.fractions ^ other.fractions))

    def scaled(self, factor: Nanos) -> "ResourceProperties":
        """Every value times `factor`, which is in nanos like the values."""
        return ResourceProperties(
            {key: exact(n * factor, ONE) for key, n in self.nanos.items()}, self.fractions
        )

    def rounded_down(self, unit: Callable[[str], int]) -> "ResourceProperties":
        """Every value as a multiple of its resource's unit, given in nanos."""
        nanos: dict[Key, Nanos] = {key: round_down(n, unit(key[1])) for key, n in self.nanos.items()}
        return ResourceProperties(nanos, self.fractions)

    def clamp(self, bounds: "ResourceProperties") -> "ResourceProperties":
        """Requests and limits, moved between the `pod-minimum` and `pod-maximum` of `bounds`."""
        nanos, bound = self.nanos.copy(), bounds.nanos.get
        for key, value in self.nanos.items():
            if key[0] in SIDES:
                if value < (minimum := bound((POD_MINIMUM, key[1]), value)):
                    value = nanos[key] = minimum
                if value > (maximum := bound((POD_MAXIMUM, key[1]), value)):
                    nanos[key] = maximum
        return ResourceProperties(nanos, self.fractions)

    def force_limit_above_request(self) -> "ResourceProperties":
        """A limit below its request is raised to it."""
        nanos = self.nanos.copy()
        for (prop, resource), limit in self.nanos.items():
            if prop is LIMITS and nanos.get((REQUESTS, resource), limit) > limit:
                nanos[LIMITS, resource] = nanos[REQUESTS, resource]
        return ResourceProperties(nanos, self.fractions)

    def _binding(self, key: Key) -> Binding:
        return Binding(Kind.FRACTION if key in self.fractions else Kind.QUANTITY, *key, self.nanos[key])

    def _require_equal_kinds(self, other: "ResourceProperties") -> None:
        for prop, resource in self.fractions ^ other.fractions:
            if (prop, resource) in self.nanos and (prop, resource) in other.nanos:
                raise AlgebraError(f"{prop}.{resource} is a fraction on one side and a quantity on the other")
