"""Who shares a budget, and by what weights."""

from webhook.model.notes import Note, Reason
from webhook.model.objects import PodSpec
from webhook.model.pods import POD_LEVEL, long_running
from webhook.resources import LIMITS, REQUESTS, Key, Nanos, quoted
from webhook.settings.parse import Scope
from webhook.sizing.draft import Draft, Group, Part

MESH_PROXIES = {"istio-proxy", "linkerd-proxy"}


def parts_of(draft: Draft) -> list[list[Part]]:
    """Every part, in the order of sizing: a list for each side of each scope."""
    spec, settings = draft.prepared.pod.spec, draft.settings
    names = [container.name for container in long_running(spec)]
    outside = (
        MESH_PROXIES if len(spec.containers) > 1 or spec.containers[0].name not in MESH_PROXIES else set()
    )
    plain = Group(names, [], [])
    if settings.excluded or not outside.isdisjoint(names):
        inside = [name for name in names if name not in outside]
        plain = _group([name for name in inside if name not in settings.excluded], inside, names)
    present = set(names)
    scopes = [scope for scope in settings.scopes if not scope.container or _is_present(draft, scope, present)]
    pod = draft.prepared.declared.get(POD_LEVEL)

    groups = _groups_beside_own_keys(plain, scopes) if scopes and scopes[0].container else {}

    batches = []
    for scope in scopes:
        for side, rules in scope.sides.items():
            batch = []
            for resource, unit in rules.units.items():
                key = (side, resource)
                group = groups[scope.container, key] if groups else plain
                pod_level = pod is not None and not scope.container and bool(pod.nanos.get(key))
                batch.append(Part(key, scope, rules, group, unit, pod_level))
            if batch:
                batches.append(batch)
    return batches


def declared_by(draft: Draft, members: list[str], key: Key) -> dict[str, Nanos]:
    """The members that declare more than 0 there, with their values."""
    declared = draft.prepared.declared
    return {name: nanos for name in members if (nanos := declared[name].nanos.get(key))}


def weights_of(draft: Draft, part: Part) -> dict[str, Nanos]:
    """Declared values; else the other side's; else equal. Under a pod-level value, only the first."""
    side, resource = part.key
    members = part.group.members
    weights = declared_by(draft, members, part.key)
    if weights or part.pod_level:
        return weights
    other = LIMITS if side is REQUESTS else REQUESTS
    return declared_by(draft, members, (other, resource)) or dict.fromkeys(members, 1)


def absent_container_note(spec: PodSpec, name: str) -> Note:
    is_init = any(container.name == name for container in spec.init_containers)
    cause = "init containers are never changed" if is_init else "the pod has no such container"
    return Note(Reason.UNUSED_SETTING, f"the keys of container {quoted(name)} have no effect: {cause}")


def _is_present(draft: Draft, scope: Scope, names: set[str]) -> bool:
    if scope.container in names:
        return True
    draft.notes[absent_container_note(draft.prepared.pod.spec, scope.container)] = None
    return False


def _group(members: list[str], counted: list[str], names: list[str]) -> Group:
    sharing = set(members)
    return Group(members, [n for n in counted if n not in sharing], [n for n in names if n not in sharing])


def _without_own(plain: Group, scopes: list[Scope], resource: str) -> Group:
    """A container with keys of its own for the resource counts as excluded, a mesh proxy too."""
    own = {scope.container for scope in scopes if scope.container and resource in scope.resources}
    counted = list({*plain.members, *plain.excluded, *own})
    return _group([name for name in plain.members if name not in own], counted, plain.members + plain.beside)


def _groups_beside_own_keys(plain: Group, scopes: list[Scope]) -> dict[tuple[str, Key], Group]:
    """By scope and key. A container is beside the budgets that come after its own."""
    turns: dict[Key, list[str]] = {}
    for scope in scopes:
        for side, rules in scope.sides.items():
            for resource in rules.methods:
                turns.setdefault((side, resource), []).append(scope.container)
    groups = {}
    for key, containers in turns.items():
        groups["", key] = pod = _without_own(plain, scopes, key[1])
        pending = {*containers, *(pod.members if "" in containers else ())}
        settled = [name for name in pod.members + pod.beside if name not in pending]
        for name in filter(None, containers):
            groups[name, key] = Group([name], [], settled, last=name == containers[-1])
            settled = [*settled, name]
    return groups
