"""The tables and CSV records of `nodeshare nodes`."""

import sys
from collections.abc import Iterator, Mapping

from webhook.cli.tables.amounts import percent, plain_number, short
from webhook.cli.tables.layout import Cell, Styled, is_too_wide, paragraphs, sentence, table
from webhook.model.names import CPU, MEMORY, OVERCOMMITTED
from webhook.model.nodes import POD_SLOTS
from webhook.reports.nodes import INSTANCE_TYPE, Allocation, NodeReport, total
from webhook.reports.wording import counted
from webhook.resources import ONE, parse_quantity

_MAIN = (CPU, MEMORY)


def overview(reports: list[NodeReport]) -> Iterator[str]:
    if not reports:
        return
    totals = total(reports)
    measured = totals[CPU].usage is not None
    statuses = {report.name: _status(report) for report in reports}
    troubled: list[list[Cell]] = [[name, status] for name, status in statuses.items() if status.style]
    pairs = "DAEMONS and USED are" if measured else "DAEMONS is"
    yield from paragraphs(
        [
            *_nodes(reports, statuses, measured),
            *sentence(f"Percentages are of allocatable. {pairs} cpu/memory.", "dim"),
        ],
        table(["NODE", "CONDITIONS"], troubled) if troubled else sentence("Every node is Ready."),
        _others(reports),
        [*sentence(f"Total of {counted(len(reports), 'node')}", "bold"), *_resources(totals)],
    )


def detail(report: NodeReport) -> Iterator[str]:
    status = _status(report)
    heading = sentence(f"{_with_type(report)}: {status.text}", f"bold {status.style}")
    yield from paragraphs([*heading, *_resources(report.resources)], _pods(report))


def node_records(reports: list[NodeReport]) -> Iterator[list[str]]:
    """Plain numbers, in cores, bytes and pieces, which a spreadsheet can add up."""
    resources, fields = list(total(reports)), Allocation.__struct_fields__
    yield ["name", "status", *(f"{resource}_{field}" for resource in resources for field in fields), "type"]
    for report in reports:
        allocations = (report.resources.get(resource) for resource in resources)
        numbers = (plain_number(getattr(each, field, None)) for each in allocations for field in fields)
        yield [report.name, _status(report).text, *numbers, report.labels.get(INSTANCE_TYPE, "")]


def pod_records(report: NodeReport) -> Iterator[list[str]]:
    resources = [resource for resource in report.resources if resource != POD_SLOTS]
    fields = ("requests", "limits", "usage")
    yield ["node", "namespace", "name", *(f"{name}_{field}" for name in resources for field in fields)]
    for pod in report.pods or ():
        numbers = (
            plain_number((getattr(pod, field) or {}).get(name)) for name in resources for field in fields
        )
        yield [report.name, pod.namespace, pod.name, *numbers]


def _nodes(reports: list[NodeReport], statuses: Mapping[str, Styled], measured: bool) -> Iterator[str]:
    header = ["NODE", "CPU  REQ/LIMIT", ">FREE", "MEM  REQ/LIMIT", ">FREE", ">DAEMONS", *[">USED"] * measured]
    rows = [
        [Styled(each.name, statuses[each.name].style), *_summary(each.resources, measured)]
        for each in reports
    ]
    types = [report.labels.get(INSTANCE_TYPE, "") for report in reports]
    typed = [[*row, name or "-"] for row, name in zip(rows, types, strict=True)]
    if any(types) and not is_too_wide([*header, "TYPE"], typed):
        return table([*header, "TYPE"], typed)
    # A cloud's node names get lines of their own, which have room for the type.
    for row, report in zip(rows, reports, strict=True):
        row[0] = Styled(_with_type(report), statuses[report.name].style)
    return table(header, rows)


def _with_type(report: NodeReport) -> str:
    return (
        f"{report.name} ({report.labels[INSTANCE_TYPE]})" if INSTANCE_TYPE in report.labels else report.name
    )


