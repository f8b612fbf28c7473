"""A plan as CSV: one record for each container of each workload on each node."""

from collections.abc import Iterator
from functools import lru_cache

from webhook.cli.tables.amounts import plain_number
from webhook.cli.tables.plan.words import ordered
from webhook.model.names import CPU, MEMORY
from webhook.model.objects import Resources
from webhook.reports.plan.result import Plan, by_container

_number = lru_cache(maxsize=4096)(plain_number)


def records(plan: Plan) -> Iterator[list[str]]:
    ends = [workload.largest for workload in plan.workloads]
    resources = ordered(
        (CPU, MEMORY), *(held or () for each in ends for held in (each.requests, each.limits))
    )
    groups = {node: group.name for group in plan.groups for node in group.nodes}
    numbers = [
        f"{resource}_{field}{when}"
        for when in ("", "_before")
        for resource in resources
        for field in ("request", "limit")
    ]
    yield ["kind", "namespace", "name", "node", "group", "fits", "container", *numbers, "status"]
    for workload in plan.workloads:
        for node in workload.nodes:
            start = [workload.kind, workload.namespace, workload.name, node.node, groups[node.node]]
            before = by_container(node.before)
            for name, after in by_container(node).items():
                values = (
                    _number((held or {}).get(resource))
                    for each in (after, before.get(name, Resources()))
                    for resource in resources
                    for held in (each.requests, each.limits)
                )
                yield [*start, str(node.fits).lower(), name, *values, node.status]
