"""Quantities and shares, short enough for a table."""

from collections.abc import Callable, Iterable

_BYTE_UNITS = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_EXACT_WIDTH = 6


def short(quantity: str, resource: str) -> str:
    """The quantity itself where that reads well, else to one decimal. `-o json` has the exact ones."""
    from webhook.model.names import HUGE_PAGES, MEMORY, STORAGE
    from webhook.resources import ONE, parse_quantity

    amount = parse_quantity(quantity) / ONE
    if resource not in (MEMORY, STORAGE) and not resource.startswith(HUGE_PAGES):
        if not quantity.endswith(("n", "u", "m")):
            return f"{amount:.0f}"
        if abs(amount) >= 100:
            return f"{amount:.1f}"
        return f"{amount * 1000:.0f}m"
    if quantity.endswith(("Mi", "Gi", "Ti")) and len(quantity) <= _EXACT_WIDTH:
        return quantity
    power = min(max(int(abs(amount)).bit_length() - 1, 0) // 10, len(_BYTE_UNITS) - 1)
    return f"{amount / 1024**power:.{1 if power > 2 else 0}f}{_BYTE_UNITS[power]}"


def percent(fraction: float) -> str:
    """Rounded down, as kubectl does, so that 100% means full."""
    return f"{int(round(fraction * 100, 9))}%"


def span(quantities: Iterable[str | None], spell: Callable[[str], str] = str) -> str:
    """The smallest and the largest, or the one value. None stands for no value."""
    from webhook.resources import parse_quantity

    values = sorted(set(quantities), key=lambda each: -1 if each is None else parse_quantity(each))
    return "-".join(
        dict.fromkeys("none" if each is None else spell(each) for each in values[:1] + values[-1:])
    )


def plain_number(quantity: str | None) -> str:
    """In cores, bytes or pieces, which a spreadsheet can add up."""
    from webhook.resources import format_fraction, parse_quantity

    return "" if quantity is None else format_fraction(parse_quantity(quantity))
