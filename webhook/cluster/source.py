"""Where a report's objects come from: a live cluster or files, behind one interface."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from webhook.cluster.kinds import Kind, tables
from webhook.model.limit_ranges import Limits
from webhook.model.objects import LimitRange, Object
from webhook.model.state import ClusterState, Table

T = TypeVar("T", bound=Object)


class Source(ABC):
    """Every failure is a `ClusterError`."""

    namespace: str
    """The namespace that is meant where none is given."""

    @abstractmethod
    def read(
        self,
        kind: Kind[T],
        into: Callable[[T], object],
        namespace: str = "",
        hint: Mapping[str, str] | None = None,
    ) -> bool:
        """Hand each object to `into`, holding few at a time. False if the source lacks the whole kind.

        `hint` is a query, such as `fieldSelector`, that spares a cluster work. Files ignore it: filter too.
        """

    def fill(self, state: ClusterState) -> ClusterState:
        """Add all that sizing reads."""
        for kind, table in tables(state):
            self.read(kind, partial(_put, table))
        return state


def _put(table: Table[T, Any], obj: T) -> None:
    if isinstance(obj, LimitRange):
        Limits.of({"": obj.spec})  # a bad quantity must show now, while we know where it stands
    table.put(obj)
