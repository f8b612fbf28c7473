"""Quantities, shares and lists, short enough for a table."""

from collections.abc import Sequence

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


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str], most: int) -> str:
    rest = len(names) - most
    return ", ".join(names) if rest <= 0 else f"{', '.join(names[:most])} and {rest:,} more"
