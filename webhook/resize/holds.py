"""Why a pod does not get its wanted size in place, and the way out."""

from enum import StrEnum
from typing import Final

from webhook.model.names import LABEL, PREFIX
from webhook.model.objects import Meta


class Hold(StrEnum):
    # There is no wanted size to go to.
    BAD_SETTING = "bad-setting"
    NO_NODE = "no-node"
    SETTINGS_GONE = "settings-gone"
    NOT_SIZED = "not-sized"
    PER_DROPPED = "per-dropped"
    # The pod is not ours to resize, or not yet.
    NOT_BOUND = "not-bound"
    NOT_RUNNING = "not-running"
    OPTED_OUT = "opted-out"
    RESIZED_BY_OTHER = "resized-by-other"
    NAMESPACE = "namespace-not-labelled"
    # A raise has to wait.
    NO_ROOM = "no-room"
    QUOTA = "quota"
    # Kubernetes cannot do it, or not safely.
    WINDOWS = "windows"
    BEST_EFFORT = "best-effort"
    POD_LEVEL = "pod-level-resources"
    OLD_KUBELET = "kubelet-unsupported"
    QOS_CLASS = "qos-class"
    RESTART_POLICY = "restart-policy"
    MEMORY_LIMIT = "memory-limit"
    LIMIT_DROP = "limit-drop"
    REMOVAL = "removal"
    NOT_RESIZABLE = "not-resizable"
    LIMIT_RANGE = "limit-range"
    # What came of a resize.
    REFUSED = "refused"
    INFEASIBLE = "infeasible"
    RESIZE_ERROR = "resize-error"
    DEFERRED = "deferred"
    IN_PROGRESS = "in-progress"
    UNCONFIRMED = "unconfirmed"
    STALE_CGROUP = "stale-cgroup"
    HARMED = "harmed"
    OOM_KILLED = "oom-killed"
    HALTED = "halted"

    @property
    def cause(self) -> str:
        return _TEXTS[self][0]

    def explained(self, detail: str = "") -> str:
        cause, way_out = _TEXTS[self]
        return f"{cause}{f' ({detail})' if detail else ''}; {way_out}"


Holds = dict[Hold, str]
"""Each cause with a detail, which may be empty."""


def replace_command(pod: Meta) -> str:
    return f"kubectl -n {pod.namespace} delete pod {pod.name}"


_RECREATE: Final = "recreate the pod"
_LOOKS_AGAIN: Final = "the resizer looks again every ten minutes"
_TEXTS: Final = {
    Hold.BAD_SETTING: ("its settings are bad", "correct them"),
    Hold.NO_NODE: ("its node is not known", "check that the node exists, and is in the snapshot if any"),
    Hold.SETTINGS_GONE: (
        "its policy is gone, but the SizingPolicy CRD is missing, unreadable or being deleted",
        f"bring the CRD back, or {_RECREATE}",
    ),
    Hold.NOT_SIZED: ("it keeps values that cannot be sized now", f"{_RECREATE} to get the declared ones"),
    Hold.PER_DROPPED: ("a 'per' resource dropped to 0 on its node", f"bring it back, or {_RECREATE}"),
    Hold.NOT_BOUND: ("it is not bound to its node yet", f"wait for the scheduler, or {_RECREATE}"),
    Hold.NOT_RUNNING: ("not all of its containers are running", f"wait until they run, or {_RECREATE}"),
    Hold.OPTED_OUT: (f'{PREFIX}resize is "false"', f"remove that setting, or {_RECREATE}"),
    Hold.RESIZED_BY_OTHER: ("someone else has resized it", f"{_RECREATE} to hand it back"),
    Hold.NAMESPACE: (
        "its namespace does not allow resizes",
        f"label the namespace {LABEL}=true, or {_RECREATE}",
    ),
    Hold.NO_ROOM: ("it waits for room on its node", _LOOKS_AGAIN),
    Hold.QUOTA: ("it waits for room in a ResourceQuota", _LOOKS_AGAIN),
    Hold.WINDOWS: ("a Windows pod cannot be resized", _RECREATE),
    Hold.BEST_EFFORT: ("a BestEffort pod cannot be resized", f"declare a request, or {_RECREATE}"),
    Hold.POD_LEVEL: ("a pod with pod-level resources cannot be resized", _RECREATE),
    Hold.OLD_KUBELET: ("its kubelet does not support resizes", f"upgrade the node, or {_RECREATE}"),
    Hold.QOS_CLASS: ("a resize cannot change the QoS class", _RECREATE),
    Hold.RESTART_POLICY: ("its resizePolicy would restart a container", _RECREATE),
    Hold.MEMORY_LIMIT: ("the memory limit of a running container is never lowered or added", _RECREATE),
    Hold.LIMIT_DROP: (
        "a limit of a running container is never cut to less than a quarter",
        f"check the settings, then {_RECREATE}",
    ),
    Hold.REMOVAL: ("a resize cannot remove a limit", _RECREATE),
    Hold.NOT_RESIZABLE: ("only cpu and memory can be resized", _RECREATE),
    Hold.LIMIT_RANGE: ("a LimitRange would refuse or alter the resize", _RECREATE),
    Hold.REFUSED: ("the API server does not take the resize", f"remove that cause, or {_RECREATE}"),
    Hold.INFEASIBLE: ("its node can never grant this size in place", f"change the settings, or {_RECREATE}"),
    Hold.RESIZE_ERROR: ("its kubelet could not apply this size", f"change the settings, or {_RECREATE}"),
    Hold.DEFERRED: (
        "its node has no room for the resize now",
        'free some, lower the settings or set fit: "true"',
    ),
    Hold.IN_PROGRESS: ("its kubelet has not finished the resize", "see the pod's conditions if this lasts"),
    Hold.UNCONFIRMED: (
        "its kubelet has not confirmed the resize within five minutes",
        f"check the node and the pod's conditions, or {_RECREATE}",
    ),
    Hold.STALE_CGROUP: (
        "it was resized while a container was not running, so its cgroup may still have the old size",
        _RECREATE,
    ),
    Hold.HARMED: (
        "a cut harmed it, so it gets its earlier values back and is not cut again",
        f"change the settings, or {_RECREATE}",
    ),
    Hold.OOM_KILLED: (
        "it was OOM-killed under a memory limit that nodeshare set below the declared one",
        "it gets the declared limit back if it can be resized safely; if not, recreate the pod",
    ),
    Hold.HALTED: (
        "cuts are halted for its owner",
        "change the settings, or lift the halt as `nodeshare audit` says",
    ),
}
