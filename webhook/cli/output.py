"""Data to stdout, messages and progress to stderr."""

import logging
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum

_CLEAR_LINE = "\r\x1b[K"
_CHUNK = 1 << 20
_FORMULA = re.compile(r"[=+@]|-(?![0-9.]+$)")


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"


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
    import json

    import msgspec

    if output is Format.JSON:
        # With escapes, so that neither a terminal nor a code page can change anything.
        text = re.sub(
            rb"[^\0-~]+",
            lambda match: json.dumps(match[0].decode())[1:-1].encode(),
            msgspec.json.format(msgspec.json.encode(data), indent=2),
        )
        for start in range(0, len(text), _CHUNK):  # a plan for thousands of nodes is too long to copy whole
            write(text[start : start + _CHUNK].decode())
        write("\n")
    else:
        from webhook.cli.output_yaml import to_yaml

        write(to_yaml(msgspec.to_builtins(data)))


def emit_csv(records: Iterable[Iterable[str]]) -> None:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    import csv
    import io

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        ["'" * bool(_FORMULA.match(cell)) + plain(cell) for cell in record] for record in records
    )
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
