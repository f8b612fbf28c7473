"""The objects in one file, and messages that say where in it something is wrong."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from webhook.cluster.errors import ClusterError
from webhook.cluster.files.yaml_to_json import PathPart, YamlError, line_of, to_json
from webhook.model.objects import Fields
from webhook.resources import QuantityError, parse_quantity, quoted

T = TypeVar("T")

MAX_BYTES = 1 << 30
STDIN = Path("-")

_JSON_START = re.compile(r"\s*[{\[]")
_MISMATCH = re.compile(r"Expected `(.+?)`, got `(\w+)` - at `\$(.*)`")
_STEP = re.compile(r"\.(\w+)|\[([0-9]+)\]|\[\.\.\.\]")
_TYPES = {"bool": bool, "int": int, "float": float, "str": str, "array": list, "object": dict}
_TYPE_WORDS = {
    "bool": "true or false",
    "int": "a number",
    "float": "a number",
    "str": "text",
    "array": "a list",
    "object": "a mapping",
    "null": "nothing",
}


class FileError(ClusterError):
    """A file cannot be read, or is not what it should be."""


class _Name(Fields):
    name: str = ""
    namespace: str = ""


class Header(Fields):
    api_version: str = ""
    kind: str = ""
    metadata: _Name | None = None
    items: list[msgspec.Raw] | None = None


class Document(msgspec.Struct, gc=False):
    """One object, as JSON, and where it came from."""

    file: str
    text: str
    path: tuple[PathPart, ...]
    json: msgspec.Raw

    def decode(self, struct: type[T]) -> T:
        with suppress(msgspec.ValidationError):
            return msgspec.json.decode(self.json, type=struct)
        fields = self.fields()
        try:
            return msgspec.json.decode(msgspec.json.encode(fields), type=struct)
        except msgspec.ValidationError as error:
            raise self.error(*_mismatch(str(error), fields)) from error

    def fields(self) -> Any:
        """As plain dicts and lists."""
        try:
            return without_nulls(msgspec.json.decode(self.json))
        except msgspec.ValidationError as error:  # a number out of range
            raise self.error(str(error)) from error
        except RecursionError:
            raise FileError(f"{self.file}: it is nested too deeply") from None

    def error(self, problem: str, path: tuple[PathPart, ...] = ()) -> FileError:
        return FileError(f"{self.file}:{line_of(self.text, self.path + path)}: {problem}")

    def quantity_error(self, error: QuantityError) -> FileError:
        """The error, at the first value that gives it."""
        for path, value in _scalars(msgspec.json.decode(self.json), ()):
            try:
                parse_quantity(value)
            except QuantityError as other:
                if other.args == error.args and "metadata" not in path[-3:]:
                    return self.error(f"{dotted(path[-2:])}: {error}", path)
        return self.error(str(error))


def objects_in(name: str, text: str) -> Iterator[tuple[Header, Document]]:
    """Each object in a file's text that has a kind. A List comes before its items."""
    try:
        for number, raw in enumerate(json_documents(text)):
            yield from _objects(Document(name, text, (number,), raw), Header())
    except YamlError as error:
        raise FileError(f"{name}:{error.line}: {error}") from error
    except RecursionError:
        raise FileError(f"{name}: it is nested too deeply") from None


def read_text(path: Path, name: str) -> str:
    try:
        with nullcontext(sys.stdin.buffer) if path == STDIN else path.open("rb") as file:
            too_large = path != STDIN and path.stat().st_size > MAX_BYTES
            data = b"" if too_large else file.read(MAX_BYTES + 1)
        if too_large or len(data) > MAX_BYTES:
            raise FileError(f"{name}: it is larger than {MAX_BYTES >> 30} GiB: split it")
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise FileError(f"{name}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise FileError(f"{name}:{line}: it is not UTF-8 or UTF-16 text") from error


def json_documents(text: str) -> Iterator[msgspec.Raw]:
    if _JSON_START.match(text):
        with suppress(msgspec.DecodeError):  # YAML in flow style, or else the YAML parser names the line
            return iter(msgspec.json.Decoder(msgspec.Raw).decode_lines(text))
    return map(msgspec.Raw, to_json(text))


def _objects(document: Document, parent: Header) -> Iterator[tuple[Header, Document]]:
    start = bytes(memoryview(document.json)[:1])
    if start == b"[":  # as `jq .items` gives it
        yield from _items(document, (), document.decode(list[msgspec.Raw]), parent)
    elif start == b"{":
        try:
            header = document.decode(Header)
        except FileError:
            if "apiVersion" in document.decode(dict[str, msgspec.Raw]):
                raise
            return  # some other YAML, such as a chart's values
        # The API server's own lists name their items' kind only once.
        header.kind = header.kind or parent.kind.removesuffix("List")
        header.api_version = header.api_version or (parent.api_version if parent.kind != "List" else "")
        items, header.items = header.items, None
        if header.kind:
            yield header, document
        elif header.api_version and header.metadata:
            raise document.error("this object has no kind")
        elif header.api_version and items:
            raise document.error("these items are in no List: has the file been cut off?")
        yield from _items(document, ("items",), items or [], header)


def _items(
    outer: Document, steps: tuple[PathPart, ...], items: list[msgspec.Raw], parent: Header
) -> Iterator[tuple[Header, Document]]:
    for index, item in enumerate(items):
        yield from _objects(Document(outer.file, outer.text, (*outer.path, *steps, index), item), parent)


def without_nulls(value: Any) -> Any:
    """To `kubectl apply`, a key with nothing after it is no key."""
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return [without_nulls(each) for each in value] if isinstance(value, list) else value


def _mismatch(message: str, value: Any) -> tuple[str, tuple[PathPart, ...]]:
    """msgspec's message in a manifest's terms, and the path of the value."""
    match = _MISMATCH.fullmatch(message)
    if not match:
        return message, ()
    expected, found, where = match[1].split(" | "), match[2], match[3]
    path: list[PathPart] = []
    for field, index in _STEP.findall(where):
        # msgspec does not name a map's key.
        wrong = (key for key in value if type(value[key]) is _TYPES.get(found))
        step = field or (int(index) if index else next(wrong, None))
        if step is None:
            return message, tuple(path)
        path.append(step)
        value = value[step]
    problem = f"{dotted(path[-2:])} is {_TYPE_WORDS[found]}"
    if expected == ["str"] and found in ("bool", "int", "float"):
        spelled = json.dumps(value)
        problem = f"{dotted(path[-2:])} is unquoted and reads as {spelled}"
        return f"{problem}, which the API server would refuse: put the value in quotes", tuple(path)
    wanted = dict.fromkeys(_TYPE_WORDS.get(name, name) for name in expected if name != "null")
    shown = f" ({quoted(value)})" if found == "str" else ""
    return f"{problem}{shown}, but should be {' or '.join(wanted)}", tuple(path)


def _scalars(value: Any, path: tuple[PathPart, ...]) -> Iterator[tuple[tuple[PathPart, ...], Any]]:
    if isinstance(value, dict | list):
        for step, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _scalars(each, (*path, step))
    else:
        yield path, value


def dotted(path: tuple[PathPart, ...] | list[PathPart]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step[:320]}" for step in path).lstrip(".")
