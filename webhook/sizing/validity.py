"""Keeps the sized pod valid and its reservation honest."""

from webhook.model.defaulting import default_pod_level
from webhook.model.names import OVERCOMMITTED
from webhook.model.notes import Reason
from webhook.model.pods import POD_LEVEL, container_total, pod_total
from webhook.model.validation import violation
from webhook.resources import LIMITS, REQUESTS
from webhook.sizing.draft import Draft
from webhook.sizing.relations import can_remove_limit
from webhook.sizing.split import write
from webhook.sizing.walls import overhead_of


def keep_valid(draft: Draft) -> None:
    """The only changes to values that no setting names."""
    for name in draft.sizes:
        if name != POD_LEVEL:
            mend(draft, name)
    if POD_LEVEL in draft.sizes:
        for resource in draft.sized:
            _cover_containers(draft, resource)
        mend(draft, POD_LEVEL)
        default_pod_level(draft.prepared.pod.spec, draft.sizes)


def give_up_invalid(draft: Draft) -> None:
    """A resource that the API server would refuse, or that no longer fits the node, goes back."""
    prepared, spec = draft.prepared, draft.prepared.pod.spec
    # Huge pages need cpu or memory beside them, so those are settled first.
    for resource in sorted(draft.sized, key=lambda resource: (resource not in OVERCOMMITTED, resource)):
        key = (REQUESTS, resource)
        if problem := violation(spec, draft.sizes, resource, prepared.limits):
            draft.give_up(resource, Reason.INVALID_RESULT, problem)
        elif draft.node:
            requested = pod_total(spec, draft.sizes, key)
            room = draft.node.shape.allocatable.get(resource, 0) - overhead_of(draft, resource)
            if requested > room and requested > pod_total(spec, prepared.declared, key):
                draft.give_up(resource, Reason.INVALID_RESULT, "the pod would need more than the node has")
    if (
        draft.sized and POD_LEVEL in draft.sizes
    ):  # one resource's pod-level limit can default another's request
        default_pod_level(spec, draft.sizes)


def mend(draft: Draft, name: str) -> None:
    """Make one holder's request and limit go together."""
    size, declared = draft.sizes[name], draft.prepared.declared[name].nanos
    values = size.nanos
    crossed = False
    for resource in draft.sized:
        limit = values.get((LIMITS, resource))
        if limit is None:
            continue
        request = values.get((REQUESTS, resource))
        if request is None:
            if limit != declared.get((LIMITS, resource)):
                values[REQUESTS, resource] = 0  # or the API server would reserve the whole limit
        elif request > limit:
            if limit == 0 and can_remove_limit(draft.prepared.limits, resource):
                del values[LIMITS, resource]
            else:
                crossed = True
    if crossed:
        draft.sizes[name] = size.force_limit_above_request()


def _cover_containers(draft: Draft, resource: str) -> None:
    """The pod's request is at least its containers' total, and its limit at least any container's."""
    pod = draft.sizes[POD_LEVEL].nanos
    request_key, limit_key = (REQUESTS, resource), (LIMITS, resource)
    if request_key in pod:
        total = container_total(draft.prepared.pod.spec, draft.sizes, request_key)
        if total > pod[request_key]:
            if pod[request_key] != draft.prepared.declared[POD_LEVEL].nanos.get(
                request_key, pod[request_key]
            ):
                cause = f"the pod-level {resource} request passes its budget, to cover the containers"
                draft.note(Reason.OVER_BUDGET, cause, resource)
            write(draft, POD_LEVEL, request_key, total)
    if limit_key in pod:
        highest = max(size.nanos.get(limit_key, 0) for size in draft.sizes.values())
        if highest and not pod[limit_key] and can_remove_limit(draft.prepared.limits, resource):
            del pod[limit_key]
        else:
            pod[limit_key] = highest
