"""Formulas, such as `100Mi + 1% + 8Mi per cpu`."""

import re
from difflib import get_close_matches
from typing import Final

from webhook.model.names import CLUSTER_NODES, CPU, OVERCOMMITTED, is_bytes
from webhook.resources import ONE, Frozen, Key, Nanos, ResourceProperties, quoted
from webhook.settings.amounts import parse_amount, parse_share, parse_size, require_unit, spelling_fix
from webhook.settings.keys import SettingError, container_resource

# A plus sign ends a term unless it belongs to an exponent, as in 1e+3.
_TERM: Final = re.compile(
    r"\s*(?P<amount>\+?[^\s+%]*(?:(?<=[0-9.]e)\+[0-9]+)?)(?P<percent>\s*%)?(?:\s+per\s+(?P<per>[^\s+]+))?\s*",
    re.IGNORECASE | re.ASCII,
)
_MILLICORES: Final = re.compile(r"[0-9]m\b")
_COUNTS: Final = ("pods", CLUSTER_NODES)
_PAGE: Final = 4096 * ONE  # fewer bytes for each core or pod vanish in the rounding to 1Mi


class Formula(Frozen):
    """Each term is a set with one binding, for the request or the limit that the formula sizes."""

    share: ResourceProperties
    amount: ResourceProperties
    rates: tuple[tuple[str, ResourceProperties], ...] = ()
    """Each with the resource that it is `per`."""

    @property
    def follows_node(self) -> bool:
        return any(each.nanos for each in self.share) or any(per != CLUSTER_NODES for per, _ in self.rates)


def formula_of(key: Key, share: Nanos, amount: int = 0, rates: dict[str, int] | None = None) -> Formula:
    return Formula(
        ResourceProperties({key: share}, frozenset([key])),
        ResourceProperties({key: amount} if amount else {}),
        tuple([(per, ResourceProperties({key: rate})) for per, rate in (rates or {}).items()]),
    )


def parse_formula(text: str, key: Key, *, is_limit: bool) -> Formula:
    resource = key[1]
    share: Nanos = 0
    amount, position = 0, 0
    rates: dict[str, int] = {}
    while term := _TERM.match(text, position):
        position, number = term.start("amount"), term["amount"]
        try:
            if not number:
                raise SettingError("expected a quantity or a percentage")
            if term["percent"] and term["per"]:
                raise SettingError("a percentage cannot be per something; use a quantity")
            if term["percent"]:
                share += parse_share(number + "%")
            elif term["per"]:
                rate = parse_amount(number, resource)
                position = term.start("per")
                per = _per_resource(term["per"])
                position = term.start("amount")
                if _is_unlikely_rate(rate, resource, per, is_limit=is_limit):
                    require_unit(number, resource)
                rates[per] = rates.get(per, 0) + rate
            position = term.end()
            if position < len(text) and text[position] != "+":
                fix = spelling_fix(text[term.start("amount") :].partition("+")[0].strip(), resource)
                raise SettingError(
                    f"expected '+' or 'per RESOURCE' before {quoted(text[position:], 16)}{fix}"
                )
            if not (term["percent"] or term["per"]):
                position = term.start("amount")
                amount += _fixed_term(number, resource, text, is_limit=is_limit)
        except SettingError as error:
            raise SettingError(f"at character {position + 1}, {error}") from None
        if term.end() == len(text):
            break
        position = term.end() + 1
    return formula_of(key, share, amount, rates)


def _fixed_term(number: str, resource: str, formula: str, *, is_limit: bool) -> int:
    nanos = parse_size(number, resource, is_cap=is_limit)
    # Nobody adds millicores to ten cores or more, nor a share of the node to fifty.
    if resource == CPU and number != formula and nanos >= (10 if _MILLICORES.search(formula) else 50) * ONE:
        require_unit(number, resource)
    return nanos


def _is_unlikely_rate(rate: int, resource: str, per: str, *, is_limit: bool) -> bool:
    if resource == CPU:  # either asks for more cores than the node has
        return (per in _COUNTS and rate >= ONE) or (per == CPU and rate > (4 * ONE if is_limit else ONE))
    return 0 < rate < _PAGE and not is_bytes(per)


def _per_resource(text: str) -> str:
    if text.lower() in _COUNTS or text.startswith("attachable-volumes-"):
        return text.lower()
    if resource := container_resource(text):
        return resource
    # An unknown resource would count 0 on every node, and give a wrong size in silence.
    word = CLUSTER_NODES if "node" in text.lower() else text.lower()
    close = get_close_matches(word, (*_COUNTS, *OVERCOMMITTED), n=1, cutoff=0.7)
    fix = f"did you mean {close[0]}?" if close else "write cpu, pods or one like nvidia.com/gpu"
    raise SettingError(f"no node has a resource {quoted(text)}; {fix}")
