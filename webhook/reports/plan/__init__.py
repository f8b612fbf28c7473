"""What workloads would get on each node, before they are applied."""

import logging
from collections.abc import Iterable, Mapping, Sequence

from webhook.cluster.kinds import NAMESPACES, POLICIES
from webhook.cluster.source import Source
from webhook.model.names import LABEL, opt_in
from webhook.model.nodes import Amounts
from webhook.model.objects import Meta, NodeObject, Object, SizingPolicy
from webhook.model.selectors import selects
from webhook.model.state import ClusterState
from webhook.reports.errors import ReportError
from webhook.reports.lookup import NO_PODS
from webhook.reports.plan.classes import Classes
from webhook.reports.plan.hypothetical import imagined_node
from webhook.reports.plan.occupancy import Occupancy
from webhook.reports.plan.planner import Planner
from webhook.reports.plan.result import ClusterTotals, NodePlan, Plan, Remark, WorkloadPlan
from webhook.reports.plan.workloads import Candidate, all_workloads, named_workloads, with_settings
from webhook.reports.tenants import add, quantities
from webhook.resources import quoted
from webhook.sizing.lint import policy_notes

log = logging.getLogger(__name__)

__all__ = ["NodePlan", "Plan", "WorkloadPlan", "imagined_node", "plan"]


def plan(
    source: Source,
    manifests: Source | None = None,
    targets: Sequence[str] = (),
    *,
    namespace: str | None = None,
    settings: Mapping[str, str] | None = None,
    new_nodes: Sequence[NodeObject] = (),
) -> Plan:
    """Plan the workloads among `manifests`, and the `targets` of `source`, such as `daemonset/NAME`.

    All else among the manifests counts as applied. With only policies there, the workloads that they
    select are planned. `namespace` is that of the targets, and the empty string means all. `settings`
    opt every workload in.
    """
    state = source.fill(ClusterState())
    if manifests:
        _apply(manifests, state)
    policies: list[SizingPolicy] = []
    candidates = list(named_workloads(source, state, targets, namespace))
    if manifests:
        manifests.read(POLICIES, policies.append)
        candidates = candidates + all_workloads(manifests, state) or _selected(source, state, policies)
    if not candidates and not policies:
        raise ReportError("nothing to plan: the files hold no workload, Pod or SizingPolicy")
    candidates = list({each.identity: each for each in candidates}.values())
    if settings:
        for candidate in candidates:
            candidate.pod = with_settings(candidate.pod, settings)

    allocatable: Amounts = {}
    for node in state.nodes.values():
        add(allocatable, node.shape.allocatable)
    hypothetical = _add_nodes(state, new_nodes)
    occupancy = Occupancy(source, state, [each.identity for each in candidates])
    if allocatable and not occupancy.knows_pods:
        log.warning(NO_PODS)
    classes = Classes([source, manifests] if manifests else [source], occupancy.priorities)
    planners = [Planner(each, classes.admit(each), state, occupancy, hypothetical) for each in candidates]
    workloads = _place(planners)

    after = dict(occupancy.requested)
    for planner in planners:
        add(after, planner.before, -1)
        add(after, planner.after)
    bad = [
        Remark(note.reason, f"policy {policy.metadata.key}: {note.message}")
        for policy in policies
        for note in policy_notes(policy.spec)
    ]
    cluster = ClusterTotals(quantities(occupancy.requested), quantities(after), quantities(allocatable))
    return Plan(not bad and all(each.ok for each in workloads), workloads, cluster, bad)


def _apply(manifests: Source, state: ClusterState) -> None:
    """Like `kubectl apply`, a Namespace that does not mention our label leaves it as it is."""
    labelled = dict(state.namespaces)

    def keep_label(namespace: Object) -> None:
        meta = namespace.metadata
        if opt_in(meta.labels) is None and labelled.get(meta.name):
            state.namespaces.put(Object(Meta(meta.name, labels={LABEL: "true"})))

    manifests.fill(state)
    manifests.read(NAMESPACES, keep_label)


def _selected(source: Source, state: ClusterState, policies: Sequence[SizingPolicy]) -> list[Candidate]:
    """What another workload made is planned through its maker."""
    return [
        candidate
        for namespace in sorted({policy.metadata.namespace for policy in policies})
        for candidate in all_workloads(source, state, namespace)
        if not candidate.metadata.owner
        or candidate.kind in ("DaemonSet", "Deployment", "StatefulSet")  # an operator's
        if any(
            policy.metadata.namespace == namespace
            and selects(policy.spec.selector, candidate.pod.metadata.labels)
            for policy in policies
        )
    ]


def _add_nodes(state: ClusterState, new_nodes: Iterable[NodeObject]) -> set[str]:
    names = set()
    for node in new_nodes:
        if node.metadata.name in state.nodes:
            raise ReportError(f"--node: there is a node {quoted(node.metadata.name)} already: add name=NAME")
        state.nodes.put(node)
        names.add(node.metadata.name)
    if not state.nodes:
        raise ReportError("there are no nodes to plan for: describe one with --node cpu=4,memory=16Gi")
    return names


def _place(planners: Sequence[Planner]) -> list[WorkloadPlan]:
    """The workloads are applied together: the old pods go, and the new ones take room by priority."""
    for planner in planners:
        planner.vacate()
    plans = {planner: planner.place() for planner in sorted(planners, key=Planner.turn)}
    return [plans[planner] for planner in planners]
