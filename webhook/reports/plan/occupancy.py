"""What the nodes hold now, the room that the planned pods leave, and what would have to go for one to fit."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from webhook.cluster.pods import read_pods
from webhook.cluster.source import Source
from webhook.model.holding import Holding
from webhook.model.live import LivePod
from webhook.model.names import is_extended
from webhook.model.nodes import POD_SLOTS, Amounts, Node
from webhook.model.room import node_room
from webhook.model.state import ClusterState
from webhook.model.trim import trimmed_pod
from webhook.reports.amounts import add, amounts
from webhook.reports.plan.quotas import QuotaLedger
from webhook.reports.plan.workloads import Identity, owners_of
from webhook.reports.pods import PodSummary, PodTotals, totals_of
from webhook.reports.rank import in_general_order
from webhook.resources import REQUESTS


class OldPod(NamedTuple):
    """A bound pod that a planned workload replaces or resizes."""

    pod: LivePod
    totals: PodTotals


class Occupancy:
    """It starts from each node's room as the webhook counts it, and leaves the running pods in `state`."""

    def __init__(self, source: Source, state: ClusterState, planned: Collection[Identity]) -> None:
        self.requested: Amounts = {}
        """By all pods on all nodes, as things stand."""
        self.old_pods: dict[Identity, dict[str, list[OldPod]]] = {each: {} for each in planned}
        """The bound pods of each planned workload, by node."""
        self.other_pods: defaultdict[str, list[PodSummary]] = defaultdict(list)
        """By node."""
        self.priorities: dict[str, int] = {}
        """By class name, as the pods have them."""
        self.quotas = QuotaLedger(state)
        self._state = state
        self._listed = {name for node in state.nodes.values() for name in node.shape.allocatable}
        self.knows_pods = read_pods(source, state, self._add)
        self._rooms = {name: amounts(node_room(state, node), REQUESTS) for name, node in state.nodes.items()}

    def room(self, node: str) -> Amounts:
        return self._rooms[node]

    def take(self, node: str, requests: Amounts, times: int = 1) -> None:
        room = self._rooms[node]
        for resource, nanos in requests.items():
            if resource in room:
                room[resource] -= nanos * times

    def is_unlisted(self, resource: str) -> bool:
        """A scheduler's extender or a DeviceClass serves an extended resource that no node lists."""
        return resource not in self._listed and is_extended(resource)

    def shortfall(self, requests: Amounts, room: Amounts) -> Amounts:
        return {
            resource: nanos - room.get(resource, 0)
            for resource, nanos in requests.items()
            if nanos > room.get(resource, 0) and nanos
            # A node that was written by hand may not say how many pods it takes.
            if resource in room or not (resource == POD_SLOTS or self.is_unlisted(resource))
        }

    def victims(self, node: Node, requests: Amounts, priority: int) -> tuple[list[PodSummary], bool]:
        """The lower-priority pods that hold what is short, and whether their leaving would be enough."""
        if self.shortfall(requests, node.shape.allocatable):
            return [], False
        short, leaving = self.shortfall(requests, self.room(node.name)), []
        for pod in in_general_order(each for each in self.other_pods[node.name] if each.priority < priority):
            if any(pod.totals.requests.get(resource) for resource in short):
                leaving.append(pod)
                short = self.shortfall(short, dict.fromkeys(short, 0) | pod.totals.requests)
        return leaving, not short

    def _add(self, pod: LivePod) -> None:
        meta, spec = pod.metadata, pod.spec
        owners = (("Pod", meta.namespace, meta.name), *owners_of(meta))
        planned = next((self.old_pods[owner] for owner in owners if owner in self.old_pods), None)
        self.quotas.count_existing(pod)
        if spec.priority is not None:
            self.priorities[spec.priority_class_name] = spec.priority
        if spec.node_name not in self._state.nodes:
            if planned is not None:  # a planned pod takes the place of this one, which only waits
                self._state.pods.remove(meta.key)
                self.quotas.charge(meta.namespace, spec, totals_of(pod), -1)
            return
        summary = PodSummary.of(pod)
        add(self.requested, summary.totals.requests)
        if planned is None:
            self.other_pods[spec.node_name].append(summary)
        else:
            Holding.of(pod).drop_uncountable()
            planned.setdefault(spec.node_name, []).append(OldPod(trimmed_pod(pod), summary.totals))
