"""Chooses which label values share a tier, so that the tiers reserve least."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, reduce
from itertools import accumulate, combinations
from typing import NamedTuple

MAX_EXHAUSTIVE = 10
"""The most different sizes for which every split is tried. The work grows fourfold with each."""


class Demand(NamedTuple):
    """What some nodes ask of one pod size."""

    nodes: int
    wanted: tuple[float, ...]
    """For each request and limit, the most that any of the nodes wants."""
    allocatable: tuple[float, ...]
    """For each resource, the least that any of them has."""

    def joined(self, other: "Demand") -> "Demand":
        return Demand(
            self.nodes + other.nodes,
            tuple(map(max, self.wanted, other.wanted)),
            tuple(map(min, self.allocatable, other.allocatable)),
        )


Cost = Callable[[Demand], int | None]
"""What one tier for these nodes costs; None where they cannot share one."""


class Split(NamedTuple):
    cost: int
    tiers: int
    groups: tuple[frozenset[str], ...]
    """The label values of each tier."""


def best_ranges(demands: dict[str, Demand], cost: Cost, most: int) -> Split | None:
    """The cheapest split in which each tier takes neighbours in the order of `demands`."""
    each = list(demands.values())

    def runs(first: int) -> Iterator[tuple[int, Demand]]:
        for length, demand in enumerate(accumulate(each[first:], Demand.joined), 1):
            yield (2**length - 1) << first, demand

    return _cheapest(list(demands), runs, cost, most)


def best_lists(demands: dict[str, Demand], cost: Cost, most: int) -> Split | None:
    """The cheapest of all splits or, past `MAX_EXHAUSTIVE` sizes, a good one. Small tiers come first."""
    alike: dict[tuple[float, ...], list[str]] = {}
    for value, demand in demands.items():
        alike.setdefault(demand.wanted, []).append(value)
    sizes = {values[0]: joined(demands, values) for values in alike.values()}
    if len(sizes) <= MAX_EXHAUSTIVE:
        best = _of_all_splits(sizes, cost, most)
    else:
        found = (_improved(each, sizes, cost) for each in _in_orders(sizes, cost, most))
        best = min(found, key=lambda split: (split.cost, split.tiers), default=None)
    if best is None:
        return None
    rising = sorted(best.groups, key=lambda group: _one_pod(joined(sizes, group), cost))
    groups = (frozenset(value for first in group for value in alike[sizes[first].wanted]) for group in rising)
    return best._replace(groups=tuple(groups))


def joined(demands: dict[str, Demand], values: Iterable[str]) -> Demand:
    return reduce(Demand.joined, (demands[value] for value in values))


def _one_pod(demand: Demand, cost: Cost) -> int:
    return cost(demand._replace(nodes=1)) or 0


def _of_all_splits(demands: dict[str, Demand], cost: Cost, most: int) -> Split | None:
    each = list(demands.values())

    def subsets(first: int) -> Iterator[tuple[int, Demand]]:
        later = range(first + 1, len(each))
        for count in range(len(later) + 1):
            for others in combinations(later, count):
                demand = reduce(Demand.joined, (each[index] for index in others), each[first])
                yield sum(1 << index for index in (first, *others)), demand

    return _cheapest(list(demands), subsets, cost, most)


def _improved(split: Split, demands: dict[str, Demand], cost: Cost) -> Split:
    """Splits two tiers anew for as long as that costs less."""
    for pair in combinations(split.groups, 2):
        both = {value: demand for value, demand in demands.items() if value in pair[0] or value in pair[1]}
        before = sum(cost(joined(demands, group)) or 0 for group in pair)
        for new in _in_orders(both, cost, 2):
            if new.cost < before:
                groups = (*(group for group in split.groups if group not in pair), *new.groups)
                return _improved(Split(split.cost - before + new.cost, len(groups), groups), demands, cost)
    return split


def _in_orders(demands: dict[str, Demand], cost: Cost, most: int) -> Iterator[Split]:
    """The best ranges by what one pod costs, and by each amount. Where all rise together, none is better."""
    by_cost = sorted(demands, key=lambda value: _one_pod(demands[value], cost))
    columns = zip(*(demands[value].wanted for value in by_cost), strict=True)
    orders = (sorted(by_cost, key=dict(zip(by_cost, each, strict=True)).__getitem__) for each in columns)
    for order in dict.fromkeys(map(tuple, (by_cost, *orders))):
        if split := best_ranges({value: demands[value] for value in order}, cost, most):
            yield split


def _cheapest(
    items: Sequence[str],
    groups_from: Callable[[int], Iterable[tuple[int, Demand]]],
    cost: Cost,
    most: int,
) -> Split | None:
    """`groups_from(n)` gives the possible tiers whose first item is n, each as a bit mask of items."""

    @cache
    def priced_from(first: int) -> list[tuple[int, int]]:
        return [(mask, price) for mask, demand in groups_from(first) if (price := cost(demand)) is not None]

    @cache
    def best(left: int, tiers: int) -> tuple[int, int, tuple[int, ...]] | None:
        if not left:
            return 0, 0, ()
        first = (left & -left).bit_length() - 1
        options = (
            (price + rest[0], rest[1] + 1, (mask, *rest[2]))
            for mask, price in (priced_from(first) if tiers else ())
            if mask & left == mask and (rest := best(left ^ mask, tiers - 1))
        )
        return min(options, default=None)

    if found := best(2 ** len(items) - 1, most):
        total, count, masks = found
        chosen = ([item for index, item in enumerate(items) if mask >> index & 1] for mask in masks)
        return Split(total, count, tuple(map(frozenset, chosen)))
    return None
