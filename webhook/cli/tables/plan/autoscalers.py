"""What node autoscalers can get wrong, and what to do about it."""

from collections.abc import Iterator, Sequence

from webhook.cli.tables.amounts import short
from webhook.cli.tables.layout import sentence, table
from webhook.cli.tables.plan import words
from webhook.reports.plan.result import NodeGroupEstimate, NodePoolEstimate
from webhook.reports.wording import some
from webhook.sizing.lint import KARPENTER_LABEL

_NAMES = 3


def node_pools(pools: Sequence[NodePoolEstimate]) -> Iterator[str]:
    inexact = [pool for pool in pools if pool.daemon_sets]
    if not inexact:
        if pools:
            yield from sentence("Karpenter counts the DaemonSets exactly: each has one size.", "dim")
        return
    rows = (
        [
            pool.name,
            f"{pool.nodes:,}",
            *(short(n, name) for each in (pool.underestimate, pool.overestimate) for name, n in each.items()),
        ]
        for pool in pools
    )
    yield from table(["NODEPOOL", ">NODES", ">CPU UNDER", ">MEM UNDER", ">CPU OVER", ">MEM OVER"], rows)
    yield from sentence(
        "Karpenter takes each DaemonSet's newest pod as its size on every node. This is the most that it can "
        "be off on one node, for all DaemonSets together. When it counts too little, their pods may stay "
        "small on the new node. When it counts too much, it buys larger nodes."
    )
    names = list(dict.fromkeys(name for pool in inexact for name in pool.daemon_sets))
    label = next((pool.tier_label for pool in inexact if pool.tier_label != KARPENTER_LABEL), KARPENTER_LABEL)
    errors = [each for pool in inexact for each in (pool.underestimate, pool.overestimate)]
    keys = dict.fromkeys(f"maximum-request-{name}" for each in errors for name in each if each[name] != "0")
    yield from sentence(
        f"To lower it, set {' and '.join(sorted(keys))} on {some(names, _NAMES)}. To make it exact, run:"
    )
    yield from sentence(f"nodeshare tiers -f FILE --by {label}", "bold", "  ")


def scale_from_zero(groups: Sequence[NodeGroupEstimate]) -> Iterator[str]:
    if groups:
        worst = groups[0]
        names, too_little = some(worst.daemon_sets, _NAMES), words.amounts(worst.underestimate)
        yield from sentence(
            "When cluster-autoscaler scales a node group from zero, it counts the declared requests of "
            f"{names}. On a new {worst.name or 'large'} node, that is {too_little} too little, so the "
            "waiting pod may not fit. Keep one node in each group, or use `nodeshare tiers`.",
            "yellow",
        )
