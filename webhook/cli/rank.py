"""`nodeshare rank`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from webhook.cli.options import Context, Kubeconfig, Output, Snapshots, opened
from webhook.cli.output import Format, emit, warn
from webhook.cli.tables.amounts import percent
from webhook.cli.tables.layout import Cell, Styled, table

if TYPE_CHECKING:
    from webhook.reports.rank import RankedPod, Value

HEADINGS = {
    "elastic-cpu": "E-CPU",
    "elastic-memory": "E-MEM",
    "priority": ">PRIORITY",
    "qos": "QOS",
    "cpu-usage": ">CPU%",
    "memory-usage": ">MEM%",
    "elastic-cpu-usage": ">E-CPU%",
    "elastic-memory-usage": ">E-MEM%",
    "running-time": "STARTED",
}


def rank(
    node: Annotated[str, typer.Argument(metavar="NODE", help="The node whose pods to rank.")],
    by: Annotated[
        str,
        typer.Option(
            metavar="CHAIN",
            help=f"general, cpu, memory, or some of these with commas: {', '.join(HEADINGS)}.",
        ),
    ] = "general",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    snapshot: Snapshots = None,
    output: Output = Format.TABLE,
) -> None:
    """Order a node's pods by which should give way first."""
    from webhook.reports.rank import rank

    with opened(kubeconfig, context, snapshot) as source:
        pods = rank(source, node, by)
    if not pods:
        warn("The node has no pods.")
    emit(pods, output, lambda: _table(pods))


def _table(pods: list["RankedPod"]) -> Iterator[str]:
    if pods:
        rows = (
            [f"{pod.namespace}/{pod.name}", *(_cell(pod, name, value) for name, value in pod.values.items())]
            for pod in pods
        )
        yield from table(["POD", *(HEADINGS[name] for name in pods[0].values)], rows)


def _cell(pod: "RankedPod", comparator: str, value: "Value") -> Cell:
    if isinstance(value, bool):
        text = "yes" if value else "no"
    elif isinstance(value, float):
        text = percent(value)
    else:
        text = "-" if value is None else str(value)
    return Styled(text, "bold cyan" if comparator == pod.decided_by else "")
