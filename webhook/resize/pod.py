"""A pod after admission: what its kubelet reports, and who has resized it."""

from webhook.model.live import DEFERRED as DEFERRED
from webhook.model.live import INFEASIBLE as INFEASIBLE
from webhook.model.live import MANAGER as MANAGER
from webhook.model.live import READY, RESIZE_PENDING, ContainerStatus
from webhook.model.live import RESIZE_IN_PROGRESS as RESIZE_IN_PROGRESS
from webhook.model.live import LivePod as LivePod
from webhook.model.live import kubelet_answer as kubelet_answer
from webhook.model.names import CPU, MEMORY
from webhook.model.pods import Sizes, long_running, properties_of
from webhook.resources import SIDES
from webhook.sizing.record import Probation, Record

RESIZABLE = (CPU, MEMORY)
RESIZABLE_KEYS = [(side, resource) for resource in RESIZABLE for side in SIDES]


def owner_of(pod: LivePod) -> str:
    """Equal for the pods that take turns. A bare pod is its own owner."""
    meta = pod.metadata
    return f"{meta.namespace}/{meta.owner.uid if meta.owner else meta.name}"


def statuses(pod: LivePod) -> dict[str, ContainerStatus]:
    """Of the containers and native sidecars that the kubelet has reported on."""
    names = {container.name for container in long_running(pod.spec)}
    reported = (*pod.status.container_statuses, *pod.status.init_container_statuses)
    return {each.name: each for each in reported if each.name in names}


def started(pod: LivePod) -> set[str]:
    """The containers that may be running. Once the pod has left Pending, any of them may."""
    if pod.status.phase in ("", "Pending"):
        return {name for name, each in statuses(pod).items() if each.state.running is not None}
    return {container.name for container in long_running(pod.spec)}


def is_ready(pod: LivePod) -> bool:
    """By the pod's condition or, where none is reported, by its containers."""
    if any(each.type == READY for each in pod.status.conditions):
        return bool(pod.status.condition(READY))
    reported = statuses(pod).values()
    return bool(reported) and all(each.ready for each in reported)


def is_confirmed(pod: LivePod, current: Sizes) -> bool:
    """Whether the containers run with what the spec says."""
    reported = statuses(pod)
    if not reported or pod.status.condition(RESIZE_PENDING) or pod.status.condition(RESIZE_IN_PROGRESS):
        return False
    for name, status in reported.items():
        if status.resources is not None or status.state.running is not None:
            actual, spec = properties_of(status.resources).nanos, current[name].nanos
            if any(actual.get(key, 0) != spec.get(key, 0) for key in RESIZABLE_KEYS):
                return False
    return True


def is_resized_by_other(pod: LivePod, current: Sizes, record: Record | None) -> bool:
    """The API server's own note of it lasts even if the values are put back, and needs no record."""
    if any(each.is_other_resizer for each in pod.metadata.managed_fields):
        return True
    return any(
        current[name].nanos.get(key)
        not in [ours.nanos.get(key) for ours in (entry.written, entry.target) if ours is not None]
        for name, entry in (record or {}).items()
        if name in current
        for key in RESIZABLE_KEYS
    )


def probation_of(pod: LivePod, now: int) -> Probation | None:
    """None for a pod that has not started: it begins at its new size, as if admitted with it."""
    if not started(pod):
        return None
    restarts = 0
    for each in statuses(pod).values():
        crashed = each.state.running is None and (each.state.terminated or each.last_state.terminated)
        restarts += each.restart_count + bool(crashed)  # that restart is due with or without us
    return Probation(now, restarts, ready=is_ready(pod))


def got_worse(pod: LivePod, probation: Probation) -> bool:
    restarts = sum(each.restart_count for each in statuses(pod).values())
    return restarts > probation.restarts or (probation.ready and not is_ready(pod))
