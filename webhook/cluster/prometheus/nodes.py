"""The sizes of nodes that have gone, from kube-state-metrics."""

import re
from collections.abc import Iterable, Sequence

from webhook.cluster.prometheus.promql import string
from webhook.cluster.prometheus.server import Prometheus

_BATCH = 40  # names in one query, whose URL must stay within the 8 KiB that proxies take


def read_allocatable(
    server: Prometheus, names: Iterable[str], resources: Sequence[str], history: int
) -> dict[str, dict[str, float]]:
    """By node and resource, in cores, bytes or counts. A node that Prometheus does not know is missing."""
    spelled = {re.sub(r"\W", "_", resource): resource for resource in resources}
    wanted, patterns = f"resource=~{string('|'.join(spelled))}", sorted(map(re.escape, names))
    selectors = (
        server.series(
            "kube_node_status_allocatable", wanted, f"node=~{string('|'.join(patterns[at : at + _BATCH]))}"
        )
        for at in range(0, len(patterns), _BATCH)
    )
    # The highest value, because a new node reports no GPUs at first.
    queries = (f"max by(node,resource)(max_over_time({each}[{history}s]))" for each in selectors)
    nodes: dict[str, dict[str, float]] = {}
    for samples in server.each(map(server.query, queries)):
        for each in samples:
            node, resource = each.labels.get("node"), spelled.get(each.labels.get("resource", ""))
            if node and resource:
                nodes.setdefault(node, {})[resource] = each.value
    return nodes
