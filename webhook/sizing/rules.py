"""The one sizing function."""

from collections.abc import Mapping

from msgspec.structs import replace

from webhook.model.names import VCUDA_CORE, VCUDA_MEMORY
from webhook.model.nodes import Amounts, Node
from webhook.model.notes import Note, Reason
from webhook.model.pods import POD_LEVEL, copied
from webhook.model.state import ClusterState
from webhook.resources import LIMITS, REQUESTS, Nanos, ResourceProperties
from webhook.settings.parse import Settings
from webhook.settings.values import Formula, Word
from webhook.sizing.budget import budget_of, deductions, formula_values
from webhook.sizing.draft import Draft, Part, UnsizableError, ZoneCap
from webhook.sizing.fit import note_misfits, shrink
from webhook.sizing.hardware import basis_of, exceeded_zones, round_shared_gpus
from webhook.sizing.members import declared_by, parts_of, weights_of
from webhook.sizing.pod import PreparedPod
from webhook.sizing.relations import in_units, is_as_declared, related_limits, remove_limits
from webhook.sizing.result import Result, conclude, skipped
from webhook.sizing.split import share_out
from webhook.sizing.validity import give_up_invalid, keep_valid, mend

UNKNOWN_NODE = "its node is not known"


def size(
    prepared: PreparedPod,
    node: Node | None,
    state: ClusterState,
    room: Amounts | None = None,
    *,
    no_node: str = UNKNOWN_NODE,
) -> Result:
    """The pod's size on one node. `room` is what other pods leave there, and counts only with `fit`.

    Without a node only bounds alone apply, and `no_node` says why in the notes.
    """
    outcome = draft_on(prepared, node, state, room, no_node)
    if isinstance(outcome, Result):
        return replace(outcome, settings=prepared.settings_on(node))
    if node and room is None and outcome.settings.fit:
        outcome.note(Reason.FIT_UNKNOWN, "not shrunk to fit: the node's pods could not be read in time")
    result = conclude(prepared, outcome.sizes, outcome.notes, sized=bool(outcome.sized))
    names = (*outcome.settings.resources, *outcome.settings.per_resources)
    amounts = {name: node.shape.allocatable.get(name, 0) for name in names} if node else {}
    return replace(
        result, resources=frozenset(outcome.sized), settings=outcome.settings, node_amounts=amounts
    )


def draft_on(
    prepared: PreparedPod,
    node: Node | None,
    state: ClusterState,
    room: Amounts | None = None,
    no_node: str = UNKNOWN_NODE,
) -> Draft | Result:
    """The finished draft, or the result for a pod that stays as declared whole."""
    settings = prepared.settings_on(node)
    if obstacles := _obstacles(prepared, settings, node, no_node):
        return skipped(prepared, obstacles)
    numa = state.topologies.get(node.name) if node else None
    try:
        basis = basis_of(prepared, settings.basis, node, numa) if node else {}
    except UnsizableError as error:
        return skipped(prepared, [Note(error.reason, str(error))])

    def attempt(zone_caps: dict[str, ZoneCap]) -> Draft:
        sizes = copied(prepared.declared)
        draft = Draft(prepared, settings, node, sizes, zone_caps, notes=dict.fromkeys(settings.notes))
        if not node:
            _give_up_all_but_bounds(draft, no_node)
        _fill(draft, basis, room if settings.fit else None)
        return draft

    draft = attempt({})
    # What the kubelet aligns depends on the result's QoS class, so the caps need a first attempt.
    if numa and numa.single_zone and (zone_caps := exceeded_zones(draft, numa)):
        draft = attempt(zone_caps)
    return draft


def _obstacles(
    prepared: PreparedPod, settings: Settings, node: Node | None, no_node: str
) -> tuple[Note, ...]:
    if prepared.obstacle:
        return (prepared.obstacle,)
    if settings.problems:
        return settings.problems
    if not node and len(prepared.variants()) > 1:  # the settings themselves depend on the node
        return (Note(Reason.NO_NODE, no_node),)
    if not settings.scopes or not prepared.pod.spec.containers:
        return (Note(Reason.NOTHING_TO_SIZE, "no setting sizes a resource"),)
    return ()


