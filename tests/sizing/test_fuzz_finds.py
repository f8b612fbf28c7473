"""Inputs that `make fuzz` found, and its seeds, so that the targets keep working between its runs."""

import pytest

from tests.fuzz import targets
from tests.fuzz.seeds import SEEDS

FINDS = [
    # A suggestion repeated the control characters of the text that it mends.
    ("formulas", "1,0\x18Mi"),
    ("keys", "max-._\x0f\x08"),
    # A record brought back a resource that the pod never had, and whose page size is no quantity.
    ("records", '{"version":1,"containers":{"a":{"declared":{"limits":{"hugepages-x":"1"}},"written":{}}}}'),
    # The same page size, from the name of an extended resource.
    ("settings", "request-hugepages-x.com_gpu=1"),
    # The second reading took the sign of an exponent for a sum.
    ("formulas", "-0E+1+1e-30%"),
]


@pytest.mark.parametrize(("target", "text"), FINDS)
def test_a_find(target, text):
    getattr(targets, target)(text)


@pytest.mark.parametrize("target", SEEDS)
def test_the_seeds(target):
    for text in SEEDS[target]:
        getattr(targets, target)(text)
