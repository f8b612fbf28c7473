"""What a DaemonSet's nodes want, by the value of a label, and what it costs to give them one size."""

from collections.abc import Sequence
from functools import cache
from math import inf

from webhook.model.limit_ranges import NamespaceLimits
from webhook.model.names import OVERCOMMITTED
from webhook.model.nodes import Node
from webhook.model.objects import PodSpec
from webhook.model.pods import Sizes, pod_totals
from webhook.model.validation import violation
from webhook.reports.tiers.splits import Demand
from webhook.resources import LIMITS, REQUESTS, Key, ResourceProperties

# Each resource's exact total is worth this much, so that a tenth too much CPU costs as much as a tenth too
# much memory. Limits reserve nothing: they only decide between splits whose requests are about equal.
_WORTH = {REQUESTS: 10**15, LIMITS: 10**9}


class Demands:
    def __init__(
        self, spec: PodSpec, limits: NamespaceLimits, label: str, wanted: Sequence[tuple[Node, Sizes]]
    ) -> None:
        """`wanted` has the nodes that carry the label, each with what its formula gives."""
        self._spec, self._limits = spec, limits
        self._holders = list(wanted[0][1])
        self._columns = sorted(
            {(name, key) for _, sizes in wanted for name, size in sizes.items() for key in size.nanos}
        )
        self._resources = sorted({resource for _, (_, resource) in self._columns})
        self.totals = cache(self._totals)
        self._price = cache(self._price_of)
        self.exact = ResourceProperties()
        """The requests and limits of all the pods, were each sized by its formula."""
        self.by_value: dict[str, Demand] = {}
        for node, sizes in wanted:
            amounts = tuple(_amount(sizes[name], key) for name, key in self._columns)
            self.exact += self.totals(amounts)
            demand, value = Demand(1, amounts, self._allocatable(node, amounts)), node.labels[label]
            self.by_value[value] = demand.joined(self.by_value[value]) if value in self.by_value else demand

    def cost(self, demand: Demand) -> int | None:
        """None for a size that a node cannot hold, or that the API server would refuse."""
        price, requests = self._price(demand.wanted)
        if price is None or any(a > b for a, b in zip(requests, demand.allocatable, strict=True)):
            return None
        return price * demand.nodes

    def sizes(self, wanted: tuple[float, ...]) -> Sizes:
        sizes = {name: ResourceProperties() for name in self._holders}
        for (name, key), amount in zip(self._columns, wanted, strict=True):
            if abs(amount) != inf:
                sizes[name].nanos[key] = int(amount)
        return sizes

    def _totals(self, wanted: tuple[float, ...]) -> ResourceProperties:
        return pod_totals(self._spec, self.sizes(wanted))

    def _requests(self, wanted: tuple[float, ...]) -> list[float]:
        totals = self.totals(wanted)
        return [int(totals.amount((REQUESTS, resource))) for resource in self._resources]

    def _allocatable(self, node: Node, wanted: tuple[float, ...]) -> tuple[float, ...]:
        """A node that cannot hold its own pod loses nothing by a tier, so it rules out none."""
        has = [node.shape.allocatable.get(resource, 0) for resource in self._resources]
        fits = all(a <= b for a, b in zip(self._requests(wanted), has, strict=True))
        return tuple(amount if fits else inf for amount in has)

    def _price_of(self, wanted: tuple[float, ...]) -> tuple[int | None, list[float]]:
        sizes, exact = self.sizes(wanted), self.exact.nanos
        if any(violation(self._spec, sizes, resource, self._limits) for resource in self._resources):
            return None, []
        totals = self.totals(wanted).nanos.items()
        price = sum(_WORTH[key[0]] * nanos // exact[key] for key, nanos in totals if exact.get(key))
        return price, self._requests(wanted)


def _amount(size: ResourceProperties, key: Key) -> float:
    """No limit is more than any limit. Anything else that is absent is less than any amount."""
    side, resource = key
    if side is LIMITS and resource in OVERCOMMITTED:
        return int(size.amount(key)) or inf
    return int(size.amount(key)) if key in size else -inf
