"""What the cluster holds now: the DaemonSets, their pods, and whose labels they could be taken for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import msgspec

from webhook.cluster.kinds import NOT_TERMINATED, PODS, POLICIES, ApiKind
from webhook.cluster.prometheus import PodOwner
from webhook.cluster.source import Source
from webhook.model.eligibility import eligible_nodes
from webhook.model.names import VPA_UPDATES
from webhook.model.nodes import Node
from webhook.model.objects import Fields, LabelSelector, Object, Pod, PodStatus, SizingPolicy
from webhook.model.pods import Sizes, sizes_of
from webhook.model.state import ClusterState
from webhook.reports.errors import ReportError
from webhook.reports.plan.workloads import named_workloads

Labels = frozenset[tuple[str, str]]


class _Termination(Fields):
    reason: str = ""


class _RunState(Fields):
    terminated: _Termination = msgspec.field(default_factory=_Termination)


class _Runs(Fields):
    name: str = ""
    state: _RunState = msgspec.field(default_factory=_RunState)
    last_state: _RunState = msgspec.field(default_factory=_RunState)


class _StatusWithRuns(PodStatus):
    container_statuses: tuple[_Runs, ...] = ()
    init_container_statuses: tuple[_Runs, ...] = ()


class _PodWithRuns(Pod):
    status: _StatusWithRuns = msgspec.field(default_factory=_StatusWithRuns)


class _SelectionSpec(Fields):
    selector: LabelSelector = msgspec.field(default_factory=LabelSelector)
    template: Object = msgspec.field(default_factory=Object)


class _Selection(Object):
    spec: _SelectionSpec = msgspec.field(default_factory=_SelectionSpec)


_SELECTIONS = ApiKind("DaemonSet", "daemonsets", "apps/v1", _Selection)


class DaemonPod(msgspec.Struct, gc=False):
    node: str
    sizes: Sizes
    oom_killed: tuple[str, ...]
    """Names of containers."""


@dataclass
class DaemonSet:
    owner: PodOwner
    template: Pod
    """As the webhook would see it."""
    nodes: list[Node]
    """Those that it may run on."""
    selector: LabelSelector = field(default_factory=LabelSelector)
    pods: dict[str, DaemonPod] = field(default_factory=dict)
    neighbours: set[Labels] = field(default_factory=set)
    """The labels of the namespace's other pods, and of its other DaemonSets' templates."""
    has_vpa: bool = False


@dataclass
class Inventory:
    state: ClusterState
    daemon_sets: list[DaemonSet]
    policies: dict[str, SizingPolicy]
    """By `namespace/name`."""
    installed: bool
    """Whether the source is known to have SizingPolicies."""


def read_inventory(source: Source, targets: Sequence[str], namespace: str | None) -> Inventory:
    """`namespace` is None for the source's own, and empty for all."""
    state = source.fill(ClusterState())
    if not state.nodes:
        raise ReportError(
            "there are no Nodes: a snapshot needs 'kubectl get nodes,namespaces,daemonsets,pods -A -o json'"
        )
    namespaces: dict[str, dict[str, DaemonSet]] = {}
    for each in named_workloads(source, state, targets or ["daemonset"], namespace):
        if each.kind != "DaemonSet":
            raise ReportError(f"recommend is for DaemonSets, and {each.metadata.key} is a {each.kind}")
        owner, nodes = PodOwner(*each.identity), eligible_nodes(each.pod.spec, state.nodes.values())
        namespaces.setdefault(owner.namespace, {})[owner.name] = DaemonSet(owner, each.pod, nodes)
    for name, daemon_sets in namespaces.items():
        source.read(_SELECTIONS, partial(_add_selection, daemon_sets), name)
        hint = {"fieldSelector": NOT_TERMINATED}
        source.read(PODS.read_as(_PodWithRuns), partial(_add_pod, daemon_sets), name, hint)
    policies: list[SizingPolicy] = []
    installed = source.read_if_allowed(POLICIES, policies.append)
    found = [each for daemon_sets in namespaces.values() for each in daemon_sets.values()]
    found.sort(key=lambda each: each.owner)
    return Inventory(state, found, {each.metadata.key: each for each in policies}, installed)


def _add_selection(daemon_sets: dict[str, DaemonSet], selection: _Selection) -> None:
    for name, daemon_set in daemon_sets.items():
        if name == selection.metadata.name:
            daemon_set.selector = selection.spec.selector
        else:
            daemon_set.neighbours.add(frozenset(selection.spec.template.metadata.labels.items()))


def _add_pod(daemon_sets: dict[str, DaemonSet], pod: _PodWithRuns) -> None:
    meta, status = pod.metadata, pod.status
    if status.terminated:
        return
    own = daemon_sets.get(meta.owner.name) if meta.owner and meta.owner.kind == "DaemonSet" else None
    labels = frozenset(meta.labels.items())
    for daemon_set in daemon_sets.values():
        if daemon_set is not own:
            daemon_set.neighbours.add(labels)
    if own and pod.spec.node_name:
        killed = tuple(
            each.name
            for each in status.container_statuses + status.init_container_statuses
            if "OOMKilled" in (each.state.terminated.reason, each.last_state.terminated.reason)
        )
        own.pods[meta.name] = DaemonPod(pod.spec.node_name, sizes_of(pod.spec), killed)
        own.has_vpa |= VPA_UPDATES in meta.annotations
