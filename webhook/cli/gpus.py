"""`nodeshare gpus`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from webhook.cli.options import Context, Kubeconfig, Output, Selector, Snapshots, opened
from webhook.cli.output import Format, emit, warn
from webhook.cli.tables.layout import paragraphs, sentence, table

if TYPE_CHECKING:
    from webhook.reports.gpus import NodeGpus


def gpus(
    node: Annotated[str | None, typer.Argument(metavar="NODE", help="Only this node.")] = None,
    selector: Selector = "",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    snapshot: Snapshots = None,
    output: Output = Format.TABLE,
) -> None:
    """Show which pods hold each GPU, and what is free."""
    from webhook.reports.gpus import gpus

    with opened(kubeconfig, context, snapshot) as source:
        reports = gpus(source, node, selector)
    if not reports:
        warn("The node has no GPUs." if node else "No node has GPUs.")
    emit(reports, output, lambda: paragraphs(_cards(reports), _counts(reports), _remarks(reports)))


def _cards(reports: list["NodeGpus"]) -> Iterator[str]:
    rows = [
        [
            report.node,
            *map(str, (card.index, card.cores_used, card.cores_free, card.memory_used, card.memory_free)),
            ", ".join(card.pods) or "-",
        ]
        for report in reports
        for card in report.devices
    ]
    if rows:
        yield from table(["NODE", ">CARD", ">CORES", ">FREE", ">MEMORY", ">FREE", "PODS"], rows)
        yield from sentence("A card has 100 cores. Memory is in blocks of 256Mi.", "dim")


def _counts(reports: list["NodeGpus"]) -> Iterator[str]:
    rows = [
        [
            report.node,
            count.resource,
            *map(str, (count.allocatable, count.used, count.free)),
            ", ".join(f"{pod}={cards}" for pod, cards in count.pods.items()) or "-",
        ]
        for report in reports
        for count in report.counts
    ]
    if rows:
        yield from table(["NODE", "RESOURCE", ">CARDS", ">USED", ">FREE", "PODS"], rows)


def _remarks(reports: list["NodeGpus"]) -> Iterator[str]:
    for report in reports:
        if report.unassigned:
            pods = ", ".join(report.unassigned)
            yield from sentence(f"{report.node}: placed but not yet assigned: {pods}", "yellow")
        for problem in report.problems:
            yield from sentence(f"{report.node}: {problem}", "red")
