"""A pod whose node is not chosen yet gets the smallest result over the nodes that it could run on."""

import math

from webhook.model.eligibility import required_terms
from webhook.model.names import VCUDA_CORE, VCUDA_MEMORY
from webhook.model.notes import Note, Reason
from webhook.model.pods import copied, pod_total
from webhook.model.state import ClusterState
from webhook.model.validation import violation
from webhook.resources import LIMITS, REQUESTS, Nanos
from webhook.sizing.draft import Draft, UnsizableError
from webhook.sizing.pod import PreparedPod
from webhook.sizing.result import Result, conclude, skipped, take_resource
from webhook.sizing.rules import size
from webhook.sizing.search import Search
from webhook.sizing.validity import give_up_invalid

MAX_REQUIREMENTS = 64  # each is tried on every node


def size_without_node(prepared: PreparedPod, state: ClusterState) -> Result:
    if prepared.obstacle:
        return skipped(prepared, [prepared.obstacle])
    if _node_requirements(prepared) > MAX_REQUIREMENTS:
        message = f"its affinity and its policy have more than {MAX_REQUIREMENTS} requirements on nodes"
        return skipped(prepared, [Note(Reason.TOO_LARGE, message)])
    try:
        outcomes = Search(prepared, state).outcomes()
    except UnsizableError as error:
        return skipped(prepared, [Note(error.reason, str(error))])
    drafts = [outcome for outcome in outcomes if isinstance(outcome, Draft)]
    if not outcomes:
        return size(prepared, None, state, no_node="no node can run it")
    if not drafts:
        return next(outcome for outcome in outcomes if isinstance(outcome, Result))

    # Each resource is at most what every fitting node would give, so the pod fits each of them.
    smallest = Draft(prepared, drafts[0].settings, None, copied(prepared.declared), {})
    smallest.notes = {note: None for note in drafts[0].notes if not note.resource}
    if len(drafts) < len(outcomes):  # some node leaves the pod as declared
        drafts.append(Draft(prepared, smallest.settings, None, prepared.declared, {}))
    cores = None
    for resource in sorted({resource for draft in drafts for resource in draft.sized | draft.given_up}):
        source = _take_smallest(smallest, resource, [cores] if cores and resource == VCUDA_MEMORY else drafts)
        if resource == VCUDA_CORE and resource in source.sized:
            cores = source  # a card's cores and memory go together
    give_up_invalid(smallest)
    return conclude(prepared, smallest.sizes, smallest.notes, sized=bool(smallest.sized))


def _take_smallest(smallest: Draft, resource: str, drafts: list[Draft]) -> Draft:
    """Returns the draft whose requests it took."""
    prepared, limit_key = smallest.prepared, (LIMITS, resource)

    def limit(draft: Draft) -> Nanos | float:
        return pod_total(prepared.pod.spec, draft.sizes, limit_key) or math.inf

    best = min(
        drafts, key=lambda each: (pod_total(prepared.pod.spec, each.sizes, (REQUESTS, resource)), limit(each))
    )
    take_resource(smallest.sizes, resource, best.sizes)
    smallest.sized |= best.sized & {resource}
    smallest.notes |= {note: None for note in best.notes if note.resource == resource}
    # The smallest limit may be another node's, and a memory limit cannot be lowered later.
    tightest = min((best, *(draft for draft in drafts if resource in draft.sized & best.sized)), key=limit)
    limited = [[limit_key in each.nanos for each in draft.sizes.values()] for draft in (best, tightest)]
    if tightest is not best and limited[0] == limited[1]:
        for name, each in smallest.sizes.items():
            each.take(limit_key, tightest.sizes[name])
        if violation(prepared.pod.spec, smallest.sizes, resource, prepared.limits):
            take_resource(smallest.sizes, resource, best.sizes)
    return best


def _node_requirements(prepared: PreparedPod) -> int:
    """A list of values counts one more for every hundred."""
    groups = [
        (*term.match_expressions, *term.match_fields) for term in required_terms(prepared.pod.spec) or ()
    ]
    if prepared.policy:
        groups += [each.node_selector.match_expressions for each in prepared.policy.spec.overrides]
    return sum(sum(1 + len(each.values) // 100 for each in group) or 1 for group in groups)
