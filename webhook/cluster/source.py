"""Where a report's objects come from: a live cluster or files, behind one interface."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from webhook.cluster.errors import ApiError
from webhook.cluster.kinds import ApiKind, tables
from webhook.model.limit_ranges import NamespaceLimits
from webhook.model.objects import LimitRange, Object
from webhook.model.state import ClusterState
from webhook.model.store import Store
from webhook.resources import QuantityTooLargeError

log = logging.getLogger(__name__)

T = TypeVar("T", bound=Object)


class Source(ABC):
    """Every failure is a `ClusterError`."""

    namespace: str
    """The namespace that is meant where none is given."""

    @abstractmethod
    def read(
        self,
        kind: ApiKind[T],
        into: Callable[[T], object],
        namespace: str = "",
        hint: Mapping[str, str] | None = None,
    ) -> bool:
        """Hand each object to `into`, holding few at a time. False if the source lacks the whole kind.

        `hint` is a query, such as `fieldSelector`, that spares a cluster work. Files ignore it: filter too.
        An object for which `into` finds a quantity too large is left out, with a warning.
        """

    def read_if_allowed(
        self,
        kind: ApiKind[T],
        into: Callable[[T], object],
        namespace: str = "",
        hint: Mapping[str, str] | None = None,
    ) -> bool:
        """`read`, for a kind that a report can do without. A forbidden one is absent, with a warning."""
        try:
            return self.read(kind, into, namespace, hint)
        except ApiError as error:
            if error.status != 403:
                raise
            log.warning("this result leaves out every %s: %s", kind.name, error)
            return False

    def fill(self, state: ClusterState) -> ClusterState:
        """Add all that sizing reads."""
        for kind, table in tables(state):
            read = self.read_if_allowed if kind.optional else self.read
            read(kind, partial(_put, table))
        return state


def hand_over(kind: ApiKind[T], obj: T, into: Callable[[T], object]) -> None:
    """One tenant's odd object must not stop a report on everyone else's."""
    try:
        into(obj)
    except QuantityTooLargeError as error:
        log.warning("ignoring %s %s: %s", kind.name, obj.metadata.key, error)


def _put(table: Store[T, Any], obj: T) -> None:
    if isinstance(obj, LimitRange):
        NamespaceLimits.of({"": obj.spec})  # a bad quantity must show now, while we know where it stands
    table.put(obj)
