"""What we keep of a node: little, parsed once, and shared between equal nodes."""

import sys
from functools import lru_cache

from webhook.model.objects import NodeObject, Taint
from webhook.resources import Frozen, Quantity, parse_quantity

Amounts = dict[str, int]
"""Nanos by resource."""

POD_SLOTS = "pods"
HOSTNAME = "kubernetes.io/hostname"
UNSCHEDULABLE = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")


class NodeShape(Frozen):
    """A node's resources. It serves as a cache key, so its maps must never change."""

    allocatable: Amounts
    capacity: Amounts

    def __hash__(self) -> int:
        return hash(sum(self.allocatable.values()))


class Node(Frozen):
    name: str
    labels: dict[str, str]
    taints: tuple[Taint, ...]
    """Only those that keep pods away."""
    shape: NodeShape
    provider_id: str = ""
    created: float = 0.0
    """In Unix seconds."""

    @classmethod
    def of(cls, node: NodeObject) -> "Node":
        taints = [taint for taint in node.spec.taints if taint.effect != "PreferNoSchedule"]
        if node.spec.unschedulable and UNSCHEDULABLE not in taints:
            taints.append(UNSCHEDULABLE)
        status = node.status
        return cls(
            node.metadata.name,
            {sys.intern(key): _shared(value) for key, value in node.metadata.labels.items()},
            tuple(taints),
            # The API server defaults allocatable to capacity.
            _shape(tuple((status.allocatable or status.capacity).items()), tuple(status.capacity.items())),
            node.spec.provider_id,
            node.metadata.created,
        )


@lru_cache(maxsize=2048)
def _shared(text: str) -> str:
    """One copy of a common label value. `sys.intern` would keep every host name for ever on 3.12."""
    return text


@lru_cache(maxsize=8192)
def _shape(*lists: tuple[tuple[str, Quantity], ...]) -> NodeShape:
    """Equal nodes share one, which only saves memory."""
    return NodeShape(*({_shared(name): parse_quantity(text) for name, text in pairs} for pairs in lists))
