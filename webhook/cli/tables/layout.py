"""Lays out tables and sentences. All text passes through `plain` here, and nothing is ever cut off.

Columns are aligned as kubectl aligns them. rich's own tables cut long names off, and are slow at this length.
"""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from webhook.cli.output import plain

_GAP = "  "
_MIN_WRAPPED = 24


class Styled(NamedTuple):
    text: str
    style: str
    """As rich spells it: `bold red`."""


Cell = str | Styled
Row = Sequence[Cell] | Styled
"""Cells, or one sentence across all columns."""


def table(header: Sequence[str], rows: Iterable[Row], indent: str = "") -> Iterator[str]:
    """A heading that starts with `>` aligns its column right.

    Where the screen is too narrow, the last column wraps, and then long first cells get a line of their own.
    In a pipe a row is one line, unless `COLUMNS` is set.
    """
    right = [heading.startswith(">") for heading in header]
    headings = [Styled(heading.removeprefix(">"), "bold") for heading in header]
    body = [headings, *(row if isinstance(row, Styled) else list(map(_safe, row)) for row in rows)]
    cells = [row for row in body if not isinstance(row, Styled)]
    widths = [max(len(cell.text) for cell in column) for column in zip(*cells, strict=True)]
    if sys.stdout.isatty() or "COLUMNS" in os.environ:
        _narrow(widths, cells, screen_width() - len(indent) - len(_GAP) * (len(widths) - 1))
    blank = Styled("", "")

    def line(row: Sequence[Styled]) -> str:
        padded = (
            " " * (width - len(cell.text)) + _painted(cell)
            if flush_right
            else _painted(cell) + " " * (width - len(cell.text))
            for cell, width, flush_right in zip(row, widths, right, strict=True)
        )
        return (indent + _GAP.join(padded)).rstrip()

    for row in body:
        if isinstance(row, Styled):
            text = row.text.lstrip(" ")
            yield from sentence(text, row.style, indent + row.text.removesuffix(text))
            continue
        first, *middle, last = row
        if len(first.text) > widths[0]:
            yield indent + _painted(first)
            first = blank
        parts = [last.text] if len(last.text) <= widths[-1] else _wrapped(last.text, widths[-1])
        yield line([first, *middle, Styled(parts[0], last.style)])
        for part in parts[1:]:
            yield line([blank] * (len(widths) - 1) + [Styled(part, last.style)])


def sentence(text: str, style: str = "", indent: str = "") -> Iterator[str]:
    """Text wrapped to the screen, with a hanging indent."""
    for line in _wrapped(plain(text), screen_width() - len(indent), "  "):
        yield indent + _painted(Styled(line, style))


def paragraphs(*blocks: Iterable[str]) -> Iterator[str]:
    """The blocks that have any lines, with an empty line between them."""
    for number, lines in enumerate(filter(None, map(list, blocks))):
        yield from [""] * bool(number) + lines


def screen_width() -> int:
    return max(shutil.get_terminal_size().columns, 40)


def _narrow(widths: list[int], cells: list[list[Styled]], room: int) -> None:
    word = max((len(word) for row in cells for word in row[-1].text.split()), default=0)
    room -= sum(widths[1:-1])
    room_for_first = room - min(widths[-1], max(word, _MIN_WRAPPED))
    firsts = [len(row[0].text) for row in cells]
    widths[0] = max(width for width in firsts if width <= max(room_for_first, firsts[0]))
    widths[-1] = min(widths[-1], max(room - widths[0], word))


def _wrapped(text: str, width: int, hanging: str = "") -> list[str]:
    lines = textwrap.wrap(
        text, width, subsequent_indent=hanging, break_long_words=False, break_on_hyphens=False
    )
    return lines or [""]


def _safe(cell: Cell) -> Styled:
    return Styled(plain(cell), "") if isinstance(cell, str) else Styled(plain(cell.text), cell.style)


def _painted(cell: Styled) -> str:
    if not cell.style or not cell.text or not _colourful():
        return cell.text
    from rich.style import Style

    return Style.parse(cell.style).render(cell.text)


@cache
def _colourful() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
