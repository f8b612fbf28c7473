from itertools import product
from random import Random

import pytest

from webhook.reports.tiers.splits import MAX_EXHAUSTIVE, Demand, best_lists, best_ranges, joined


def cost(demand):
    fits = all(wanted <= has for wanted, has in zip(demand.wanted, demand.allocatable, strict=True))
    return demand.nodes * sum(demand.wanted) if fits else None


def random_demands(random, count):
    def demand():
        wanted = random.randint(1, 50), random.randint(1, 50)
        return Demand(
            random.randint(1, 9), wanted, tuple(each + random.choice([10, 99, 99]) for each in wanted)
        )

    return {f"v{index:02}": demand() for index in range(count)}


def total(demands, groups):
    costs = [cost(joined(demands, group)) for group in groups if group]
    return None if None in costs else sum(costs)


def by_trying_all(demands, most, *, ranges):
    choices = (
        each for each in product(range(most), repeat=len(demands)) if not ranges or list(each) == sorted(each)
    )
    totals = (
        total(demands, [[v for v, its in zip(demands, choice, strict=True) if its == n] for n in range(most)])
        for choice in choices
    )
    return min(filter(None, totals), default=None)


@pytest.mark.parametrize("search", [best_ranges, best_lists])
@pytest.mark.parametrize("seed", range(25))
def test_no_other_split_costs_less(search, seed):
    random = Random(seed)
    demands, most = random_demands(random, random.randint(1, 6)), random.randint(1, 3)

    split = search(demands, cost, most)

    assert (split and split.cost) == by_trying_all(demands, most, ranges=search is best_ranges)
    if split:
        assert total(demands, split.groups) == split.cost and len(split.groups) <= most
        assert sorted(value for group in split.groups for value in group) == list(demands)


def test_many_values_whose_amounts_rise_together_get_the_best_ranges_whatever_their_names():
    rising = {f"v{n * 7 % 30}": Demand(1 + n % 3, (n * n, 5 * n), (999, 999)) for n in range(30)}
    assert len(rising) > MAX_EXHAUSTIVE

    assert best_lists(dict(sorted(rising.items())), cost, 4) == best_ranges(rising, cost, 4)


@pytest.mark.parametrize("search", [best_ranges, best_lists])
def test_equal_sizes_share_a_tier(search):
    demands = dict.fromkeys("abc", Demand(1, (5, 5), (9, 9)))

    assert search(demands, cost, 4).groups == ({"a", "b", "c"},)
