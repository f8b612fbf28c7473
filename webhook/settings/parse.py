"""Turns a layer of keys and values into what sizing works from."""

from collections.abc import Iterator

import msgspec

from webhook.model.names import CARD, MEMORY, OVERCOMMITTED, STORAGE, VCUDA_CORE
from webhook.model.notes import Note, Reason
from webhook.model.validation import grain
from webhook.resources import (
    LIMITS,
    MEBI,
    POD_MAXIMUM,
    POD_MINIMUM,
    REQUESTS,
    SIDES,
    Property,
    ResourceProperties,
)
from webhook.settings.keys import SettingError, Slot, Verb
from webhook.settings.layers import MAX_PROBLEMS, Layer
from webhook.settings.values import Basis, Factor, Formula, ShareOf, Value, Word, parse_value

MAX_RESOURCES = 16

Method = Formula | Factor | Word | None
"""How one side of a resource is sized. None is bounds alone."""

_Given = dict[tuple[Verb, Property | None], Value]
"""One scope's values for one resource."""


class SideRules(msgspec.Struct, gc=False):
    """Requests or limits of one scope."""

    methods: dict[str, Method] = {}
    units: dict[str, int] = {}
    bounds: ResourceProperties = msgspec.field(default_factory=ResourceProperties)
    shares: ResourceProperties = msgspec.field(default_factory=ResourceProperties)
    amounts: ResourceProperties = msgspec.field(default_factory=ResourceProperties)
    rates: dict[str, ResourceProperties] = {}
    """By the node's resource that they are `per`."""


class Scope(msgspec.Struct, gc=False):
    """The sizing keys of the pod, or of one container."""

    container: str
    resources: list[str]
    sides: dict[Property, SideRules]
    steps: dict[str, int] = {}
    follows_node: bool = False


class Settings(msgspec.Struct, gc=False):
    scopes: list[Scope] = []
    """Containers first, since the pod's budget deducts their new sizes."""
    excluded: frozenset[str] = frozenset()
    basis: Basis | ShareOf = Basis.ALLOCATABLE
    fit: bool = False
    resize: bool = True
    resize_pause: int = 120
    """Seconds."""
    problems: tuple[Note, ...] = ()
    """With any of these there are no scopes: the whole pod stays as declared."""
    notes: list[Note] = []
    digest: str = ""
    """Lets the resizer tell edited settings from a node that wobbles."""

    def rules(self) -> Iterator[tuple[Scope, Property, SideRules]]:
        return ((scope, side, rules) for scope in self.scopes for side, rules in scope.sides.items())

    @property
    def resources(self) -> list[str]:
        return list(dict.fromkeys(resource for scope in self.scopes for resource in scope.resources))

    @property
    def per_resources(self) -> list[str]:
        return list(dict.fromkeys(per for _, _, rules in self.rules() for per in rules.rates))


def parse_settings(layer: Layer) -> Settings:
    if layer.parsed is None:
        layer.parsed = _parse(layer)
    return layer.parsed


def _parse(layer: Layer) -> Settings:
    settings = Settings(digest=layer.digest())
    problems = list(layer.problems)
    given: dict[str, dict[str, _Given]] = {}
    for (container, verb, side, resource), entry in layer.entries.items():
        if len(problems) >= MAX_PROBLEMS:
            break
        try:
            value = parse_value(entry.key, entry.value)
        except SettingError as error:
            problems.append(f"{entry}: {error}")
            continue
        if resource:
            given.setdefault(container, {}).setdefault(resource, {})[verb, side] = value
        elif isinstance(value, frozenset):
            settings.excluded = value
        else:
            setattr(settings, verb.replace("-", "_"), value)

    for container in given:
        scope = Scope(container, sorted(given[container]), {REQUESTS: SideRules(), LIMITS: SideRules()})
        settings.scopes.append(scope)
        for resource in scope.resources:
            try:
                _add_resource(scope, resource, given[container][resource], settings.notes)
            except _CrossedBoundsError as error:
                low, high = (
                    layer.entries[Slot(container, verb, side, resource)] for verb, side in error.args
                )
                problems.append(f"{low} is above {high}; lower the minimum or raise the maximum")
    # Fixed amounts go first, so that a share takes what they leave, whatever the containers are called.
    settings.scopes.sort(key=lambda scope: (not scope.container, scope.follows_node, scope.container))
    if len({*settings.resources, *settings.per_resources}) > MAX_RESOURCES:
        problems.append(f"settings name more than {MAX_RESOURCES} resources")
    return bad_settings(problems) if problems else settings


