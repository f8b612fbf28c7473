"""Reads and writes quantities and fractions.

Numbers are counted in nanos, billionths of a core, a byte or a whole. Kubernetes keeps nothing finer, so
every quantity is a plain integer, and only a division ever needs a `Fraction`.
"""

import re
from fractions import Fraction
from functools import lru_cache
from typing import Final

from webhook.resources.errors import QuantityError, QuantityTooLargeError

Nanos = int | Fraction
Quantity = str | int | float
"""A quantity as a manifest spells it: YAML makes a number of an unquoted `0.5`."""

ONE: Final = 10**9
MILLI: Final = 10**6
MEBI: Final = 2**20 * ONE

MAX_LENGTH = 64
MAX_DIGITS = 30  # before the point; the API server's own arithmetic ends at 19
TOO_LARGE: int = 10**MAX_DIGITS * ONE
_BYTES = ("memory", "ephemeral-storage", "hugepages-")
LARGEST: Final = (2**63 - 1) * ONE  # the API server counts in 64 bits, and caps binary spellings here

_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
_DECIMAL_SUFFIXES, _BINARY_SUFFIXES = list(_DECIMAL), ["", *_BINARY]

_NUMBER = r"(?=\.?[0-9])([0-9]*)\.?([0-9]*)"
_QUANTITY = re.compile(rf"([+-]?){_NUMBER}(?:([KMGTPE]i|[numkMGTPE]?)|[eE]([+-]?[0-9]+))")
_FRACTION = re.compile(rf"\+?{_NUMBER}(?:[eE]([+-]?[0-9]{{1,2}}))?(?:\s*(%)|\s*/\s*([0-9]+))?")


def quoted(text: object, width: int = 48) -> str:
    """Someone else's text, made safe for a message: quoted, short, on one line."""
    text = str(text)
    return ascii(text if len(text) <= width else text[:width] + "...")


def exact(numerator: Nanos, denominator: Nanos) -> Nanos:
    """The quotient, as an integer where it is one."""
    quotient, remainder = divmod(numerator, denominator)
    return Fraction(numerator, denominator) if remainder else quotient


def round_down(nanos: Nanos, unit: int) -> int:
    return nanos // unit * unit


def round_up(nanos: Nanos, unit: int) -> int:
    return -(-nanos // unit) * unit


@lru_cache(maxsize=4096)
def parse_quantity(quantity: Quantity) -> int:
    """The nanos of a Kubernetes quantity. What is finer rounds away from zero, as in the API server."""
    text = str(quantity)
    if len(text) > MAX_LENGTH:
        raise QuantityTooLargeError(
            f"{quoted(text)} is not a quantity: it has more than {MAX_LENGTH} characters"
        )
    match = _QUANTITY.fullmatch(text)
    if not match:
        raise QuantityError(f"{quoted(text)} is not a quantity")
    sign, whole, decimals, suffix, exponent = match.groups()
    nanos = int(whole + decimals) << _BINARY.get(suffix, 0)
    power = 9 - len(decimals) + (int(exponent) if exponent else _DECIMAL.get(suffix, 0))
    # The bounds on the power change no result, and keep 1e999999999 from being worked out.
    if power >= 0:
        nanos *= 10 ** min(power, 2 * MAX_DIGITS)
    else:
        nanos = -(-nanos // 10 ** min(-power, 2 * MAX_LENGTH))
    if suffix in _BINARY:
        nanos = min(nanos, LARGEST)
    elif nanos >= TOO_LARGE:
        raise QuantityTooLargeError(f"{quoted(text)} is too large: the limit is 1e{MAX_DIGITS}")
    return -nanos if sign == "-" else nanos


def parse_fraction(text: str) -> Nanos:
    """The nanos of `0.05`, `5%` or `1/20`."""
    match = _FRACTION.fullmatch(text) if len(text) <= MAX_LENGTH else None
    if not match:
        raise QuantityError(f"{quoted(text)} is not a fraction")
    whole, decimals, exponent, percent, divisor = match.groups()
    denominator = 100 if percent else int(divisor or 1)
    if not denominator:
        raise QuantityError(f"{quoted(text)} divides by zero")
    power = int(exponent or 0) - len(decimals)
    return exact(int(whole + decimals) * ONE * 10 ** max(power, 0), denominator * 10 ** max(-power, 0))


@lru_cache(maxsize=4096)
def format_quantity(nanos: Nanos, resource: str = "memory") -> str:
    """The spelling with the smallest whole number before its suffix. Only bytes get `Ki` to `Ei`."""
    if not isinstance(nanos, int):
        if nanos.denominator != 1:
            return str(nanos / ONE)  # no quantity is this fine, and rounding would lose something
        nanos = nanos.numerator
    if not nanos:
        return "0"
    digits = str(nanos)
    thousands = (len(digits) - len(digits.rstrip("0"))) // 3
    if thousands > 9:
        thousands = 9
    if thousands >= 3 and resource.startswith(_BYTES) and "/" not in resource:
        count = nanos // ONE
        kibis = min(((count & -count).bit_length() - 1) // 10, 6)
        if kibis >= thousands - 3 and abs(nanos) <= LARGEST:
            return f"{count >> 10 * kibis}{_BINARY_SUFFIXES[kibis]}"
    return digits[: -3 * thousands or None] + _DECIMAL_SUFFIXES[thousands]


def format_fraction(nanos: Nanos) -> str:
    """`0.05`, or `1/3` where nine decimals are not enough."""
    if nanos.denominator != 1:
        return str(Fraction(nanos, ONE))
    whole, decimals = divmod(abs(nanos.numerator), ONE)
    return f"{'-' if nanos < 0 else ''}{whole}.{decimals:09}".rstrip("0").rstrip(".")
