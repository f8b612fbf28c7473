"""What we keep of a node: little, parsed once, and shared between equal nodes."""

import sys
from functools import lru_cache

import msgspec

from webhook.model.objects import NodeObject, Taint
from webhook.resources import Quantity, parse_quantity

Amounts = dict[str, int]
"""Nanos by resource."""

UNSCHEDULABLE = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")


class NodeShape(msgspec.Struct, eq=False, gc=False):
    """A node's resources. Equal nodes share one, so its identity is a cheap cache key."""

    allocatable: Amounts
    capacity: Amounts


class Node(msgspec.Struct, gc=False):
    name: str
    labels: dict[str, str]
    taints: tuple[Taint, ...]
    """Only those that keep pods away."""
    shape: NodeShape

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
        )


@lru_cache(maxsize=2048)
def _shared(text: str) -> str:
    """One copy of a common label value. `sys.intern` would keep every host name for ever on 3.12."""
    return text


@lru_cache(maxsize=8192)
def _shape(*lists: tuple[tuple[str, Quantity], ...]) -> NodeShape:
    return NodeShape(*({_shared(name): parse_quantity(text) for name, text in pairs} for pairs in lists))
