"""A pod whose node is not chosen yet gets the smallest result over the nodes that it could run on."""

import math
import operator
from collections.abc import Hashable, Iterator

from webhook.model.eligibility import eligible_nodes, lacking, required_terms
from webhook.model.nodes import Node
from webhook.model.objects import PodSpec
from webhook.model.pods import Sizes, pod_total, pod_totals
from webhook.model.state import ClusterState
from webhook.resources import LIMITS, REQUESTS, Nanos
from webhook.sizing.draft import Draft
from webhook.sizing.notes import Note, Reason
from webhook.sizing.result import Result, conclude, skipped, take_resource
from webhook.sizing.rules import UNKNOWN_NODE, draft_on, size
from webhook.sizing.subject import Subject
from webhook.sizing.validity import give_up_invalid
from webhook.sizing.values import Basis, ShareOf

MAX_REQUIREMENTS = 64  # each is tried on every node
MAX_TRIAL_VALUES = 4096  # containers x resources x trials: about 20 ms


def size_unpinned(subject: Subject, state: ClusterState) -> Result:
    spec = subject.pod.spec
    if subject.obstacle:
        return skipped(subject, [subject.obstacle])
    if _node_requirements(subject) > MAX_REQUIREMENTS:
        message = f"its affinity and its policy have more than {MAX_REQUIREMENTS} requirements on nodes"
        return skipped(subject, [Note(Reason.TOO_LARGE, message)])
    outcomes = list(_trials(subject, eligible_nodes(spec, state.nodes.values()), state))
    drafts = [outcome for outcome in outcomes if isinstance(outcome, Draft)]
    if not outcomes:
        return size(subject, None, state, no_node="no node can run it")
    if not drafts:
        return next(outcome for outcome in outcomes if isinstance(outcome, Result))

    # Each resource is at most what every fitting node would give, so the pod fits each of them.
    declared = {name: each.copy() for name, each in subject.declared.items()}
    smallest = Draft(subject, drafts[0].settings, None, declared, {})
    smallest.notes = {note: None for note in drafts[0].notes if not note.resource}
    for resource in sorted({resource for draft in drafts for resource in draft.sized | draft.given_up}):
        best = min(drafts, key=lambda draft: _magnitude(spec, draft.sizes, resource))
        if len(drafts) < len(outcomes) and _is_below(spec, subject.declared, best.sizes, resource):
            continue  # some node leaves the pod as declared
        take_resource(smallest.sizes, resource, best.sizes)
        smallest.sized |= best.sized & {resource}
        smallest.notes |= {note: None for note in best.notes if note.resource == resource}
    give_up_invalid(smallest)
    return conclude(subject, smallest.sizes, smallest.notes, sized=bool(smallest.sized))


def _trials(subject: Subject, nodes: list[Node], state: ClusterState) -> Iterator[Draft | Result]:
    """The outcome on each node that has room for it, but for nodes that cannot give a smaller one."""
    spec = subject.pod.spec
    needs = pod_totals(spec, subject.declared)
    beaten_by: dict[Hashable, list[tuple[Nanos, ...]]] = {}
    allowance = MAX_TRIAL_VALUES
    for amounts, family, node in _ascending(subject, nodes, state):
        smaller = beaten_by.setdefault(family, [])
        if any(all(map(operator.le, other, amounts)) for other in smaller):
            continue
        resources = subject.settings_on(node).resources
        if any(resource not in resources for resource in lacking(needs, node.shape.allocatable)):
            continue
        if allowance <= 0:
            return
        allowance -= len(subject.declared) * max(len(resources), 1)
        outcome = draft_on(subject, node, state, None, UNKNOWN_NODE)
        sizes = outcome.sizes if isinstance(outcome, Draft) else outcome.wanted
        if not lacking(pod_totals(spec, sizes), node.shape.allocatable):
            if isinstance(outcome, Result) or not outcome.given_up:
                smaller.append(amounts)
            yield outcome


def _ascending(
    subject: Subject, nodes: list[Node], state: ClusterState
) -> list[tuple[tuple[Nanos, ...], Hashable, Node]]:
    """One node of each shape, smallest first. Within a family, more of everything never gives less."""
    read = {}
    for variant in subject.variants():
        settings = subject.settings_of(variant)
        read[variant] = (settings.resources + settings.per_resources, settings.basis)
    ranked = []
    for (_, numa, variant), node in {subject.basis_key(node, state): node for node in nodes}.items():
        resources, basis = read[variant]
        allocatable = node.shape.allocatable
        sources = [allocatable, node.shape.capacity] if basis == Basis.CAPACITY else [allocatable]
        if numa:
            sources += [allocatable | numa.smallest, allocatable | numa.largest]
        amounts: tuple[Nanos, ...] = tuple([source.get(name, 0) for source in sources for name in resources])
        divisor = allocatable.get(basis.resource) if isinstance(basis, ShareOf) else None
        family: Hashable = (variant, divisor, numa and (numa.single_zone, numa.pod_scope))
        ranked.append((amounts, family, node))
    return sorted(ranked, key=lambda each: (each[0], each[2].name))


def _magnitude(spec: PodSpec, sizes: Sizes, resource: str) -> tuple[Nanos, Nanos | float]:
    return pod_total(spec, sizes, (REQUESTS, resource)), pod_total(
        spec, sizes, (LIMITS, resource)
    ) or math.inf


def _is_below(spec: PodSpec, ours: Sizes, theirs: Sizes, resource: str) -> bool:
    return _magnitude(spec, ours, resource) < _magnitude(spec, theirs, resource)


def _node_requirements(subject: Subject) -> int:
    """A list of values counts one more for every hundred."""
    groups = [
        (*term.match_expressions, *term.match_fields) for term in required_terms(subject.pod.spec) or ()
    ]
    if subject.policy:
        groups += [each.node_selector.match_expressions for each in subject.policy.spec.overrides]
    return sum(sum(1 + len(each.values) // 100 for each in group) or 1 for group in groups)
