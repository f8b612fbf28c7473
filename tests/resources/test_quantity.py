from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from webhook.resources import (
    ONE,
    QuantityError,
    format_fraction,
    format_quantity,
    parse_fraction,
    parse_quantity,
)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("250m", Fraction(1, 4)),
        (".5", Fraction(1, 2)),
        ("5.", 5),
        ("+2k", 2000),
        ("-1.5Ki", -1536),
        ("608u", Fraction(608, 10**6)),
        ("43481n", Fraction(43481, 10**9)),
        ("3145728e3", 3145728000),
        ("1E", 10**18),
        ("1E3", 1000),
        ("1e-3", Fraction(1, 1000)),
        ("1Ei", 2**60),
        ("9Ei", 2**63 - 1),
        ("0.1n", Fraction(1, 10**9)),
        ("1e-999999999", Fraction(1, 10**9)),
        ("0e999999999", 0),
        (0.5, Fraction(1, 2)),
        (1e-05, Fraction(1, 10**5)),
        (3, 3),
    ],
)
def test_a_quantity_is_read_exactly(text, value):
    assert parse_quantity(text) == value * ONE


@pytest.mark.parametrize(
    "text",
    [
        "",
        ".",
        "Mi",
        "NaN",
        "1_000",
        "1K",
        "1ki",
        "1mi",
        "4GB",
        "1 Gi",
        " 1",
        "1\n",
        "1e",
        "1e1.5",
        "1Mie3",
        "--1",
        "\u0661",
    ],
)
def test_what_kubernetes_refuses_is_refused(text):
    with pytest.raises(QuantityError, match="is not a quantity"):
        parse_quantity(text)


@pytest.mark.parametrize(("text", "cause"), [("1e999999999", "too large"), ("9" * 100_000, "64 characters")])
def test_a_huge_number_is_refused_in_few_words(text, cause):
    with pytest.raises(QuantityError, match=cause) as refusal:
        parse_quantity(text)
    assert len(str(refusal.value)) < 120


@pytest.mark.parametrize(
    ("text", "resource", "spelled"),
    [
        ("840000000", "memory", "840M"),
        ("0.25", "cpu", "250m"),
        ("1.5Gi", "memory", "1536Mi"),
        ("2G", "memory", "2G"),
        ("1000Mi", "memory", "1000Mi"),
        ("1024", "cpu", "1024"),
        ("1024", "nvidia.com/gpu", "1024"),
        ("1024Mi", "hugepages-2Mi", "1Gi"),
        ("0Gi", "memory", "0"),
        ("1.2Gi", "memory", "1288490188800m"),
    ],
)
def test_the_human_spelling_is_canonical(text, resource, spelled):
    assert format_quantity(parse_quantity(text), resource) == spelled


@given(
    st.integers(-(2**40), 2**40),
    st.sampled_from([1, 10**6, ONE, 2**20 * ONE]),
    st.sampled_from(["cpu", "memory"]),
)
def test_quantities_round_trip(count, unit, resource):
    assert parse_quantity(format_quantity(count * unit, resource)) == count * unit


@pytest.mark.parametrize("text", ["0.05", ".05", "5%", "5 %", "1/20", "1 / 20", "5e-2", "0.5/10"])
def test_every_spelling_of_a_fraction_is_the_same(text):
    assert parse_fraction(text) == ONE // 20


@given(st.fractions(0, 100, max_denominator=10**6))
def test_fractions_round_trip(fraction):
    assert parse_fraction(format_fraction(fraction * ONE)) == fraction * ONE


def test_a_fraction_over_zero_is_refused():
    with pytest.raises(QuantityError, match="divides by zero"):
        parse_fraction("1/0")
