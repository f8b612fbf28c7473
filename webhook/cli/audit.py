"""`nodeshare audit`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from webhook.cli.options import Context, Kubeconfig, Output, Snapshots, opened
from webhook.cli.output import Format, emit, warn
from webhook.cli.tables.amounts import counted
from webhook.cli.tables.layout import Cell, paragraphs, sentence, table

if TYPE_CHECKING:
    from webhook.reports.audit import Finding


def audit(
    namespace: Annotated[
        str, typer.Option("--namespace", "-n", metavar="NAME", help="Only this namespace, instead of all.")
    ] = "",
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="Every namespace, which is the default.")
    ] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    snapshot: Snapshots = None,
    output: Output = Format.TABLE,
) -> None:
    """List opted-in pods that are not their wanted size, and why."""
    from webhook.reports.audit import audit

    with opened(kubeconfig, context, snapshot) as source:
        findings = audit(source, "" if all_namespaces else namespace)
    if not findings:
        warn("No opted-in pod differs from its wanted size.")
    emit(findings, output, lambda: _groups(findings))
    if findings:
        raise typer.Exit(1)


def _groups(findings: list["Finding"]) -> Iterator[str]:
    """Pods with the same causes share a table, under what to do about them."""
    groups: dict[tuple[str, ...], list[Finding]] = {}
    for finding in findings:
        groups.setdefault(tuple(f"{each.reason}: {each.message}" for each in finding.causes), []).append(
            finding
        )
    return paragraphs(*(_group(causes, members) for causes, members in groups.items()))


def _group(causes: tuple[str, ...], findings: list["Finding"]) -> Iterator[str]:
    yield from sentence(counted(len(findings), "pod"), "bold")
    for cause in causes:
        yield from sentence(cause, "yellow")
    rows: list[list[Cell]] = []
    for finding in findings:
        pod = [f"{finding.namespace}/{finding.name}", finding.node or "-"]
        for difference in list(_differences(finding)) or [["-", "-", "-"]]:
            rows.append([*pod, *difference])
            pod = ["", ""]
    yield from table(["POD", "NODE", ">ACTUAL", ">WANTED", "OF"], rows, "  ")


def _differences(finding: "Finding") -> Iterator[list[str]]:
    for container in finding.containers:
        if container.wanted is None:
            continue
        for side in ("request", "limit"):
            actual, wanted = (
                getattr(each, f"{side}s") or {} for each in (container.actual, container.wanted)
            )
            for resource in sorted(actual | wanted):
                if actual.get(resource) != wanted.get(resource):
                    what = f"{container.name} {resource} {side}"
                    yield [actual.get(resource, "none"), wanted.get(resource, "none"), what]
