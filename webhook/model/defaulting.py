"""What the API server fills in before a webhook sees a pod, and again after its patch."""

from msgspec.structs import replace

from webhook.model.limit_ranges import NamespaceLimits
from webhook.model.names import CPU, HUGE_PAGES, MEMORY
from webhook.model.objects import Pod, PodSpec
from webhook.model.pods import POD_LEVEL, Sizes, container_total, sizes_of, with_sizes
from webhook.resources import LIMITS, MILLI, REQUESTS, ResourceProperties, round_up


def defaulted(template: Pod, limits: NamespaceLimits) -> Pod:
    """The pod that the webhook would see for this template."""
    sizes = {}
    for name, size in sizes_of(template.spec).items():
        rounded = ResourceProperties({key: round_up(size.amount(key), MILLI) for key in size.keys()})
        sizes[name] = rounded if name == POD_LEVEL else with_default_requests(rounded)
    sizes = with_pod_level_defaults(template.spec, sizes)
    sizes = {name: size if name == POD_LEVEL else limits.defaults | size for name, size in sizes.items()}
    return replace(template, spec=with_sizes(template.spec, sizes))


def with_default_requests(size: ResourceProperties) -> ResourceProperties:
    """A missing request copies the limit."""
    for limit in size.only(LIMITS):
        if (REQUESTS, limit.resource) not in size:
            size = size.with_amount((REQUESTS, limit.resource), limit.nanos)
    return size


def with_pod_level_defaults(spec: PodSpec, sizes: Sizes) -> Sizes:
    """As Kubernetes 1.34 fills them in."""
    pod = sizes.get(POD_LEVEL)
    if not pod:
        return sizes
    held = dict.fromkeys(key for name, size in sizes.items() if name != POD_LEVEL for key in size.keys())
    for key in held:
        is_page_limit = key[0] is LIMITS and key[1].startswith(HUGE_PAGES)
        if is_page_limit and key not in pod and (REQUESTS, key[1]) not in pod:
            pod = pod.with_amount(key, container_total(spec, sizes, key))
    if pod.only(LIMITS):
        for key in ((REQUESTS, CPU), (REQUESTS, MEMORY)):
            if key in held and key not in pod:
                pod = pod.with_amount(key, container_total(spec, sizes, key))
    return sizes | {POD_LEVEL: with_default_requests(pod)}


def late_pod_level_defaults(spec: PodSpec, sizes: Sizes) -> ResourceProperties:
    """The pod-level values that Kubernetes 1.37 may fill in after all webhooks, where they are missing."""
    defaults = ResourceProperties()
    for resource in (CPU, MEMORY):
        request, limit = (REQUESTS, resource), (LIMITS, resource)
        defaults = defaults.with_amount(request, container_total(spec, sizes, request))
        if all(limit in size for name, size in sizes.items() if name != POD_LEVEL):
            highest = max(container_total(spec, sizes, limit), sizes[POD_LEVEL].amount(request))
            defaults = defaults.with_amount(limit, highest)
    return defaults
