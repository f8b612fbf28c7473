"""Shares and quantities in settings, and the likely fix for one that is mistyped."""

import re
from typing import Final

from webhook.model.names import CPU, is_bytes
from webhook.resources import (
    ONE,
    Nanos,
    QuantityError,
    format_fraction,
    parse_fraction,
    parse_quantity,
)
from webhook.settings.keys import SettingError

_NUMBER_AND_UNIT: Final = re.compile(r"([0-9]*\.?[0-9]+)\s*([kmgtp])(i?)b?", re.IGNORECASE | re.ASCII)
_FEW_BYTES: Final = 65536 * ONE  # no container lives on so little


def parse_share(text: str) -> Nanos:
    try:
        share = parse_fraction(text)
    except QuantityError as error:
        raise SettingError(f"{error}{comma_fix(text) or '; write 0.05, 5% or 1/20'}") from None
    if not 0 < share <= ONE:
        percentage = ONE < share <= 100 * ONE and not {"%", "/"} & set(text)
        raise SettingError(
            "a share is above 0 and up to 1" + (f"; did you mean {text}%?" if percentage else "")
        )
    return share


def parse_amount(text: str, resource: str) -> int:
    try:
        nanos = parse_quantity(text)
    except QuantityError as error:
        raise SettingError(f"{error}{comma_fix(text) or spelling_fix(text, resource)}") from None
    if nanos < 0:
        raise SettingError(f"{text} is negative")
    if resource == CPU and text[-1] in "MGTPEi":
        raise SettingError(f"{text} is a unit of memory; did you mean {text.rstrip('KMGTPEi')}m?")
    if is_bytes(resource) and text[-1] == "m":
        size = "half a byte" if 2 * nanos == ONE else f"{format_fraction(nanos)} bytes"
        raise SettingError(f"{text} is {size}; did you mean {text[:-1]}Mi?")
    if is_bytes(resource) and 0 < nanos < ONE:
        raise SettingError(
            f"{text} is less than a byte; did you mean {format_fraction(nanos * 100)}%, or a unit?"
        )
    return nanos


def parse_size(text: str, resource: str, *, is_cap: bool) -> int:
    """An amount that stands alone. `is_cap` is for a limit or a maximum."""
    nanos = parse_amount(text, resource)
    cores = nanos // ONE
    # People count millicores in fifties, and cores in powers of two. A cap of 100 or 1000 stands for none.
    if resource == CPU and cores >= 100 and not cores % 50 and not (is_cap and cores in (100, 1000)):
        require_unit(text, resource)
    if is_bytes(resource) and 0 < nanos <= _FEW_BYTES:
        require_unit(text, resource)
    return nanos


def require_unit(text: str, resource: str) -> None:
    """For an amount that is hardly meant if it is a bare number."""
    if resource == CPU and text.isdecimal():
        raise SettingError(f"that is {text} cores; did you mean {text}m? For cores, write {text}.0")
    if is_bytes(resource) and text.replace(".", "").isdecimal():
        raise SettingError(f"that is {text} bytes; did you mean {text}{'Gi' if '.' in text else 'Mi'}?")


def comma_fix(text: str) -> str:
    if not re.fullmatch(r"[0-9]+,[0-9]+[A-Za-z0-9 %/]{0,12}", text):
        return ""
    thousands = re.match(r"[1-9][0-9]*,[0-9]{3}(?![0-9])", text)
    return f"; did you mean {text.replace(',', '' if thousands else '.')}?"


def spelling_fix(text: str, resource: str) -> str:
    if re.fullmatch(r"[0-9]+/[0-9]+", text):
        return "; a ratio belongs in a key that ends in -fraction"
    match = _NUMBER_AND_UNIT.fullmatch(text)
    if not match:
        return ""
    number, letter, binary = match[1], match[2].upper(), match[3]
    if resource == CPU:
        return f"; did you mean {number}m?" if letter == "M" else ""
    decimal = "" if binary else f"{number}{letter.replace('K', 'k')} or "
    return f"; did you mean {decimal}{number}{letter}i?"
