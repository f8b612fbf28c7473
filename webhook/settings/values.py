"""The values of settings: fractions, amounts, formulas and words."""

import re
from difflib import get_close_matches
from enum import StrEnum
from functools import lru_cache

import msgspec

from webhook.model.names import CPU, HUGE_PAGES, MEMORY, OVERCOMMITTED, STORAGE
from webhook.model.validation import grain
from webhook.resources import (
    LIMITS,
    ONE,
    Nanos,
    QuantityError,
    format_fraction,
    format_quantity,
    parse_fraction,
    parse_quantity,
    quoted,
)
from webhook.settings.keys import SettingError, SettingKey, Verb, container_resource

MAX_VALUE_LENGTH = 1024
MAX_PAUSE_SECONDS = 24 * 3600
_LARGEST_SLIP = 65536 * ONE  # a maximum of so few bytes has lost its unit, and would starve the container


class Formula(msgspec.Struct, frozen=True, gc=False):
    """A share of the basis, plus an amount, plus an amount per unit of some of the node's resources."""

    share: Nanos = 0
    amount: int = 0
    rates: tuple[tuple[str, int], ...] = ()

    @property
    def follows_node(self) -> bool:
        return bool(self.share or self.rates)


class Factor(msgspec.Struct, frozen=True, gc=False):
    """`2x request`."""

    nanos: Nanos


class Word(StrEnum):
    KEEP_RATIO = "keep-ratio"
    NONE = "none"


class Basis(StrEnum):
    ALLOCATABLE = "allocatable"
    CAPACITY = "capacity"
    NUMA_ZONE = "numa-zone"


class ShareOf(msgspec.Struct, frozen=True, gc=False):
    resource: str


Value = Formula | Factor | Word | Basis | ShareOf | frozenset[str] | bool | int

