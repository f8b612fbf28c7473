"""`nodeshare demo`."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from webhook.cli.options import Output
from webhook.cli.output import Format, emit
from webhook.cli.tables.layout import Cell, sentence, table

if TYPE_CHECKING:
    from webhook.app.demo import SizedPod
    from webhook.model.objects import ResourceList, Resources

_HEADER = ["NODE", "CONTAINER", ">CPU REQUEST", ">LIMIT", ">MEMORY REQUEST", ">LIMIT"]


def demo(output: Output = Format.TABLE) -> None:
    """Start the webhook on loopback, and show it sizing recorded pods. Needs no cluster."""
    import asyncio

    from webhook.app.demo import run_demo

    pods = asyncio.run(run_demo())
    emit(pods, output, lambda: _lines(pods))


def _lines(pods: list["SizedPod"]) -> Iterator[str]:
    for index, (workload, group) in enumerate(groupby(pods, lambda pod: pod.workload)):
        sized = list(group)
        yield from [""] * bool(index)
        yield from sentence(f"DaemonSet {workload}", "bold")
        for key, value in sized[0].settings.items():
            yield from sentence(f"{key}: {value}", indent="  ")
        rows = [
            _row("as declared" * (not i), each.name, each.before)
            for i, each in enumerate(sized[0].containers)
        ]
        for pod in sized:
            node = f"{pod.node} ({_summary(pod.allocatable)})"
            rows += [_row(node * (not i), each.name, each.after) for i, each in enumerate(pod.containers)]
        yield ""
        yield from table(_HEADER, rows, "  ")


def _row(node: str, container: str, resources: "Resources") -> list[Cell]:
    fields = (resources.requests or {}, resources.limits or {})
    return [node, container, *(str(field.get(name, "-")) for name in ("cpu", "memory") for field in fields)]


def _summary(allocatable: "ResourceList") -> str:
    from webhook.resources import MEBI, ONE, parse_quantity

    cpu, memory = (parse_quantity(allocatable[name]) for name in ("cpu", "memory"))
    return f"{cpu / ONE:.0f} CPU, {memory / MEBI / 1024:.0f}Gi"
