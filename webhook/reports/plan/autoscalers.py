"""How far node autoscalers can be wrong about what DaemonSets request on a new node."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from webhook.model.names import CPU, MEMORY
from webhook.model.nodes import Amounts, Node
from webhook.model.state import ClusterState
from webhook.reports.amounts import quantities
from webhook.reports.nodes import INSTANCE_TYPE
from webhook.reports.plan.new_nodes import NewNodes
from webhook.reports.plan.occupancy import Occupancy
from webhook.reports.plan.planner import Planner
from webhook.reports.plan.result import NodeGroupEstimate, NodePoolEstimate
from webhook.sizing.lint import KARPENTER_LABEL

_RESOURCES = (CPU, MEMORY)
_CORES_LABELS = ("karpenter.k8s.aws/instance-cpu", "karpenter.azure.com/sku-cpu")
_NODE_GROUP_LABELS = (
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "kops.k8s.io/instancegroup",
    INSTANCE_TYPE,
)


class _Errors:
    """The errors of several DaemonSets on a set of nodes."""

    def __init__(self) -> None:
        self._by_node: defaultdict[tuple[str, str], int] = defaultdict(int)
        self._shares: defaultdict[str, float] = defaultdict(float)

    def add(self, daemon_set: str, node: Node, resource: str, nanos: int) -> None:
        if nanos > 0:
            self._by_node[resource, node.name] += nanos
            share = nanos / (node.shape.allocatable.get(resource) or nanos)
            self._shares[daemon_set] = max(self._shares[daemon_set], share)

    def worst(self) -> Amounts:
        """For each resource, the sum on the node where it is largest."""
        sums = self._by_node.items()
        return {name: max((n for key, n in sums if key[0] == name), default=0) for name in _RESOURCES}

    def daemon_sets(self) -> list[str]:
        return sorted(self._shares, key=lambda name: (-self._shares[name], name))


def node_pools(
    planners: Sequence[Planner], occupancy: Occupancy, state: ClusterState, new: NewNodes
) -> list[NodePoolEstimate]:
    """Karpenter takes a DaemonSet's newest pod, which may be on any node, as its size on every node."""
    pools: defaultdict[str, list[Node]] = defaultdict(list)
    for node in state.nodes.values():
        if pool := node.labels.get(KARPENTER_LABEL):
            pools[pool].append(node)
    under: defaultdict[str, _Errors] = defaultdict(_Errors)
    over: defaultdict[str, _Errors] = defaultdict(_Errors)
    for name, by_node in _daemon_sets(planners, occupancy, new) if pools else ():
        for resource in _RESOURCES:
            sizes = {node: requests.get(resource, 0) for node, requests in by_node.items()}
            least, most = min(sizes.values(), default=0), max(sizes.values(), default=0)
            for node in map(state.nodes.__getitem__, sizes if least < most else ()):
                if pool := node.labels.get(KARPENTER_LABEL):
                    under[pool].add(name, node, resource, sizes[node.name] - least)
                    over[pool].add(name, node, resource, most - sizes[node.name])
    return [
        NodePoolEstimate(
            pool,
            len(nodes),
            quantities(under[pool].worst()),
            quantities(over[pool].worst()),
            list(dict.fromkeys(over[pool].daemon_sets() + under[pool].daemon_sets())),
            _tier_label(nodes),
        )
        for pool, nodes in sorted(pools.items())
    ]


def scale_from_zero(
    planners: Sequence[Planner], occupancy: Occupancy, new: NewNodes
) -> list[NodeGroupEstimate]:
    """With no node of a group to copy, cluster-autoscaler counts what the pod templates declare."""
    pods = (pod.name for pods in occupancy.other_pods.values() for pod in pods)
    installed = any("cluster-autoscaler" in name for name in pods)
    groups: defaultdict[str, _Errors] = defaultdict(_Errors)
    for planner in _planned_daemon_sets(planners):
        name, declared = planner.workload.metadata.key, planner.sizes.declared.totals.requests
        for node in planner.nodes if planner.sizes.prepared else ():
            group = next((node.labels[key] for key in _NODE_GROUP_LABELS if key in node.labels), "")
            # A node with no cloud's labels, in a cluster with no autoscaler in sight, is in no node group.
            if (
                (group or installed)
                and KARPENTER_LABEL not in node.labels
                and node.name not in new.for_any_pod
            ):
                # A new node is empty, so its DaemonSets' pods find all the room that they want.
                requests = planner.sizes.full(node).totals.requests
                for resource in _RESOURCES:
                    groups[group].add(
                        name, node, resource, requests.get(resource, 0) - declared.get(resource, 0)
                    )
    worst = {group: errors.worst() for group, errors in groups.items() if errors.daemon_sets()}
    return [
        NodeGroupEstimate(group, quantities(worst[group]), groups[group].daemon_sets())
        for group in sorted(worst, key=lambda group: (-worst[group][CPU], -worst[group][MEMORY], group))
    ]


def _planned_daemon_sets(planners: Sequence[Planner]) -> list[Planner]:
    """Autoscalers know only Kubernetes' own DaemonSets."""
    return [each for each in planners if each.workload.kind == "DaemonSet" and not each.workload.group]


def _daemon_sets(
    planners: Sequence[Planner], occupancy: Occupancy, new: NewNodes
) -> Iterable[tuple[str, Mapping[str, Amounts]]]:
    """Each one's requests by node: as planned, or else as its pods have them now."""
    for planner in _planned_daemon_sets(planners):
        pairs = zip(planner.nodes, planner.outcomes, strict=True)
        requests = {
            node.name: each.totals.requests for node, each in pairs if node.name not in new.for_any_pod
        }
        yield planner.workload.metadata.key, requests
    running: defaultdict[str, dict[str, Amounts]] = defaultdict(dict)
    for node, pods in occupancy.other_pods.items():
        for pod in pods:
            if pod.daemon_set:
                running[f"{pod.namespace}/{pod.daemon_set}"][node] = pod.totals.requests
    yield from running.items()


def _tier_label(nodes: Collection[Node]) -> str:
    """Every version of Karpenter counts tiers by NodePool exactly, so that is best where it is enough."""
    if len({node.labels.get(INSTANCE_TYPE) or node.shape for node in nodes}) == 1:
        return KARPENTER_LABEL
    return next((key for key in _CORES_LABELS if any(key in node.labels for node in nodes)), INSTANCE_TYPE)
