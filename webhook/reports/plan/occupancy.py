"""What the nodes hold now, and what would have to leave for a pod to fit."""

from collections import defaultdict
from collections.abc import Collection

from webhook.cluster.source import Source
from webhook.model.eligibility import lacking
from webhook.model.names import is_extended
from webhook.model.nodes import Amounts, Node
from webhook.model.state import ClusterState
from webhook.reports.plan.workloads import Identity, owners_of
from webhook.reports.rank import in_general_order
from webhook.reports.tenants import POD_SLOTS, BoundPod, Tenant, add, read_bound_pods
from webhook.resources import REQUESTS, ResourceProperties


class Occupancy:
    def __init__(self, source: Source, state: ClusterState, planned: Collection[Identity]) -> None:
        self.requested: Amounts = {}
        """By all pods on all nodes, as things stand."""
        self.old_pods: dict[Identity, dict[str, list[BoundPod]]] = {each: {} for each in planned}
        """The running pods of each planned workload, by node."""
        self.priorities: dict[str, int] = {}
        """By class name, as the pods have them."""
        self._free = {name: dict(node.shape.allocatable) for name, node in state.nodes.items()}
        self._tenants: defaultdict[str, list[Tenant]] = defaultdict(list)
        self._listed = {name for node in state.nodes.values() for name in node.shape.allocatable}
        self.knows_pods = read_bound_pods(source, self._add)

    def room(self, node: Node) -> Amounts:
        return self._free[node.name]

    def take(self, node: str, requests: Amounts, times: int = 1) -> None:
        add(self._free[node], requests, -times)

    def unlisted(self, requests: Amounts) -> list[str]:
        """The extended resources that no node lists: a scheduler's extender or a DeviceClass serves them."""
        return [name for name in requests if is_extended(name) and name not in self._listed]

    def shortfall(self, node: Node, requests: Amounts) -> Amounts:
        return self._shortfall(node, requests, self.room(node))

    def in_the_way(self, node: Node, requests: Amounts, priority: int) -> tuple[list[Tenant], bool]:
        """The lower-priority pods that hold what is short, and whether their leaving would be enough."""
        if self._shortfall(node, requests, node.shape.allocatable):
            return [], False
        room, leaving = dict(self.room(node)), []
        short = self._shortfall(node, requests, room)
        for pod in in_general_order(each for each in self._tenants[node.name] if each.priority < priority):
            if any(pod.load.requests.get(resource) for resource in short):
                leaving.append(pod)
                add(room, pod.load.requests)
                short = self._shortfall(node, requests, room)
        return leaving, not short

    def _add(self, pod: BoundPod) -> None:
        spec = pod.spec
        if spec.node_name not in self._free:
            return
        if spec.priority is not None:
            self.priorities[spec.priority_class_name] = spec.priority
        tenant = Tenant.of(pod)
        add(self.requested, tenant.load.requests)
        self.take(spec.node_name, tenant.load.requests)
        for owner in (("Pod", pod.metadata.namespace, pod.metadata.name), *owners_of(pod.metadata)):
            if owner in self.old_pods:
                self.old_pods[owner].setdefault(spec.node_name, []).append(pod)
                return
        self._tenants[spec.node_name].append(tenant)

    def _shortfall(self, node: Node, requests: Amounts, room: Amounts) -> Amounts:
        totals = ResourceProperties({(REQUESTS, resource): nanos for resource, nanos in requests.items()})
        return {
            resource: requests[resource] - room.get(resource, 0)
            for resource in lacking(totals, room)
            if resource != POD_SLOTS or POD_SLOTS in node.shape.allocatable  # one written by hand may not say
            if resource not in self.unlisted(requests)
        }
