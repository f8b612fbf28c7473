"""What sizing knows of a cluster, whether from watches or from files."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from webhook.model.limit_ranges import NamespaceLimits, counted_limits
from webhook.model.names import opt_in
from webhook.model.nodes import Node
from webhook.model.objects import (
    LimitRange,
    LimitRangeSpec,
    NodeObject,
    Object,
    PolicySpec,
    ResourceQuota,
    SizingPolicy,
)
from webhook.model.topology import Numa, Topology

Wire = TypeVar("Wire", bound=Object)
Kept = TypeVar("Kept")
Derived = TypeVar("Derived")


class Store(dict[str, Kept], Generic[Wire, Kept]):
    """What `keep` keeps of each object of one kind, by `Meta.key`. Change it through `put` and `remove`."""

    def __init__(self, keep: Callable[[Wire], Kept]) -> None:
        super().__init__()
        self.version = 0
        """Rises when something that is kept changes: a node's heartbeat does not count."""
        self.listeners: list[Callable[[str], None]] = []
        """Each is called with the key that changed."""
        self._keep = keep
        self._namespaces: dict[str, dict[str, Kept]] = {}
        self._derived: dict[str, Any] = {}

    def put(self, obj: Wire) -> None:
        meta, kept = obj.metadata, self._keep(obj)
        key = meta.key
        if key in self and self[key] == kept:
            return
        self[key] = kept
        if meta.namespace:
            self._namespaces.setdefault(meta.namespace, {})[meta.name] = kept
        self._changed(meta.namespace, key)

    def remove(self, key: str) -> None:
        if key not in self:
            return
        del self[key]
        namespace, _, name = key.rpartition("/")
        if namespace:
            del self._namespaces[namespace][name]
            if not self._namespaces[namespace]:
                del self._namespaces[namespace]
        self._changed(namespace, key)

    def derived(self, namespace: str, build: Callable[[Mapping[str, Kept]], Derived]) -> Derived:
        """`build` of a namespace's entries by name, remembered until one changes. One `build` a table."""
        if namespace not in self._namespaces:
            namespace = ""  # all empty namespaces share one entry, so that unknown names cannot grow this
        if namespace not in self._derived:
            self._derived[namespace] = build(self._namespaces.get(namespace, {}))
        derived: Derived = self._derived[namespace]
        return derived

    def _changed(self, namespace: str, key: str) -> None:
        self.version += 1
        self._derived.pop(namespace, None)
        for listener in self.listeners:
            listener(key)


class ClusterState:
    def __init__(self) -> None:
        self.nodes: Store[NodeObject, Node] = Store(Node.of)
        self.topologies: Store[Topology, Numa] = Store(Numa.of)
        self.namespaces: Store[Object, bool] = Store(lambda each: opt_in(each.metadata.labels) is True)
        """Whether each carries our label."""
        self.limit_ranges: Store[LimitRange, LimitRangeSpec] = Store(lambda each: each.spec)
        self.quotas: Store[ResourceQuota, frozenset[str]] = Store(counted_limits)
        self.policies: Store[SizingPolicy, PolicySpec] = Store(lambda each: each.spec)

    def limits(self, namespace: str) -> NamespaceLimits:
        limits = self.limit_ranges.derived(namespace, NamespaceLimits.of)
        quota = self.quotas.derived(namespace, lambda quotas: frozenset[str]().union(*quotas.values()))
        return replace(limits, quota=quota) if quota else limits

    def rules_version(self) -> int:
        """Rises when any namespace's LimitRanges, quotas or policies change."""
        return self.limit_ranges.version + self.quotas.version + self.policies.version

    def opted_in(self, namespace: str, pod_labels: Mapping[str, str]) -> bool:
        choice = opt_in(pod_labels)
        return self.namespaces.get(namespace, False) if choice is None else choice
