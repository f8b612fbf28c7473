"""Rule 7: the result passes validation and the namespace's LimitRanges, and the node can hold it."""

from webhook.model.names import OVERCOMMITTED
from webhook.model.notes import Reason
from webhook.model.pods import POD_LEVEL, Sizes, differing, overhead_of, pod_total, with_resource
from webhook.model.validation import violation
from webhook.resources import LIMITS, REQUESTS
from webhook.sizing.inputs import Placement
from webhook.sizing.pod import PreparedPod
from webhook.sizing.result import Result, left_as_declared


def keep_valid(placement: Placement, result: Result) -> Result:
    """A resource that fails goes back to its declared values."""
    # Huge pages need cpu or memory beside them, so those are settled first.
    first = [resource for resource in OVERCOMMITTED if resource in result.resources]
    for resource in first + sorted(result.resources.difference(first)):
        problem = violation(placement.spec, result.wanted, resource, placement.limits)
        if problem or _passes_node(placement, result.wanted, resource):
            cause = problem or "the pod would need more than the node has"
            result = left_as_declared(result, resource, Reason.INVALID_RESULT, cause)
    return result


def without_invalid_reverts(pod: PreparedPod, wanted: Sizes) -> Sizes:
    """A pod that we sized before keeps its present values where going back would make it invalid.

    Its old declared values may stand beside someone's new ones, or under new LimitRanges.
    """
    kept = {}
    for name, size in wanted.items():
        current = pod.current[name]
        # The API server would default these, and not to what we recorded.
        defaulted = [
            key
            for key in current.keys()
            if key not in size
            and (
                (key[0] is REQUESTS and (LIMITS, key[1]) in size)
                or (name != POD_LEVEL and key in pod.limits.defaults)
            )
        ]
        kept[name] = size.taking(defaulted, current)
    for resource in sorted({resource for _, resource in differing(kept, pod.current)}):
        if violation(pod.pod.spec, kept, resource, pod.limits):
            kept = with_resource(kept, resource, pod.current)
    return kept


def _passes_node(placement: Placement, sizes: Sizes, resource: str) -> bool:
    if placement.node is None:
        return False
    spec, key = placement.spec, (REQUESTS, resource)
    requested = pod_total(spec, sizes, key)
    most = placement.node.shape.allocatable.get(resource, 0) - overhead_of(spec, resource)
    return requested > most and requested > pod_total(spec, placement.declared, key)
