"""Where settings come from: a pod's annotations under each prefix, a policy, an override."""

import zlib
from collections.abc import Mapping
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from webhook.model.names import ORIGINAL_PREFIX, PREFIX
from webhook.model.objects import Override, PolicySpec
from webhook.resources import quoted
from webhook.settings.keys import SettingError, SettingKey, Slot, parse_key

if TYPE_CHECKING:
    from webhook.settings.parse import Settings

MAX_KEYS = 256
MAX_PROBLEMS = 5
_MAX_MERGED = 4
_OUTPUTS = {prefix + name for prefix in (PREFIX, ORIGINAL_PREFIX) for name in ("status", "declared")}
_MAX_REMEMBERED = 2048  # characters of settings; longer ones would make the cache large


class Setting(NamedTuple):
    key: SettingKey
    spelling: str
    """The key as its author wrote it."""
    value: str

    def __str__(self) -> str:
        return _setting(self.spelling, self.value)


class Layer(msgspec.Struct, gc=False):
    entries: dict[Slot, Setting] = {}
    problems: list[str] = []
    parsed: "Settings | None" = None
    """Kept by `parse_settings`. Pods of one workload or one policy share their layer."""
    _merged: dict[int, tuple["Layer", "Layer"]] = {}
    """Results of `over`, each with its lower layer, which keeps that `id` in use."""

    def __bool__(self) -> bool:
        return bool(self.entries or self.problems)

    def add(self, container: str, name: str, spelling: str, value: str) -> None:
        if len(self.entries) >= MAX_KEYS:
            self.problems[:] = [f"more than {MAX_KEYS} settings"]
            return
        if len(self.problems) >= MAX_PROBLEMS:  # a suggestion is slow to find
            return
        try:
            entry = Setting(parse_key(container, name), spelling, value)
        except SettingError as error:
            self.problems.append(f"{_setting(spelling, value)}: {error}")
            return
        if (other := self.entries.setdefault(entry.key.slot, entry)) is not entry:
            self.problems.append(f"{other} and {entry} set the same thing; keep one")

    def digest(self) -> str:
        """Stored in the record. Changing how it is made costs each pod its tolerance of wobble once."""
        settings = sorted([msgspec.json.encode((entry.key, entry.value)) for entry in self.entries.values()])
        return f"{zlib.crc32(b''.join(settings)):08x}"

    def over(self, lower: "Layer") -> "Layer":
        """A shared bound in this layer also hides the one-sided bounds below it."""
        if not self:
            return lower
        if id(lower) not in self._merged:
            if len(self._merged) >= _MAX_MERGED:
                self._merged.clear()
            shown = {
                slot: each
                for slot, each in lower.entries.items()
                if slot._replace(side=None) not in self.entries
            }
            self._merged[id(lower)] = (lower, Layer(shown | self.entries, lower.problems + self.problems))
        return self._merged[id(lower)][1]


def split_annotation(annotation: str) -> tuple[str, str, str] | None:
    """The container (empty for the pod), the prefix and the key of a setting; else None."""
    for prefix in (PREFIX, ORIGINAL_PREFIX):
        if prefix in annotation:
            container, _, name = annotation.partition(prefix)
            if container.endswith(".") if container else annotation not in _OUTPUTS:
                return container[:-1], prefix, name
    return None


def annotation_layer(annotations: Mapping[str, str]) -> Layer:
    items = [item for item in annotations.items() if PREFIX in item[0] or ORIGINAL_PREFIX in item[0]]
    if not _OUTPUTS.isdisjoint(annotations):
        items = [item for item in items if item[0] not in _OUTPUTS]
    is_short = sum(map(len, chain.from_iterable(items))) <= _MAX_REMEMBERED
    return (_layer_of if is_short else _layer_of.__wrapped__)(tuple(items))


@lru_cache(maxsize=128)
def _layer_of(annotations: tuple[tuple[str, str], ...]) -> Layer:
    ours, original = Layer(), Layer()
    for annotation, value in annotations:
        if setting := split_annotation(annotation):
            container, prefix, name = setting
            (ours if prefix is PREFIX else original).add(container, name, annotation, value)
    return ours.over(original) if original else ours


def policy_layer(part: PolicySpec | Override, path: str) -> Layer:
    """`path` leads to `part`, and names its keys in messages."""
    layer = Layer()
    sections = [("", f"{path}settings.", part.settings)]
    sections += [(name, f"{path}containers.{name}.", keys) for name, keys in part.containers.items()]
    for container, section, settings in sections:
        for name, value in settings.items():
            text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
            layer.add(container, name, section + name, text)
    return layer


def _setting(spelling: str, value: str) -> str:
    return f"{quoted(spelling, 120)[1:-1]}={quoted(value)}"
