"""What the API server fills in before a webhook sees a pod, and again after its patch."""

from msgspec.structs import replace

from webhook.model.limit_ranges import NamespaceLimits
from webhook.model.names import CPU, HUGE_PAGES, MEMORY
from webhook.model.objects import Pod, PodSpec
from webhook.model.pods import POD_LEVEL, Sizes, container_total, sizes_of, with_sizes
from webhook.resources import LIMITS, MILLI, REQUESTS, ResourceProperties, round_up


def defaulted(template: Pod, limits: NamespaceLimits) -> Pod:
    """The pod that the webhook would see for this template."""
    sizes = sizes_of(template.spec)
    for name, size in sizes.items():
        size.nanos = {key: round_up(nanos, MILLI) for key, nanos in size.nanos.items()}
        if name != POD_LEVEL:
            default_requests(size)
    default_pod_level(template.spec, sizes)
    for name, size in sizes.items():
        if name != POD_LEVEL:
            size.nanos = limits.defaults.nanos | size.nanos
    return replace(template, spec=with_sizes(template.spec, sizes))


def default_requests(size: ResourceProperties) -> None:
    """A missing request copies the limit."""
    for (side, resource), nanos in list(size.nanos.items()):
        if side is LIMITS:
            size.nanos.setdefault((REQUESTS, resource), nanos)


def default_pod_level(spec: PodSpec, sizes: Sizes) -> None:
    pod = sizes.get(POD_LEVEL)
    if not pod:
        return
    held = dict.fromkeys(key for name, size in sizes.items() if name != POD_LEVEL for key in size.nanos)
    for side, resource in held:
        if side is LIMITS and resource.startswith(HUGE_PAGES) and (REQUESTS, resource) not in pod.nanos:
            pod.nanos.setdefault((side, resource), container_total(spec, sizes, (side, resource)))
    if any(side is LIMITS for side, _ in pod.nanos):
        for key in ((REQUESTS, CPU), (REQUESTS, MEMORY)):
            if key in held:
                pod.nanos.setdefault(key, container_total(spec, sizes, key))
        default_requests(pod)
