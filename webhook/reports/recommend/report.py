"""From an inventory and its readings to a recommendation. No I/O."""

from collections.abc import Mapping, Sequence

from msgspec.structs import astuple

from webhook.model.names import CPU, MEMORY
from webhook.model.objects import PodSpec
from webhook.model.pods import pod_totals
from webhook.reports.recommend import caveats
from webhook.reports.recommend.fitting import Regression, fit
from webhook.reports.recommend.formulas import TERMS, NodeSize
from webhook.reports.recommend.inventory import DaemonSet, Inventory
from webhook.reports.recommend.measurements import (
    Subject,
    is_representative,
    measure,
    settled,
    with_live_kills,
)
from webhook.reports.recommend.policies import PolicyWriter, manifest
from webhook.reports.recommend.readings import Readings
from webhook.reports.recommend.result import (
    FULL_CYCLE,
    Caveat,
    ContainerFormula,
    DaemonSetRecommendation,
    Measurement,
    NodeSizing,
    Recommendation,
    Reservation,
)
from webhook.reports.recommend.sizes import Proposal, amount, in_units, propose
from webhook.reports.recommend.steps import Checklist
from webhook.resources import LIMITS, ONE, REQUESTS


def recommend(inventory: Inventory, readings: Readings) -> Recommendation:
    """Afterwards the inventory's state holds the new policies."""
    nodes = readings.gone | {
        name: {term: nanos / ONE for term in TERMS if (nanos := node.shape.allocatable.get(term))}
        for name, node in inventory.state.nodes.items()
    }
    histories = {
        owner: min(readings.history.get(owner, readings.asked), readings.asked) if usage else 0
        for owner, usage in readings.usage.items()
    }
    longest, checklist, reports = max(histories.values()), Checklist(inventory), []
    for daemon_set in inventory.daemon_sets:
        owner = daemon_set.owner
        report = DaemonSetRecommendation(owner.namespace, owner.name, int(histories[owner]))
        _fill(report, daemon_set, inventory, readings, nodes, checklist)
        if report.formulas:
            report.caveats += caveats.about_history(histories[owner], longest, readings.asked)
        reports.append(report)
    totals = {
        resource: Reservation(*map(sum, zip(*map(astuple, parts), strict=True)))
        for resource in (CPU, MEMORY)
        if (parts := [each.totals[resource] for each in reports if resource in each.totals])
    }
    measured = {node.node for report in reports for each in report.formulas for node in each.nodes}
    return Recommendation(
        readings.origin,
        int(longest),
        totals,
        reports,
        list(caveats.about_readings(readings, longest, nodes)),
        list(checklist.before()),
        list(checklist.after()),
        {name: nodes[name] for name in sorted(measured)},
    )


def _fill(
    report: DaemonSetRecommendation,
    daemon_set: DaemonSet,
    inventory: Inventory,
    readings: Readings,
    nodes: dict[str, NodeSize],
    checklist: Checklist,
) -> None:
    usage = with_live_kills(daemon_set, readings.usage[daemon_set.owner])
    measured = measure(daemon_set, usage, nodes)
    if not daemon_set.nodes:
        report.caveats.append(Caveat("no-nodes", "no node can run it, so it gets no policy."))
        return
    if not measured:
        report.caveats.append(Caveat("no-usage", "there is no usage for its pods, so it gets no policy."))
        return
    regressions = {subject: fit(subject[1], settled(each)) for subject, each in measured.items()}
    lines = {subject: each.request for subject, each in regressions.items()}
    writer = PolicyWriter(daemon_set, inventory, lines)
    representative = is_representative(measured, [nodes[each.name] for each in daemon_set.nodes])
    may_lower = representative and report.history_seconds >= FULL_CYCLE
    proposal = propose(daemon_set, inventory.state, writer, measured, lines, may_lower=may_lower)
    checklist.add(daemon_set, writer, proposal)

    report.policy = manifest(proposal.policy)
    report.formulas = [_formula(each, regressions[each], measured[each], proposal) for each in measured]
    for resource in dict.fromkeys(resource for _, resource in measured):
        report.totals[resource] = _total(resource, report.formulas, daemon_set.template.spec, proposal)
    report.caveats += caveats.about_formulas(report, nodes)
    report.caveats += caveats.about_policy(proposal, writer.shared, representative=representative)
    report.caveats += caveats.about_init_containers(daemon_set.template.spec, proposal)
    report.caveats += caveats.about_coverage(usage, set(proposal.now))


def _formula(
    subject: Subject, regression: Regression, measurements: Sequence[Measurement], proposal: Proposal
) -> ContainerFormula:
    nodes = []
    for each in measurements:
        node = NodeSizing(each.node, each.value, each.lower_bound)
        if result := proposal.results.get(each.node):
            now = proposal.now[each.node]
            node.request_now, node.limit_now = (
                amount(now, subject, REQUESTS),
                amount(now, subject, LIMITS) or None,
            )
            node.request = amount(result.wanted, subject, REQUESTS)
            node.limit = amount(result.wanted, subject, LIMITS) or None
        nodes.append(node)
    line, limit = regression.request, ", at least ".join(proposal.limits.get(subject, {}).values())
    kills = sum(each.oom_kills for each in measurements)
    return ContainerFormula(
        *subject,
        regression.shape,
        str(line),
        line,
        regression.error,
        regression.outliers,
        kills,
        nodes,
        limit,
    )


def _total(
    resource: str, formulas: Sequence[ContainerFormula], spec: PodSpec, proposal: Proposal
) -> Reservation:
    """A pod is short where any of its containers is. It reserves what the scheduler counts."""
    pods: Mapping[str, list[NodeSizing]] = {node: [] for node in proposal.results}
    for formula in formulas:
        for each in formula.nodes:
            if formula.resource == resource and each.node in pods:
                pods[each.node].append(each)
    total = Reservation()
    for node, containers in pods.items():
        if containers:
            now, wanted = (
                in_units(pod_totals(spec, sizes).amount((REQUESTS, resource)), resource)
                for sizes in (proposal.now[node], proposal.results[node].wanted)
            )
            total.pods += 1
            total.reserved_now += now
            total.reserved += wanted
            total.used += sum(each.used for each in containers)
            total.short_now += any(each.is_short(each.request_now) for each in containers)
            total.short += any(each.is_short(each.request) for each in containers)
            total.shortfall_now += sum(max(each.used - (each.request_now or 0), 0) for each in containers)
            total.shortfall += sum(max(each.used - (each.request or 0), 0) for each in containers)
    return total
