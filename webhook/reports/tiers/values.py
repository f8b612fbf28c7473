"""The values of a node label that a tier takes.

A range is written as `In` all its numbers, and the original DaemonSet gets `NotIn` all of them. `Gt` and `Lt`
match no value that is not a number, and no selector matches exactly those, so such a node would have no pod.
"""

import re
from collections.abc import Collection, Iterable, Sequence

MAX_RANGE = 1024
"""The end of the longest range. It holds any count of cores or cards, and no amount of memory."""

_NUMBER = re.compile(r"0|[1-9][0-9]*")


def are_numbers(values: Iterable[str]) -> bool:
    return all(map(_NUMBER.fullmatch, values))


def in_order(values: Collection[str]) -> list[str]:
    return sorted(values, key=int) if are_numbers(values) else sorted(values)


def selected(groups: Sequence[Collection[str]]) -> list[list[str]]:
    """For the known values of each tier, all that it takes. Tiers of numbers come in rising order."""
    known = [value for group in groups for value in group]
    if not are_numbers(known) or max(map(int, known)) > MAX_RANGE:
        return list(map(in_order, groups))
    ends = [max(map(int, group)) + 1 for group in groups]
    return [list(map(str, range(start, end))) for start, end in zip([0, *ends], ends, strict=False)]


def described(values: Sequence[str]) -> list[str]:
    """The values, or a range as one."""
    is_range = len(values) > 2 and are_numbers(values) and int(values[-1]) - int(values[0]) == len(values) - 1
    return [f"{values[0]} to {values[-1]}"] if is_range else list(values)
