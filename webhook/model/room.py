"""The room that a pod's node and its namespace's quotas leave for it."""

import msgspec

from webhook.model.accounts import Account, NodeAccounts
from webhook.model.nodes import POD_SLOTS, Node
from webhook.model.objects import Meta, Pod
from webhook.model.pods import pod_totals, qos_class, sizes_of
from webhook.model.quotas import QuotaRoom
from webhook.model.state import ClusterState
from webhook.resources import REQUESTS, Frozen, ResourceProperties


class Room(Frozen):
    """The bounds that the rest of the cluster puts on one pod's totals, overhead included."""

    node: ResourceProperties | None = None
    """The node's room. None where there is no node yet, or its pods are not known."""
    quota: QuotaRoom = QuotaRoom()
    ceiling: ResourceProperties = msgspec.field(default_factory=ResourceProperties)
    """The highest requests on a node that Karpenter has just launched. They may be below declared."""


_NO_QUOTA = QuotaRoom()


def room_for(state: ClusterState, pod: Pod, namespace: str, node: Node | None, now: float = 0.0) -> Room:
    """`now` is in Unix seconds."""
    quota = quota_room(state, pod, namespace)
    if node is None or not state.pods.whole:
        return Room(None, quota)
    return Room(node_room(state, node, pod.metadata), quota)


def node_room(state: ClusterState, node: Node, meta: Meta | None = None) -> ResourceProperties:
    """The most that the pod with this metadata can request on the node. It can be negative.

    That is allocatable, less the other pods that are bound to the node, and less those that wait for it.
    """
    bound = state.pods.bound_to(node.name)
    room, key = bound.free(node), meta.key if meta else ""
    if key in bound.pods:
        room = _plus(room, bound.pods[key].requests)
    if meta and bound.terminating and (owner := meta.owner):
        for account in bound.terminating.values():
            if account.owner == owner and account.key != key:
                room = _plus(room, account.requests)
    younger = False
    for account in state.pods.waiting_for(node):
        waiting = account.waiting
        if account.key == key:
            younger = True
        elif waiting and waiting.nominated:
            room -= account.requests
        elif waiting and _fits_listed(_declared(account), _without_growth(bound, node)):
            # Of the Unschedulable pods, the oldest gets its growth first.
            room -= _declared(account) if younger and waiting.unschedulable else account.requests
    return room


def shortfall(state: ClusterState, node: Node) -> ResourceProperties:
    """The growth that must leave the node, so that the Unschedulable pods that only it can take fit.

    What terminating pods and unconfirmed cuts are about to free counts as free, so it is not asked for twice.
    """
    bound, needed, stranded = state.pods.bound_to(node.name), ResourceProperties(), False
    for account in state.pods.waiting_for(node):
        waiting, left = account.waiting, _without_growth(bound, node) - needed
        if waiting and waiting.nominated:
            needed += account.requests
        elif waiting and waiting.unschedulable and _fits_listed(_declared(account), left):
            needed, stranded = needed + _declared(account), True
    if not stranded:
        return ResourceProperties()
    left = bound.free(node) - needed
    for account in bound.pods.values():
        left = _plus(left, account.requests if account.terminating else account.releasing)
    short = {key: -n for key, n in left.nanos.items() if n < 0 and key in needed and bound.growth.amount(key)}
    return ResourceProperties(short)


def quota_room(state: ClusterState, pod: Pod, namespace: str) -> QuotaRoom:
    quotas = state.quotas_in(namespace)
    if not quotas:
        return _NO_QUOTA
    sizes = sizes_of(pod.spec)
    held = pod_totals(pod.spec, sizes) if state.pods.get(pod.metadata.key) else ResourceProperties()
    return QuotaRoom.of(quotas, pod.spec, qos_class(sizes), held)


def fits(requests: ResourceProperties, room: ResourceProperties) -> bool:
    """A node that was written by hand may not say how many pods it takes."""
    for key, nanos in requests.nanos.items():
        if key[0] is REQUESTS and nanos and nanos > room.nanos.get(key, nanos if key[1] == POD_SLOTS else 0):
            return False
    return True


def _fits_listed(requests: ResourceProperties, room: ResourceProperties) -> bool:
    """A resource that the node does not list may come from a device plugin that has yet to start."""
    return all(nanos <= room.nanos.get(key, nanos) for key, nanos in requests.nanos.items() if nanos)


def _declared(account: Account) -> ResourceProperties:
    return account.requests - account.growth


def _without_growth(bound: NodeAccounts, node: Node) -> ResourceProperties:
    """What would be free once the terminating pods are gone, had no other pod grown."""
    room = _plus(bound.free(node), bound.growth)
    for account in bound.terminating.values():
        room = _plus(room, _declared(account))
    return room


def _plus(room: ResourceProperties, returned: ResourceProperties) -> ResourceProperties:
    """Unlike `+`, it adds no resource that the node does not list."""
    return ResourceProperties({key: n + returned.amount(key) for key, n in room.nanos.items()})
