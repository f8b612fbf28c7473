"""Rule 6: the pod's own `spec.resources`."""

from msgspec.structs import replace

from webhook.model.defaulting import late_pod_level_defaults, with_pod_level_defaults
from webhook.model.notes import Note, Reason
from webhook.model.objects import PodSpec
from webhook.model.pods import POD_LEVEL, Sizes, amounts_by_name, container_total
from webhook.model.record import Record
from webhook.resources import LIMITS, REQUESTS, Key, Nanos, ResourceProperties, round_down
from webhook.sizing.inputs import Group, Placement
from webhook.sizing.result import Result, with_sizes_and_notes
from webhook.sizing.rules import repairs
from webhook.sizing.rules.split import split_budget


def as_defaulted_first(spec: PodSpec, current: Sizes, declared: Sizes, record: Record | None) -> Sizes:
    """The same declared values whether the API server defaults them before webhooks, or from 1.37 after."""
    if record and (recorded := record.containers.get(POD_LEVEL)):
        late = [key for key in filled_in_late(spec, current) if key not in recorded.written]
        return declared | {POD_LEVEL: declared[POD_LEVEL].taking(late, ResourceProperties())}
    return with_pod_level_defaults(spec, declared)


def filled_in_late(spec: PodSpec, sizes: Sizes) -> list[Key]:
    """The pod-level values that are just what 1.37 would fill in."""
    defaults = late_pod_level_defaults(spec, sizes)
    return [key for key in defaults.keys() if defaults.find(key) == sizes[POD_LEVEL].find(key)]


def with_late_defaults(spec: PodSpec, wanted: Sizes, current: Sizes) -> Sizes:
    """Keeps what the API server has filled in, and would fill in again."""
    if POD_LEVEL not in wanted:
        return wanted
    filled = wanted | {POD_LEVEL: current[POD_LEVEL] | wanted[POD_LEVEL]}
    return wanted | {POD_LEVEL: wanted[POD_LEVEL].taking(filled_in_late(spec, filled), filled[POD_LEVEL])}


def taking_the_budget(placement: Placement, group: Group) -> Group:
    """A declared pod-level value takes the pod's whole budget. It covers excluded containers too."""
    pod = placement.declared.get(POD_LEVEL)
    if pod is None or group.rule.container or not pod.amount(group.rule.key):
        return group
    return Group(group.rule, [POD_LEVEL], [], [], covered=group.sharing)


def covered_share(placement: Placement, group: Group, budget: Nanos, unit: int) -> tuple[Group, int]:
    """The covered containers that declare a value, and their budget: scaled by the pod's factor."""
    key = group.rule.key
    weights = amounts_by_name(placement.declared, group.covered, key)
    scaled = sum(weights.values()) * budget // placement.declared[POD_LEVEL].amount(key)
    return replace(group, weights=weights), round_down(scaled, unit)


def scale_containers(
    placement: Placement, group: Group, sizes: Sizes, budget: int, unit: int
) -> tuple[Sizes, list[Note]]:
    if not group.covered:
        return sizes, []
    covered, budget = covered_share(placement, group, budget, unit)
    return split_budget(placement, covered, sizes, budget, unit) if covered.weights else (sizes, [])


def cover_containers(placement: Placement, result: Result) -> Result:
    """The pod's request is at least its containers' total, and its limit at least any container's."""
    if POD_LEVEL not in result.wanted:
        return result
    sizes, notes = result.wanted, []
    for resource in sorted(result.resources):
        pod, request_key, limit_key = sizes[POD_LEVEL], (REQUESTS, resource), (LIMITS, resource)
        request, total = pod.find(request_key), container_total(placement.spec, sizes, request_key)
        if request is not None and total > request:
            if placement.declared[POD_LEVEL].find(request_key) not in (None, request):
                cause = f"the pod-level {resource} request passes its budget, to cover the containers"
                notes.append(Note(Reason.OVER_BUDGET, cause, resource))
            pod = repairs.sized_to(pod, request_key, total)
        if limit_key in pod:
            highest = max([size.amount(limit_key) for size in (pod, *sizes.values())])
            is_no_limit = highest and not pod.amount(limit_key) and placement.limits.allows_no_limit(resource)
            pod = pod.without(limit_key) if is_no_limit else pod.with_amount(limit_key, highest)
        sizes = repairs.repair(placement, sizes | {POD_LEVEL: pod}, resource, [POD_LEVEL])
    return with_sizes_and_notes(result, with_pod_level_defaults(placement.spec, sizes), notes)


def write_defaults(placement: Placement, result: Result) -> Result:
    """What the API server would default from our values, we write ourselves, so that the record has it."""
    if POD_LEVEL not in result.wanted or not result.resources:
        return result
    return with_sizes_and_notes(result, with_pod_level_defaults(placement.spec, result.wanted))
