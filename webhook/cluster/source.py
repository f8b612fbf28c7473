"""Where a report's objects come from: a live cluster or files, behind one interface."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TypeVar

from webhook.cluster.kinds import Kind, tables
from webhook.model.objects import Object
from webhook.model.state import ClusterState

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

    @abstractmethod
    def get(self, kind: Kind[T], name: str, namespace: str = "") -> T | None:
        """None if there is no such object."""

    def fill(self, state: ClusterState) -> ClusterState:
        """Add all that sizing reads."""
        for kind, table in tables(state):
            self.read(kind, table.put)
        return state