def _give_up_all_but_bounds(draft: Draft, no_node: str) -> None:
    for _, _, rules in draft.settings.rules():
        for resource, method in rules.methods.items():
            if method is not None:
                draft.given_up.add(resource)
    if draft.given_up.issuperset(draft.settings.resources):
        draft.note(Reason.NO_NODE, no_node)
    else:
        for resource in sorted(draft.given_up):
            draft.give_up(resource, Reason.NO_NODE, no_node)


def _fill(draft: Draft, basis: Mapping[str, Nanos], room: Amounts | None) -> None:
    batches = parts_of(draft)
    for parts in batches:
        _size_side(draft, parts, basis)
        if name := parts[0].scope.container:
            mend(draft, name)  # the pod's budget deducts its final size
    if room is not None:
        keep_valid(draft)
        for parts in reversed(batches):  # the pod's members give way before a container with keys of its own
            for part in parts:
                if part.key[0] is REQUESTS and part.key[1] in draft.sized:
                    shrink(draft, part, room)
    if VCUDA_CORE in draft.sized or VCUDA_MEMORY in draft.sized:
        round_shared_gpus(draft)
    keep_valid(draft)
    give_up_invalid(draft)
    if room is not None:
        note_misfits(draft, room)


def _size_side(draft: Draft, parts: list[Part], basis: Mapping[str, Nanos]) -> None:
    """One side of one scope: what is asked, less exclusions, clamped, then split."""
    rules = parts[0].rules
    asked = formula_values(rules, basis)
    if draft.settings.excluded or len(draft.settings.scopes) > 1:
        asked -= deductions(draft, parts)
    settled = {part.key for part in parts if _ask(draft, part, asked)}
    clamped = asked.clamp(rules.bounds)
    for part in parts:
        key = part.key
        if key not in asked.nanos or key[1] in draft.given_up:
            continue
        if key in settled and clamped.nanos[key] == asked.nanos[key]:
            continue
        try:
            share_out(draft, part, *budget_of(draft, part, clamped.nanos[key]))
        except UnsizableError as error:
            draft.give_up(key[1], error.reason, str(error))


def _ask(draft: Draft, part: Part, asked: ResourceProperties) -> bool:
    """Set the part's weights, and its total in `asked` where no formula gave one.

    True if that total is the declared one, which only a bound can move.
    """
    key, resource = part.key, part.key[1]
    method = part.rules.methods[resource]
    if resource in draft.given_up:
        return False
    if not (part.group.members or part.pod_level):
        draft.note(Reason.UNUSED_SETTING, f"no container is left to share the pod's {resource}", resource)
        asked.nanos.pop(key, None)
        return False
    draft.sized.add(resource)
    if isinstance(method, Formula):
        part.weights = weights_of(draft, part)
        return False
    if method is Word.NONE:
        remove_limits(draft, part)
        return False

    if method is None:
        totals = declared_by(draft, [POD_LEVEL] if part.pod_level else part.group.members, key)
    else:
        totals = related_limits(draft, part, method)
    settled = method is None or is_as_declared(draft, part, totals)
    if not settled:
        totals = in_units(draft, part, totals)
    part.weights = weights_of(draft, part) if part.pod_level else totals
    if settled and key[0] is LIMITS:  # a bound holds for the limits as the new requests will lift them
        totals = {
            name: max(nanos, draft.held([name], (REQUESTS, resource))) for name, nanos in totals.items()
        }
    if totals:
        asked.nanos[key] = sum(totals.values())
    elif method is None and key[0] is REQUESTS:
        draft.note(
            Reason.UNUSED_SETTING, f"no {resource} request is declared for the bounds to rescale", resource
        )
    return settled
