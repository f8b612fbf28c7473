"""Where settings come from: a pod's annotations under each prefix, a policy, an override."""

import zlib
from collections.abc import Iterable, Mapping
from typing import Final, NamedTuple

import msgspec
from cachetools import LRUCache, cached

from webhook.model.names import ORIGINAL_PREFIX, PREFIX
from webhook.model.objects import Override, PolicySpec
from webhook.resources import Frozen, quoted
from webhook.settings.keys import SettingError, SettingKey, Slot, parse_key

MAX_KEYS: Final = 256
MAX_PROBLEMS: Final = 5
CACHE_BYTES: Final = 2**20
_BYTES_PER_SETTING: Final = 1024  # beside its text, once parsed
_OUTPUTS: Final = {prefix + name for prefix in (PREFIX, ORIGINAL_PREFIX) for name in ("status", "declared")}


class Setting(NamedTuple):
    key: SettingKey
    spelling: str
    """The key as its author wrote it."""
    value: str


class Layer(Frozen):
    settings: tuple[Setting, ...] = ()
    problems: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.settings or self.problems)

    def digest(self) -> str:
        """Stored in the record and in halts, so equal settings must keep their digest in every release."""
        settings = sorted([msgspec.json.encode((each.key, each.value)) for each in self.settings])
        return f"{zlib.crc32(b''.join(settings)):08x}"

    def over(self, lower: "Layer") -> "Layer":
        """A shared bound in this layer also hides the bounds for requests or limits alone below it."""
        if not (self and lower):
            return self or lower
        slots = {each.key.slot for each in self.settings}
        shown = [
            each
            for each in lower.settings
            if slots.isdisjoint((each.key.slot, each.key.slot._replace(side=None)))
        ]
        return Layer((*shown, *self.settings), lower.problems + self.problems)

    def weight(self) -> int:
        """About the bytes that it keeps alive in a cache."""
        texts = sum([len(each.spelling) + len(each.value) for each in self.settings])
        return texts + _BYTES_PER_SETTING * (len(self.settings) + len(self.problems) + 1)


def spelled(spelling: str, value: str) -> str:
    """A setting, for a message."""
    return f"{quoted(spelling, 120)[1:-1]}={quoted(value)}"


def split_annotation(annotation: str) -> tuple[str, str, str] | None:
    """The container (empty for the pod), the prefix and the key of a setting; else None."""
    for prefix in (PREFIX, ORIGINAL_PREFIX):
        if prefix in annotation:
            container, _, name = annotation.partition(prefix)
            if container.endswith(".") if container else annotation not in _OUTPUTS:
                return container[:-1], prefix, name
    return None


def annotation_layer(annotations: Mapping[str, str]) -> Layer:
    ours = [
        (key, value)
        for key, value in annotations.items()
        if (PREFIX in key or ORIGINAL_PREFIX in key) and key not in _OUTPUTS
    ]
    return _annotation_layer(tuple(ours))[0]


@cached(LRUCache(CACHE_BYTES, getsizeof=lambda entry: entry[1]))
def _annotation_layer(annotations: tuple[tuple[str, str], ...]) -> tuple[Layer, int]:
    """With its weight in the cache, which counts the annotations too: the key keeps the bad ones alive."""
    given: dict[str, list[tuple[str, str, str, str]]] = {PREFIX: [], ORIGINAL_PREFIX: []}
    for annotation, value in annotations:
        if parts := split_annotation(annotation):
            container, prefix, name = parts
            given[prefix].append((container, name, annotation, value))
    layer = _layer_of(given[PREFIX]).over(_layer_of(given[ORIGINAL_PREFIX]))
    return layer, layer.weight() + sum([len(key) + len(value) for key, value in annotations])


def policy_layer(part: PolicySpec | Override, path: str) -> Layer:
    """`path` leads to `part`, and names its keys in messages."""
    sections = [("", f"{path}settings.", part.settings)]
    sections += [(name, f"{path}containers.{name}.", keys) for name, keys in part.containers.items()]
    return _layer_of(
        (
            container,
            name,
            section + name,
            value if isinstance(value, str) else msgspec.json.encode(value).decode(),
        )
        for container, section, settings in sections
        for name, value in settings.items()
    )


def _layer_of(given: Iterable[tuple[str, str, str, str]]) -> Layer:
    """From the container, the key, the key as it was spelled, and the value of each setting."""
    settings: dict[Slot, Setting] = {}
    problems: list[str] = []
    for container, name, spelling, value in given:
        if len(settings) >= MAX_KEYS:
            return Layer(problems=(f"more than {MAX_KEYS} settings",))
        if len(problems) >= MAX_PROBLEMS:  # a suggestion is slow to find
            break
        try:
            key = parse_key(container, name)
        except SettingError as error:
            problems.append(f"{spelled(spelling, value)}: {error}")
            continue
        if other := settings.get(key.slot):
            both = f"{spelled(other.spelling, other.value)} and {spelled(spelling, value)}"
            problems.append(f"{both} set the same thing; keep one")
        else:
            settings[key.slot] = Setting(key, spelling, value)
    return Layer(tuple(settings.values()), tuple(problems))
