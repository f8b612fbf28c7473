"""Which nodes a pod may run on."""

from collections.abc import Iterable

from msgspec.structs import replace

from webhook.model.nodes import Amounts, Node
from webhook.model.objects import NodeSelectorTerm, PodSpec, Taint, Toleration
from webhook.model.selectors import satisfies
from webhook.resources import REQUESTS, ResourceProperties

_NAME_FIELD = "metadata.name"
_CONDITION = "node.kubernetes.io/"
_DAEMON_TOLERATIONS = (
    *(Toleration(_CONDITION + key, "Exists", effect="NoExecute") for key in ("not-ready", "unreachable")),
    *(
        Toleration(_CONDITION + key, "Exists", effect="NoSchedule")
        for key in ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
    ),
)
_HOST_NETWORK_TOLERATION = Toleration(_CONDITION + "network-unavailable", "Exists", effect="NoSchedule")


def required_terms(spec: PodSpec) -> tuple[NodeSelectorTerm, ...] | None:
    """The alternatives of the required node affinity; None without one."""
    affinity = spec.affinity and spec.affinity.node_affinity
    return affinity.required.node_selector_terms if affinity and affinity.required else None


def target_node(spec: PodSpec) -> str:
    """`nodeName`, or the one name that every alternative of the affinity pins; else the empty string."""
    if spec.node_name:
        return spec.node_name
    pinned = ""
    for term in required_terms(spec) or ():
        for field in term.match_fields:
            if field.key == _NAME_FIELD and field.operator == "In" and len(field.values) == 1:
                break
        else:
            return ""
        if pinned and pinned != field.values[0]:
            return ""
        pinned = field.values[0]
    return pinned


def depends_on_other_objects(spec: PodSpec) -> bool:
    """Whether other pods or a volume may rule out nodes that `eligible_nodes` allows."""
    affinities = (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity) if spec.affinity else ()
    return (
        any(each and each.required for each in affinities)
        or any(each.when_unsatisfiable == "DoNotSchedule" for each in spec.topology_spread_constraints or ())
        or any(port.host_port for container in spec.containers for port in container.ports or ())
        or any(volume.persistent_volume_claim for volume in spec.volumes or ())
    )


def as_daemon(spec: PodSpec) -> PodSpec:
    """With the tolerations that the DaemonSet controller adds."""
    network = (_HOST_NETWORK_TOLERATION,) if spec.host_network else ()
    return replace(spec, tolerations=spec.tolerations + _DAEMON_TOLERATIONS + network)


def eligible_nodes(spec: PodSpec, nodes: Iterable[Node]) -> list[Node]:
    """The nodes that the pod's node name, selector, required affinity and tolerations allow."""
    if spec.node_name:
        nodes = [node for node in nodes if node.name == spec.node_name]
    if spec.node_selector:
        wanted = spec.node_selector.items()
        nodes = [node for node in nodes if wanted <= node.labels.items()]
    if (terms := required_terms(spec)) is not None:
        nodes = [node for node in nodes if any(_matches(node, term) for term in terms)]
    tolerations = {
        (each.key, None if each.operator == "Exists" else each.value, each.effect)
        for each in spec.tolerations
    }

    def tolerated(taint: Taint) -> bool:
        targets = ((taint.key, taint.value), (taint.key, None), ("", None))
        return any((*target, effect) in tolerations for target in targets for effect in (taint.effect, ""))

    verdicts: dict[tuple[Taint, ...], bool] = {}
    eligible = []
    for node in nodes:
        if node.taints not in verdicts:
            verdicts[node.taints] = all(map(tolerated, node.taints))
        if verdicts[node.taints]:
            eligible.append(node)
    return eligible


def lacking(totals: ResourceProperties, room: Amounts) -> list[str]:
    """The resources of which a pod with these totals requests more than there is."""
    return [
        resource
        for (side, resource), nanos in totals.nanos.items()
        if side is REQUESTS and nanos > max(room.get(resource, 0), 0)
    ]


def _matches(node: Node, term: NodeSelectorTerm) -> bool:
    for requirement in term.match_expressions:
        if not satisfies(node.labels, requirement):
            return False
    for requirement in term.match_fields:
        if not satisfies({_NAME_FIELD: node.name}, requirement):
            return False
    return bool(term.match_expressions or term.match_fields)  # an empty term matches no node
