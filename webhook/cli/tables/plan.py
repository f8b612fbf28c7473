"""The table of `nodeshare plan`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec

from webhook.cli.tables.amounts import counted, percent, short, some
from webhook.cli.tables.layout import Cell, Row, Styled, paragraphs, sentence, table
from webhook.model.names import CPU, MEMORY
from webhook.model.objects import Resources
from webhook.model.pods import POD_LEVEL
from webhook.reports.plan.result import (
    ERRORS,
    Admission,
    ClusterTotals,
    NodePlan,
    Plan,
    PlanNote,
    PodResources,
    WorkloadPlan,
)
from webhook.reports.tenants import POD_SLOTS
from webhook.resources import Quantity, parse_quantity

_GROUPS = 24
_NAMES = 3
_NAMES_WIDTH = 45
_MISFITS = 10
_VICTIMS = 5


def lines(plan: Plan, *, all_groups: bool) -> Iterator[str]:
    unmatched = [] if plan.workloads else sentence("The policies select no workload.")
    yield from paragraphs(
        _notes(plan.notes),
        unmatched,
        *(_workload(each, all_groups) for each in plan.workloads),
        _cluster(plan.cluster),
    )


def _workload(workload: WorkloadPlan, all_groups: bool) -> Iterator[str]:
    heading = (
        f"{workload.kind} {workload.namespace}/{workload.name} on {counted(len(workload.nodes), 'node')}"
    )
    yield from paragraphs(
        [*sentence(heading, "bold"), *_notes(workload.notes, "  ")],
        table(["CONTAINER", "RESOURCE", "REQUEST", "LIMIT"], _rows(workload, all_groups), "  ")
        if workload.nodes
        else [],
        _misfits(workload),
        _summary(workload),
    )


def _rows(workload: WorkloadPlan, all_groups: bool) -> Iterator[Row]:
    if workload.admission and any(node.status.startswith("sized") for node in workload.nodes):
        yield Styled("At admission, before a node is chosen", "cyan")
        yield from _size_rows(workload.admission, workload.admission)
        yield from _note_rows(workload.admission.notes, workload.notes)
    groups, half = _groups(workload.nodes), _GROUPS // 2
    between = [] if all_groups else groups[half:-half]
    if not between:
        yield from _group_rows(groups, workload)
        return
    yield from _group_rows(groups[:half], workload)
    nodes = counted(sum(map(len, between)), "node")
    yield Styled(f"... {counted(len(between), 'more group')} with {nodes}: --all shows them", "cyan")
    yield from _note_rows(dict.fromkeys(note for group in between for note in group[0].notes), workload.notes)
    yield from _group_rows(groups[-half:], workload)


def _group_rows(groups: Iterable[Sequence[NodePlan]], workload: WorkloadPlan) -> Iterator[Row]:
    for group in groups:
        node = group[0]
        yield Styled(_group_heading(group), "cyan" if node.fits else "red")
        yield from _size_rows(node.before, node)
        yield from _note_rows(node.notes, workload.notes)
        if node.rollout and node.rollout.in_place:
            yield Styled(f"  in place: {', '.join(node.rollout.in_place)}", "green")
        if node.rollout and node.rollout.new_pods:
            yield Styled(f"  waits for new pods: {', '.join(node.rollout.new_pods)}", "yellow")
            yield from (Styled(f"    because {why}", "dim") for why in node.rollout.why)


def _groups(nodes: Iterable[NodePlan]) -> list[list[NodePlan]]:
    """Nodes with equal results, the smallest nodes first."""
    groups: dict[bytes, list[NodePlan]] = {}
    for node in sorted(nodes, key=lambda node: [parse_quantity(each) for each in node.allocatable.values()]):
        result = (node.before, node.containers, node.pod_resources, node.notes, node.fits, node.rollout)
        groups.setdefault(msgspec.json.encode(result), []).append(node)
    return list(groups.values())


def _group_heading(group: Sequence[NodePlan]) -> str:
    spans = []
    for resource in (CPU, MEMORY):
        amounts = sorted({node.allocatable[resource] for node in group}, key=parse_quantity)
        spans.append(" to ".join(dict.fromkeys(short(each, resource) for each in (amounts[0], amounts[-1]))))
    names = sorted(node.node for node in group)
    shown = _NAMES if sum(map(len, names[:_NAMES])) <= _NAMES_WIDTH else 1
    return f"{some(names, shown)} ({spans[0]} cpu, {spans[1]}){'' if group[0].fits else ': does not fit'}"


def _size_rows(before: PodResources, after: NodePlan | Admission) -> Iterator[Row]:
    old, new = (
        {each.name: each.resources for each in size.containers}
        | ({POD_LEVEL: size.pod_resources} if size.pod_resources else {})
        for size in (before, after)
    )
    for name, resources in new.items():
        was = old.get(name, Resources())
        sides = [(was.requests or {}, resources.requests or {}), (was.limits or {}, resources.limits or {})]
        for number, resource in enumerate(_ordered(*sides[0], *sides[1]) or ["-"]):
            changes = (_change(earlier.get(resource), later.get(resource)) for earlier, later in sides)
            yield ["" if number else f"  {name}", resource, *changes]


def _change(before: Quantity | None, after: Quantity | None) -> Cell:
    if before == after:
        return str(after or "-")
    return Styled(f"{before or 'none'} -> {after or 'none'}", "bold")


def _note_rows(notes: Iterable[PlanNote], shown: Sequence[PlanNote]) -> Iterator[Row]:
    return (Styled("  " + _note(note).text, _note(note).style) for note in notes if note not in shown)


def _notes(notes: Iterable[PlanNote], indent: str = "") -> Iterator[str]:
    return (line for note in notes for line in sentence(*_note(note), indent))


def _note(note: PlanNote) -> Styled:
    if note.reason in ERRORS:
        return Styled(f"error: {note.message}", "red")
    return Styled(f"note: {note.message}", "yellow")


def _misfits(workload: WorkloadPlan) -> Iterator[str]:
    """A pod that may go anywhere needs only one node with room."""
    if workload.admission:
        if workload.admission.fits:
            return
        yield from sentence("No node has room for it.", "red", "  ")
    misfits = [node for node in workload.nodes if not node.fits]
    for node in misfits[:_MISFITS]:
        yield from sentence(
            f"{node.node} is short of {_amounts(node.short_of)}. {_victims(node)}", "red", "  "
        )
    if rest := misfits[_MISFITS:]:
        yield from sentence(
            f"-o json has the other {counted(len(rest), 'node')} where it does not fit.", "red", "  "
        )


def _victims(node: NodePlan) -> str:
    if not node.in_the_way:
        return "No lower-priority pod can make room."
    pods = some([f"{pod.namespace}/{pod.name}" for pod in node.in_the_way], _VICTIMS)
    return f"In the way: {pods}{'' if node.fits_without_them else '; their room would not be enough'}."


def _summary(workload: WorkloadPlan) -> Iterator[str]:
    totals, least, most = workload.totals, workload.smallest.requests or {}, workload.largest.requests or {}
    rows = [
        [
            resource,
            str(least.get(resource, "-")),
            str(most.get(resource, "-")),
            *(short(side.get(resource, "0"), resource) for side in (totals.before, totals.after)),
        ]
        for resource in _ordered(most, totals.before)
    ]
    if rows:
        yield from table(["REQUESTS", ">SMALLEST", ">LARGEST", ">TOTAL NOW", ">TOTAL AFTER"], rows, "  ")
    spread = {resource: amount for resource, amount in workload.spread.items() if amount != "0"}
    if spread and workload.kind == "DaemonSet":
        yield from sentence(
            "Karpenter takes the newest pod's size for every instance type, "
            f"so its estimate could be off by up to {_amounts(spread)}.",
            "dim",
            "  ",
        )


def _cluster(cluster: ClusterTotals) -> Iterator[str]:
    rows = []
    for resource in _ordered((CPU, MEMORY), cluster.before, cluster.after):
        whole, *sides = (
            each.get(resource, "0") for each in (cluster.allocatable, cluster.before, cluster.after)
        )
        if parse_quantity(whole) and (resource in (CPU, MEMORY) or sides[0] != sides[1]):
            shares = (
                f"{short(side, resource)} ({percent(parse_quantity(side) / parse_quantity(whole))})"
                for side in sides
            )
            rows.append([resource, *shares, short(whole, resource)])
    if rows:
        yield from table(["CLUSTER REQUESTS", ">NOW", ">AFTER", ">ALLOCATABLE"], rows)


def _ordered(*groups: Iterable[str]) -> list[str]:
    """Their resources, cpu and memory first."""
    names = {name for group in groups for name in group}
    return sorted(names - {POD_SLOTS}, key=lambda name: (name not in (CPU, MEMORY), name))


def _amounts(quantities: Mapping[str, str]) -> str:
    return ", ".join(
        f"{short(amount, resource)} {'pod slot' if resource == POD_SLOTS else resource}"
        for resource, amount in quantities.items()
    )
