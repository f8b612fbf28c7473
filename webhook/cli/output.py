"""Data to stdout, messages and progress to stderr."""

import logging
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from itertools import islice

_CLEAR_LINE = "\r\x1b[K"
_BATCH = 10_000
_FORMULA = re.compile(r"[=+@]|-(?![0-9.]+$)")


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"


class FormatOrCsv(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"
    CSV = "csv"


def plain(text: str) -> str:
    """Someone else's text, with whatever could steer a terminal spelled out as an escape."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def warn(message: str) -> None:
    """One line on stderr."""
    print(_CLEAR_LINE * _redraws() + plain(message), file=sys.stderr)


def emit(data: object, output: Format, table: Callable[[], Iterable[str]]) -> None:
    """Print a report: its structs as JSON or YAML, or else the lines of `table()`."""
    if output is Format.TABLE:
        write("".join(line + "\n" for line in table()))
        return
    from webhook.cli.output_data import json_pieces, yaml_pieces

    for piece in json_pieces(data) if output is Format.JSON else yaml_pieces(data):
        write(piece)


def emit_csv(records: Iterable[Iterable[str]]) -> None:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    import csv
    import io

    cells = (["'" * bool(_FORMULA.match(cell)) + plain(cell) for cell in record] for record in records)
    while batch := list(islice(cells, _BATCH)):
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(batch)
        write(text.getvalue())


def write(text: str) -> None:
    """A reader that has gone, like `head`, is no error."""
    encoding = sys.stdout.encoding
    try:
        sys.stdout.write(text.encode(encoding, "replace").decode(encoding))
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        if not isinstance(error, BrokenPipeError):
            warn(f"error: cannot write the output: {error.strerror}")
            sys.exit(2)


@contextmanager
def progress() -> Iterator[Callable[[str, int], None]]:
    """A function that shows, on a terminal, how much of a long list has been read."""

    def show(plural: str, count: int) -> None:
        if _redraws():
            print(f"{_CLEAR_LINE}reading {plural}: {count:,}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        print(_CLEAR_LINE * _redraws(), end="", file=sys.stderr, flush=True)


@contextmanager
def warnings_on_stderr() -> Iterator[None]:
    """The library logs what a report had to do without."""
    logger, handler = logging.getLogger("webhook"), _Warnings()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(f"warning: {record.getMessage()}")


def _redraws() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