_FLAGS = re.IGNORECASE | re.ASCII
# A plus sign ends a term unless it belongs to an exponent, as in 1e+3.
_TERM = re.compile(
    r"\s*(?P<amount>\+?[^\s+%]*(?:(?<=[0-9.]e)\+[0-9]+)?)(?P<percent>\s*%)?(?:\s+per\s+(?P<per>[^\s+]+))?\s*",
    _FLAGS,
)
_FACTOR = re.compile(r"([0-9.,]+)\s*x\s*requests?", _FLAGS)
_SHARE_OF = re.compile(r"share\s+of\s+(\S+)", _FLAGS)
_NUMBER_AND_UNIT = re.compile(r"([0-9]*\.?[0-9]+)\s*([kmgtp])(i?)b?", _FLAGS)
_DURATION = re.compile(r"0|(?:([0-9]+)h)?(?:([0-9]+)m)?(?:([0-9]+)s)?", _FLAGS)
_CONTAINER_NAME = re.compile(r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?")


@lru_cache(maxsize=1024)
def parse_value(key: SettingKey, text: str) -> Value:
    if len(text) > MAX_VALUE_LENGTH:
        raise SettingError(f"a value has at most {MAX_VALUE_LENGTH} characters")
    text = text.strip()
    _, verb, side, resource = key.slot
    if key.is_fraction:
        return Formula(_share(text))
    match verb:
        case Verb.SIZE:
            return _relation(text, side is LIMITS) or parse_formula(text, resource)
        case Verb.MINIMUM:
            return _amount(text, resource)
        case Verb.MAXIMUM:
            return _maximum(text, resource)
        case Verb.STEP:
            return _step(text, resource)
        case Verb.EXCLUDE:
            return _names(text)
        case Verb.BASIS:
            return _basis(text)
        case Verb.FIT | Verb.RESIZE:
            return _choice(text, ("true", "false")) == "true"
        case Verb.RESIZE_PAUSE:
            return _seconds(text)


def parse_formula(text: str, resource: str) -> Formula:
    share: Nanos = 0
    amount, position = 0, 0
    rates: dict[str, int] = {}
    while term := _TERM.match(text, position):
        position = term.start("amount")
        try:
            if not term["amount"]:
                raise SettingError("expected a quantity or a percentage")
            if term["percent"]:
                share += _share(term["amount"] + "%")
                if term["per"]:
                    raise SettingError("a percentage cannot be per something; use a quantity")
            elif term["per"]:
                rate = _amount(term["amount"], resource)
                position = term.start("per")
                per = _node_resource(term["per"])
                rates[per] = rates.get(per, 0) + rate
            else:
                amount += _amount(term["amount"], resource)
            position = term.end()
            if position == len(text):
                break
            if text[position] != "+":
                fix = _spelling_fix(text[term.start("amount") :].partition("+")[0].strip(), resource)
                raise SettingError(
                    f"expected '+' or 'per RESOURCE' before {quoted(text[position:], 16)}{fix}"
                )
        except SettingError as error:
            raise SettingError(f"at character {position + 1}, {error}") from None
        position += 1
    return Formula(share, amount, tuple(rates.items()))


def _share(text: str) -> Nanos:
    try:
        share = parse_fraction(text)
    except QuantityError as error:
        raise SettingError(f"{error}{_comma_fix(text) or '; write 0.05, 5% or 1/20'}") from None
    if not 0 < share <= ONE:
        percentage = ONE < share <= 100 * ONE and not {"%", "/"} & set(text)
        raise SettingError(
            "a share is above 0 and up to 1" + (f"; did you mean {text}%?" if percentage else "")
        )
    return share


def _amount(text: str, resource: str) -> int:
    try:
        nanos = parse_quantity(text)
    except QuantityError as error:
        raise SettingError(f"{error}{_comma_fix(text) or _spelling_fix(text, resource)}") from None
    if nanos < 0:
        raise SettingError(f"{text} is negative")
    if resource == CPU:
        if text[-1] in "MGTPEi":
            raise SettingError(f"{text} is a unit of memory; did you mean {text.rstrip('KMGTPEi')}m?")
    elif resource in (MEMORY, STORAGE) or resource.startswith(HUGE_PAGES):
        if text[-1] == "m":
            size = "half a byte" if 2 * nanos == ONE else f"{format_fraction(nanos)} bytes"
            raise SettingError(f"{text} is {size}; did you mean {text[:-1]}Mi?")
        if 0 < nanos < ONE:
            raise SettingError(
                f"{text} is less than a byte; did you mean {format_fraction(nanos * 100)}%, or a unit?"
            )
    return nanos


def _maximum(text: str, resource: str) -> int:
    nanos = _amount(text, resource)
    if resource in (MEMORY, STORAGE) and text.isdecimal() and 0 < nanos <= _LARGEST_SLIP:
        raise SettingError(f"that is {text} bytes; did you mean {text}Mi?")
    return nanos


def _step(text: str, resource: str) -> int:
    step, finest = _amount(text, resource), grain(resource)
    if not step or step % finest:
        whole = "a byte" if resource in (MEMORY, STORAGE) else format_quantity(finest, resource)
        raise SettingError(f"a step is above 0 and a multiple of {whole}")
    return step


def _relation(text: str, is_limit: bool) -> Factor | Word | None:
    """A limit that follows from the request, or no limit."""
    relation: Factor | Word
    if text[:1].isalpha():
        if not is_limit and text.lower() not in tuple(Word):
            return None
        relation = Word(_choice(text, tuple(Word), ", '2x request' or a formula"))
    elif match := _FACTOR.fullmatch(text):
        try:
            relation = Factor(parse_fraction(match[1]))
        except QuantityError:
            raise SettingError(f"{quoted(match[1])} is not a number{_comma_fix(text)}") from None
        if relation.nanos < ONE:
            raise SettingError("a limit is at least 1x request")
    else:
        return None
    if not is_limit:
        raise SettingError("only a limit can be set so")
    return relation


def _basis(text: str) -> Basis | ShareOf:
    if match := _SHARE_OF.fullmatch(text):
        if resource := container_resource(match[1]):
            return ShareOf(resource)
        raise SettingError(
            f"{quoted(match[1])} is not a resource that a pod asks for, such as nvidia.com/gpu"
        )
    return Basis(_choice(text, tuple(Basis), " or 'share of RESOURCE'"))


def _node_resource(text: str) -> str:
    if text.lower() == "pods" or text.startswith("attachable-volumes-"):
        return text.lower()
    if resource := container_resource(text):
        return resource
    # It would count 0 on every node, and give a wrong size in silence.
    close = get_close_matches(text.lower(), ("pods", *OVERCOMMITTED), n=1, cutoff=0.7)
    fix = f"did you mean {close[0]}?" if close else "write cpu, pods or one like nvidia.com/gpu"
    raise SettingError(f"no node has a resource {quoted(text)}; {fix}")


def _seconds(text: str) -> int:
    match = _DURATION.fullmatch(text)
    if not (text and match):
        fix = f"did you mean {text}s or {text}m?" if text.isdecimal() else "write one like 30s, 2m or 1h30m"
        raise SettingError(f"{quoted(text)} is not a duration; {fix}")
    hours, minutes, seconds = (int(each or 0) for each in match.groups())
    total = 3600 * hours + 60 * minutes + seconds
    if total > MAX_PAUSE_SECONDS:
        raise SettingError("a pause is at most 24h")
    return total


def _names(text: str) -> frozenset[str]:
    names = [name.strip().lower() for name in text.split(",") if name.strip()]
    for name in names:
        if not _CONTAINER_NAME.fullmatch(name):
            raise SettingError(f"{quoted(name)} is not a container's name; separate names with commas")
    return frozenset(names)


def _choice(text: str, words: tuple[str, ...], more: str = "") -> str:
    if text.lower() in words:
        return text.lower()
    close = get_close_matches(text.lower(), words, n=1)
    raise SettingError(f"did you mean {close[0]}?" if close else f"write {', '.join(words)}{more}")


def _comma_fix(text: str) -> str:
    if not re.fullmatch(r"[0-9]+,[0-9]+[A-Za-z0-9 %/]{0,12}", text):
        return ""
    thousands = re.match(r"[1-9][0-9]*,[0-9]{3}(?![0-9])", text)
    return f"; did you mean {text.replace(',', '' if thousands else '.')}?"


def _spelling_fix(text: str, resource: str) -> str:
    if re.fullmatch(r"[0-9]+/[0-9]+", text):
        return "; a ratio belongs in a key that ends in -fraction"
    match = _NUMBER_AND_UNIT.fullmatch(text)
    if not match:
        return ""
    number, letter, binary = match[1], match[2].upper(), match[3]
    if resource == CPU:
        return f"; did you mean {number}m?" if letter == "M" else ""
    decimal = "" if binary else f"{number}{letter.replace('K', 'k')} or "
    return f"; did you mean {decimal}{number}{letter}i?"
