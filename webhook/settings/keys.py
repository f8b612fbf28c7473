"""The names of settings."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from webhook.model.names import HUGE_PAGES, OVERCOMMITTED
from webhook.resources import LIMITS, REQUESTS, Property

MAX_KEY_LENGTH = 320  # an annotation's key is a prefix of 253, a slash and a name of 63


class SettingError(ValueError):
    """The message names the cause and, where there is one, the likely fix."""


class Verb(StrEnum):
    SIZE = "size"
    MINIMUM = "minimum"
    MAXIMUM = "maximum"
    STEP = "step"
    EXCLUDE = "exclude-containers"
    BASIS = "basis"
    FIT = "fit"
    RESIZE = "resize"
    RESIZE_PAUSE = "resize-pause"


class Slot(NamedTuple):
    """What a key sets. Of two layers that fill one slot, the upper wins."""

    container: str
    verb: Verb
    side: Property | None
    resource: str


class SettingKey(NamedTuple):
    slot: Slot
    is_fraction: bool


_SIDES = {"request": REQUESTS, "limit": LIMITS}

FORMS: dict[str, tuple[Verb, Property | None]] = {
    **{f"{word}-R-fraction": (Verb.SIZE, side) for word, side in _SIDES.items()},
    **{f"{word}-R": (Verb.SIZE, side) for word, side in _SIDES.items()},
    **{
        f"{verb}-{word}-R": (verb, side)
        for verb in (Verb.MINIMUM, Verb.MAXIMUM)
        for word, side in _SIDES.items()
    },
    **{f"{verb}-R": (verb, None) for verb in (Verb.MINIMUM, Verb.MAXIMUM, Verb.STEP)},
    **{
        str(verb): (verb, None)
        for verb in (Verb.EXCLUDE, Verb.BASIS, Verb.FIT, Verb.RESIZE, Verb.RESIZE_PAUSE)
    },
}
"""Every key, with R for a resource; the longer forms come first."""

_PATTERNS = {form: re.compile(form.replace("R", "(.+)"), re.IGNORECASE | re.ASCII) for form in FORMS}
_PAGES = re.compile(r"hugepages-([1-9][0-9]{0,5})([kmg])i", re.IGNORECASE | re.ASCII)
_EXTENDED = re.compile(
    r"((?:[a-z0-9]+(?:-+[a-z0-9]+)*\.)*[a-z0-9]+(?:-+[a-z0-9]+)*)[_/]([a-z0-9](?:[\w.-]{0,61}[a-z0-9])?)",
    re.IGNORECASE | re.ASCII,
)
_SYNONYMS = {
    "max": "maximum",
    "min": "minimum",
    "mem": "memory",
    "ram": "memory",
    "requests": "request",
    "limits": "limit",
    "cpus": "cpu",
    "percent": "fraction",
    "share": "fraction",
}


def container_resource(text: str) -> str | None:
    """The resource that a container can ask for by this name, with `_` or `/` after a vendor's domain."""
    if text.lower() in OVERCOMMITTED:
        return text.lower()
    if match := _PAGES.fullmatch(text):
        return f"{HUGE_PAGES}{match[1]}{match[2].upper()}i"
    match = _EXTENDED.fullmatch(text)
    # `request-cpu_fraction` is a slip, not the resource `cpu/fraction`.
    if match and match[2].lower() != "fraction" and match[1].lower() != "ephemeral":
        return f"{match[1].lower()}/{match[2]}"
    return None


@lru_cache(maxsize=1024)
def parse_key(container: str, text: str) -> SettingKey:
    if len(container) + len(text) > MAX_KEY_LENGTH:
        raise SettingError(f"a key has at most {MAX_KEY_LENGTH} characters")
    for form, (verb, side) in FORMS.items():
        match = _PATTERNS[form].fullmatch(text.strip())
        resource = match and (container_resource(match[1]) if match.groups() else "")
        if resource is None:
            continue
        if container and not resource:
            raise SettingError(f"{verb} is for the whole pod; drop the container's name")
        return SettingKey(Slot(container, verb, side, resource), form.endswith("-fraction"))
    raise SettingError("unknown key" + _suggestion(text))


def _suggestion(text: str) -> str:
    if text.lower() == "enabled":
        return "; it is a label, not an annotation"
    if "pods" in text.lower().split("-"):
        return "; a container cannot ask for pods"
    words = [_SYNONYMS.get(word, word) for word in re.split(r"[-_.]", text.lower())]
    known = {" ".join(sorted(key.lower().split("-"))): key for key in _common_keys()}
    close = get_close_matches(" ".join(sorted(words)), known, n=1, cutoff=0.7)
    if "gpu" in words and "com" not in words:
        return "; an extended resource is written like nvidia.com_gpu"
    verb, _, rest = text.partition("-")
    if "." in rest and container_resource(rest) and verb.lower() in _SYNONYMS:
        return f"; did you mean {_SYNONYMS[verb.lower()]}-{rest}?"
    return f"; did you mean {known[close[0]]}?" if close else ""


def _common_keys() -> Iterator[str]:
    for form in FORMS:
        for resource in (*OVERCOMMITTED, f"{HUGE_PAGES}2Mi", f"{HUGE_PAGES}1Gi"):
            yield form.replace("R", resource)
