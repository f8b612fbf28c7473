"""One value of the algebra, and where it stands in a pod."""

from enum import StrEnum
from fractions import Fraction
from functools import lru_cache
from typing import Final

from webhook.resources.frozen import Frozen
from webhook.resources.quantity import ONE, Nanos, format_fraction, format_quantity


class Kind(StrEnum):
    FRACTION = "fraction"
    QUANTITY = "quantity"


class Property(StrEnum):
    REQUESTS = "requests"
    LIMITS = "limits"
    POD_MINIMUM = "pod-minimum"
    POD_MAXIMUM = "pod-maximum"


class Place(StrEnum):
    """The part of a pod's spec that holds `resources`."""

    CONTAINERS = "containers"
    INIT_CONTAINERS = "initContainers"
    POD = "pod"


REQUESTS: Final = Property.REQUESTS
LIMITS: Final = Property.LIMITS
POD_MINIMUM: Final = Property.POD_MINIMUM
POD_MAXIMUM: Final = Property.POD_MAXIMUM
SIDES: Final = (REQUESTS, LIMITS)


def resources_json_path(index: int, place: Place) -> str:
    """The JSON pointer of a container's `resources`, or of the pod's own."""
    return "/spec/resources" if place is Place.POD else f"/spec/{place}/{index}/resources"


@lru_cache(maxsize=1024)
def property_json_path(side: Property, resource: str, index: int, place: Place) -> str:
    """The JSON pointer of one request or limit, escaped by RFC 6901."""
    if side not in SIDES:
        raise ValueError(f"{side} is a setting, and has no place in a pod")
    return f"{resources_json_path(index, place)}/{side}/{resource.replace('~', '~0').replace('/', '~1')}"


class Binding(Frozen):
    kind: Kind
    property: Property
    resource: str
    nanos: Nanos

    def value(self) -> Fraction:
        """In cores, bytes or pieces; for a fraction, 1 is the whole."""
        return Fraction(self.nanos, ONE)

    def human_value(self) -> str:
        if self.kind is Kind.FRACTION:
            return format_fraction(self.nanos)
        return format_quantity(self.nanos, self.resource)

    def property_json_path(self, index: int = 0, place: Place = Place.CONTAINERS) -> str:
        return property_json_path(self.property, self.resource, index, place)

    def __str__(self) -> str:
        kind = " (fraction)" if self.kind is Kind.FRACTION else ""
        return f"{self.property}.{self.resource}={self.human_value()}{kind}"