def _summary(resources: Mapping[str, Allocation], measured: bool) -> Iterator[Cell]:
    main = [resources[resource] for resource in _MAIN]
    for resource, each in zip(_MAIN, main, strict=True):
        shares = f"{percent(each.fraction(each.requests))}/{percent(each.fraction(each.limits))}"
        yield _bar(each, 5, f" {shares:>8}")
        yield short(each.free, resource)
    yield "/".join(percent(each.fraction(each.daemon_requests)) for each in main)
    if measured:
        yield "/".join(percent(each.fraction(each.usage)) if each.usage else "-" for each in main)


def _bar(allocation: Allocation, width: int, label: str = "") -> Styled:
    fraction = allocation.fraction(allocation.requests)
    full, empty = "█░" if sys.stdout.encoding.lower().startswith("utf") else "#."
    filled = min(max(round(fraction * width), 0), width)
    style = "red" if fraction >= 0.9 else "yellow" if fraction >= 0.75 else "green"
    return Styled(full * filled + empty * (width - filled) + label, style)


def _listed(allocation: Allocation, quantity: str, resource: str) -> str:
    return "-" if allocation.unlisted else short(quantity, resource)


def _status(report: NodeReport) -> Styled:
    conditions = {each.type: each.status for each in report.node_conditions}
    ready = conditions.pop("Ready", None)
    words = ["Unknown" if ready is None else "Ready" if ready == "True" else "NotReady"]
    words += [name for name, status in conditions.items() if status == "True"]
    words += ["SchedulingDisabled"] * report.unschedulable
    return Styled(", ".join(words), "" if words == ["Ready"] else "yellow")


def _others(reports: list[NodeReport]) -> Iterator[str]:
    """Huge pages and extended resources; storage and pod slots once they run short."""
    rows: list[list[Cell]] = [
        [
            report.name,
            resource,
            _bar(each, 5, f" {short(each.requests, resource)}/{_listed(each, each.allocatable, resource)}"),
            _listed(each, each.free, resource),
        ]
        for report in reports
        for resource, each in report.resources.items()
        if resource not in _MAIN
        and not resource.startswith("attachable-volumes-")  # no pod requests these
        and (resource not in (*OVERCOMMITTED, POD_SLOTS) or each.fraction(each.requests) >= 0.9)
    ]
    if rows:
        yield from table(["NODE", "RESOURCE", "REQUESTS", ">FREE"], rows)


def _resources(resources: Mapping[str, Allocation]) -> Iterator[str]:
    measured = resources[CPU].usage is not None
    rows: list[list[Cell]] = [
        [
            resource,
            _bar(each, 5, f" {percent(each.fraction(each.requests)):>4}"),
            *(short(amount, resource) for amount in (each.requests, each.limits)),
            _listed(each, each.free, resource),
            short(each.daemon_requests, resource),
            *[short(each.usage, resource) if each.usage else "-"] * measured,
            _listed(each, each.allocatable, resource),
        ]
        for resource, each in resources.items()
        if parse_quantity(each.allocatable) >= ONE or each.requests != "0" or resource in _MAIN
    ]
    header = ["RESOURCE", "", ">REQUESTS", ">LIMITS", ">FREE", ">DAEMONS", *[">USED"] * measured, ">ALLOC"]
    yield from table(header, rows)


def _pods(report: NodeReport) -> Iterator[str]:
    pods = report.pods or []
    measured = any(pod.usage for pod in pods)
    rows = []
    for pod in pods:
        row = [f"{pod.namespace}/{pod.name}"]
        for resource in _MAIN:
            columns = (pod.requests, pod.limits, *[pod.usage or {}] * measured)
            row += (short(held[resource], resource) if resource in held else "-" for held in columns)
        notes = ["DaemonSet"] * pod.daemon
        notes += (f"{name}={short(size, name)}" for name, size in pod.requests.items() if name not in _MAIN)
        notes += (f"{name} set by init container {init}" for name, init in pod.init_containers.items())
        rows.append([*row, ", ".join(notes)])
    if rows:
        headings = [">LIMIT", *[">USED"] * measured]
        yield from table(["POD", ">CPU", *headings, ">MEMORY", *headings, "NOTES"], rows)
