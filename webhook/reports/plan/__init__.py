"""What workloads would get on each node, before they are applied."""

import logging
from collections.abc import Mapping, Sequence

from webhook.cluster.kinds import NAMESPACES, POLICIES
from webhook.cluster.source import Source
from webhook.model.names import LABEL, opt_in
from webhook.model.nodes import Amounts
from webhook.model.objects import Meta, NodeObject, Object, SizingPolicy
from webhook.model.state import ClusterState
from webhook.reports.errors import ReportError
from webhook.reports.lookup import NO_PODS
from webhook.reports.plan.classes import PodClasses
from webhook.reports.plan.custom import custom_workloads, unplanned_notes
from webhook.reports.plan.new_nodes import new_node, with_well_known_labels
from webhook.reports.plan.occupancy import Occupancy
from webhook.reports.plan.planner import Planner
from webhook.reports.plan.result import ERRORS, ClusterTotals, NodePlan, Plan, PlanNote, WorkloadPlan
from webhook.reports.plan.selection import selected_workloads, without_owned
from webhook.reports.plan.workloads import all_workloads, named_workloads, with_settings
from webhook.reports.tenants import add, quantities
from webhook.resources import quoted
from webhook.sizing.lint import policy_notes

log = logging.getLogger(__name__)

__all__ = ["NodePlan", "Plan", "WorkloadPlan", "new_node", "plan", "planned_state"]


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
    state = planned_state(source, manifests, new_nodes)
    policies: list[SizingPolicy] = []
    notes: list[PlanNote] = []
    workloads = list(named_workloads(source, state, targets, namespace))
    if manifests:
        manifests.read(POLICIES, policies.append)
        workloads += [*all_workloads(manifests, state), *custom_workloads(manifests, state)]
        if not workloads:
            workloads, notes = selected_workloads(source, state, policies)
        notes += unplanned_notes(manifests, state)
    if not (workloads or policies or notes):
        raise ReportError("nothing to plan: the files hold no workload, Pod or SizingPolicy")
    workloads = without_owned(workloads)
    if settings:
        for workload in workloads:
            workload.pod = with_settings(workload.pod, settings)

    added = {node.metadata.name: not node.metadata.labels for node in new_nodes}
    allocatable: Amounts = {}
    for node in state.nodes.values():
        if node.name not in added:
            add(allocatable, node.shape.allocatable)
    occupancy = Occupancy(source, state, [each.identity for each in workloads])
    if allocatable and not occupancy.knows_pods:
        log.warning(NO_PODS)
    classes = PodClasses([source, manifests] if manifests else [source], occupancy.priorities)
    planners = [Planner(each, classes.admit(each), state, occupancy, added) for each in workloads]
    plans = _place(planners)

    after = dict(occupancy.requested)
    for planner in planners:
        add(after, planner.before, -1)
        add(after, planner.after)
    notes += [
        PlanNote(note.reason, f"policy {policy.metadata.key}: {note.message}")
        for policy in policies
        for note in policy_notes(policy.spec)
    ]
    cluster = ClusterTotals(quantities(occupancy.requested), quantities(after), quantities(allocatable))
    ok = all(each.ok for each in plans) and not any(note.reason in ERRORS for note in notes)
    return Plan(ok, plans, cluster, notes)


def planned_state(source: Source, manifests: Source | None, new_nodes: Sequence[NodeObject]) -> ClusterState:
    """The cluster once the manifests are applied and the new nodes have joined."""
    state = source.fill(ClusterState())
    if manifests:
        _apply(manifests, state)
    existing = list(state.nodes.values())
    for node in new_nodes:
        if node.metadata.name in state.nodes:
            raise ReportError(f"--node: there is a node {quoted(node.metadata.name)} already: add name=NAME")
        state.nodes.put(with_well_known_labels(node, existing))
    if not state.nodes:
        raise ReportError("there are no nodes to plan for: describe one with --node cpu=4,memory=16Gi")
    return state


def _apply(manifests: Source, state: ClusterState) -> None:
    """Like `kubectl apply`, a Namespace that does not mention our label leaves it as it is."""
    labelled = dict(state.namespaces)

    def keep_label(namespace: Object) -> None:
        meta = namespace.metadata
        if opt_in(meta.labels) is None and labelled.get(meta.name):
            state.namespaces.put(Object(Meta(meta.name, labels={LABEL: "true"})))

    manifests.fill(state)
    manifests.read(NAMESPACES, keep_label)


def _place(planners: Sequence[Planner]) -> list[WorkloadPlan]:
    """The workloads are applied together: the old pods go, and the new ones take room by priority."""
    for planner in planners:
        planner.vacate()
    plans = {planner: planner.place() for planner in sorted(planners, key=Planner.turn)}
    return [plans[planner] for planner in planners]