def bad_settings(problems: list[str]) -> Settings:
    return Settings(problems=tuple(Note(Reason.BAD_SETTING, problem) for problem in problems[:MAX_PROBLEMS]))


class _CrossedBoundsError(Exception):
    """The arguments are the (verb, side) of a minimum and of the maximum below it."""


def _add_resource(scope: Scope, resource: str, given: _Given, notes: list[Note]) -> None:
    methods: dict[Property, Method] = {}
    for side in SIDES:
        if isinstance(method := given.get((Verb.SIZE, side)), Formula | Factor | Word):
            methods[side] = method
    sized = bool(methods)
    bounds = {side: _bounds(given, side) for side in SIDES}
    for side in SIDES:
        # A shared bound is for the sides that are sized; with none, it is for both.
        if bounds[side] and (not sized or (Verb.MINIMUM, side) in given or (Verb.MAXIMUM, side) in given):
            methods.setdefault(side, None)
    if resource not in OVERCOMMITTED and methods:
        _make_equal(resource, methods, bounds, notes)
    if isinstance(step := given.get((Verb.STEP, None)), int):
        scope.steps[resource] = step
        if not methods:
            notes.append(
                Note(Reason.UNUSED_SETTING, f"step-{resource} has no effect: nothing sizes {resource}")
            )

    for side, method in methods.items():
        rules = scope.sides[side]
        rules.methods[resource] = method
        rules.units[resource] = scope.steps.get(resource) or _unit(resource, bounds[side].get(POD_MINIMUM, 0))
        for bound, nanos in bounds[side].items():
            rules.bounds.nanos[bound, resource] = nanos
        if isinstance(method, Formula):
            _add_formula(rules, (side, resource), method)
            scope.follows_node |= method.follows_node


def _unit(resource: str, minimum: int) -> int:
    if resource in (MEMORY, STORAGE):
        return MEBI
    if resource == VCUDA_CORE and minimum > CARD:
        return CARD  # rounding down to whole cards afterwards could pass such a minimum
    return grain(resource)


def _bounds(given: _Given, side: Property) -> dict[Property, int]:
    low = (Verb.MINIMUM, side if (Verb.MINIMUM, side) in given else None)
    high = (Verb.MAXIMUM, side if (Verb.MAXIMUM, side) in given else None)
    bounds = {}
    if isinstance(minimum := given.get(low), int):
        bounds[POD_MINIMUM] = minimum
    if isinstance(maximum := given.get(high), int):
        bounds[POD_MAXIMUM] = maximum
        if maximum < bounds.get(POD_MINIMUM, 0):
            raise _CrossedBoundsError(low, high)
    return bounds


def _make_equal(
    resource: str,
    methods: dict[Property, Method],
    bounds: dict[Property, dict[Property, int]],
    notes: list[Note],
) -> None:
    """Huge pages and extended resources are sized once, as requests, and the limit's setting wins."""
    limit = methods.pop(LIMITS, None)
    if isinstance(limit, Formula):
        methods[REQUESTS] = limit
    elif limit is not None:
        notes.append(Note(Reason.LIMIT_KEPT, f"the limit of {resource} always equals its request", resource))
    if bounds[LIMITS]:
        methods.setdefault(REQUESTS, None)
    merged = bounds[REQUESTS] | bounds[LIMITS]
    crossed = POD_MAXIMUM in merged and merged[POD_MAXIMUM] < merged.get(POD_MINIMUM, 0)
    bounds[REQUESTS] = bounds[LIMITS] if crossed else merged


def _add_formula(rules: SideRules, key: tuple[Property, str], formula: Formula) -> None:
    rules.shares.nanos[key] = formula.share
    rules.shares.fractions |= {key}
    if formula.amount:
        rules.amounts.nanos[key] = formula.amount
    for per, rate in formula.rates:
        rules.rates.setdefault(per, ResourceProperties()).nanos[key] = rate
