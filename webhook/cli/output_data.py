"""Reports as JSON and YAML, one entry of a list at a time: a large plan is too long to hold as text."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import TypeGuard

import msgspec

from webhook.cli.output_yaml import to_yaml


def json_pieces(report: object) -> Iterator[str]:
    yield from _json(_fields(report), "\n")
    yield "\n"


def yaml_pieces(report: object) -> Iterator[str]:
    fields = _fields(report)
    if isinstance(fields, dict) and fields:
        for key, value in fields.items():
            if _has_entries(value):
                yield f"{key}:\n"
                yield from yaml_pieces(value)
            else:
                yield to_yaml(msgspec.to_builtins({key: value}))
    elif _has_entries(fields):
        yield from (to_yaml(msgspec.to_builtins([each])) for each in fields)
    else:
        yield to_yaml(msgspec.to_builtins(fields))


def _has_entries(value: object) -> TypeGuard[Sequence[object]]:
    return isinstance(value, Sequence) and not isinstance(value, str) and bool(value)


def _fields(report: object) -> object:
    if not isinstance(report, msgspec.Struct):
        return report
    return {field.encode_name: getattr(report, field.name) for field in msgspec.structs.fields(report)}


def _json(value: object, newline: str) -> Iterator[str]:
    """`newline` ends a line, and indents the next."""
    if (isinstance(value, dict) and value) or _has_entries(value):
        is_map = isinstance(value, dict)
        start, end = "{}" if is_map else "[]"
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield f"{start}{newline}  " + (f"{json.dumps(key)}: " if is_map else "")
            yield from _json(each, newline + "  ")
            start = ","
        yield newline + end
    else:
        text = msgspec.json.format(msgspec.json.encode(value), indent=2).decode().replace("\n", newline)
        if not text.isascii() or "\x7f" in text:
            # With escapes, so that neither a terminal nor a code page can change anything.
            text = re.sub(r"[^\0-~]+", lambda match: json.dumps(match[0])[1:-1], text)
        yield text
