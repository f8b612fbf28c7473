"""A pod whose node is not chosen yet gets the smallest result over the nodes that it could run on."""

import math

from msgspec.structs import replace

from webhook.model.eligibility import required_terms
from webhook.model.names import VCUDA_CORE, VCUDA_MEMORY
from webhook.model.notes import Note, Reason
from webhook.model.pods import pod_total, with_keys, with_resource
from webhook.model.state import ClusterState
from webhook.model.validation import violation
from webhook.resources import LIMITS, REQUESTS, Nanos
from webhook.sizing.inputs import Placement
from webhook.sizing.pod import PreparedPod
from webhook.sizing.result import Result, UnsizableError
from webhook.sizing.rules import check, pod_level
from webhook.sizing.search import Search
from webhook.sizing.size import as_declared, finish, size_on

MAX_REQUIREMENTS = 64  # each is tried on every node


def size_without_node(pod: PreparedPod, state: ClusterState) -> Result:
    try:
        return finish(pod, _smallest(pod, state))
    except UnsizableError as error:
        return finish(pod, as_declared(pod, pod.settings, (Note(error.reason, str(error)),)))


def _smallest(pod: PreparedPod, state: ClusterState) -> Result:
    if pod.obstacle:
        return as_declared(pod, pod.settings, (pod.obstacle,))
    if _node_requirements(pod) > MAX_REQUIREMENTS:
        message = f"its affinity and its policy have more than {MAX_REQUIREMENTS} requirements on nodes"
        raise UnsizableError(Reason.TOO_LARGE, message)
    outcomes = Search(pod, state).outcomes()
    if not outcomes:
        return size_on(pod, None, state, no_node="no node can run it")
    results = [outcome for outcome in outcomes if outcome.node_amounts]
    if not results:
        return outcomes[0]
    smallest = as_declared(pod, pod.settings, tuple([n for n in results[0].notes if not n.resource]))
    if len(results) < len(outcomes):  # some node leaves the pod as declared
        results.append(as_declared(pod, smallest.settings, ()))
    cores = None
    for resource in sorted({resource for each in results for resource in each.resources | each.unsizable}):
        sources = [cores] if cores and resource == VCUDA_MEMORY else results
        smallest, source = _with_smallest(pod, smallest, resource, sources)
        if resource == VCUDA_CORE and resource in source.resources:
            cores = source  # a card's cores and memory go together
    placement = Placement(pod.pod.spec, [], pod.declared, smallest.settings, pod.limits, None, {})
    return pod_level.write_defaults(placement, check.keep_valid(placement, smallest))


def _with_smallest(
    pod: PreparedPod, smallest: Result, resource: str, results: list[Result]
) -> tuple[Result, Result]:
    """Also the result whose requests it took."""
    spec, limit_key = pod.pod.spec, (LIMITS, resource)

    def limit(result: Result) -> Nanos | float:
        return pod_total(spec, result.wanted, limit_key) or math.inf

    best = min(results, key=lambda each: (pod_total(spec, each.wanted, (REQUESTS, resource)), limit(each)))
    sizes = with_resource(smallest.wanted, resource, best.wanted)
    # The smallest limit may be another node's, and a memory limit cannot be lowered later.
    tightest = min(
        (best, *(each for each in results if resource in each.resources & best.resources)), key=limit
    )
    limited = [[limit_key in size for size in each.wanted.values()] for each in (best, tightest)]
    tighter = with_keys(sizes, [limit_key], tightest.wanted)
    if limited[0] == limited[1] and not violation(spec, tighter, resource, pod.limits):
        sizes = tighter
    notes = (*smallest.notes, *[note for note in best.notes if note.resource == resource])
    return replace(
        smallest, wanted=sizes, notes=notes, resources=smallest.resources | best.resources & {resource}
    ), best


def _node_requirements(prepared: PreparedPod) -> int:
    """A list of values counts one more for every hundred."""
    groups = [
        (*term.match_expressions, *term.match_fields) for term in required_terms(prepared.pod.spec) or ()
    ]
    if prepared.policy:
        groups += [each.node_selector.match_expressions for each in prepared.policy.spec.overrides]
    return sum(sum(1 + len(each.values) // 100 for each in group) or 1 for group in groups)
