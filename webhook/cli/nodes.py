"""`nodeshare nodes`."""

from typing import Annotated

import typer

from webhook.cli.options import Context, Kubeconfig, Selector, Snapshots, opened
from webhook.cli.output import Format, FormatOrCsv, emit, emit_csv, warn

OutputOrCsv = Annotated[
    FormatOrCsv, typer.Option("--output", "-o", case_sensitive=False, help="The output format.")
]


def nodes(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="Show this node, pod by pod.")] = None,
    selector: Selector = "",
    sort_by: Annotated[
        str,
        typer.Option(
            metavar="KEY",
            help="name, or a resource, highest first: cpu, memory, pods, nvidia.com/gpu. "
            "Add -limits, -free, -daemons or -usage for that in place of requests.",
        ),
    ] = "name",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    snapshot: Snapshots = None,
    output: OutputOrCsv = FormatOrCsv.TABLE,
) -> None:
    """Show what pods request of each node, and what is free."""
    from webhook.cli.tables import nodes as tables
    from webhook.reports.nodes import nodes

    with opened(kubeconfig, context, snapshot) as source:
        reports = nodes(source, name, selector, sort_by)
    if not reports:
        warn("No nodes found.")
    if output is FormatOrCsv.CSV:
        emit_csv(tables.pod_records(reports[0]) if name else tables.node_records(reports))
    else:
        lines = tables.detail(reports[0]) if name else tables.overview(reports)
        emit(reports, Format(output), lambda: lines)
