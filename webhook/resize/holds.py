"""Why a pod does not get its wanted size in place, and the way out."""

from enum import StrEnum

from webhook.model.names import LABEL, PREFIX


class Hold(StrEnum):
    # There is no wanted size to go to.
    BAD_SETTING = "bad-setting"
    NO_NODE = "no-node"
    SETTINGS_GONE = "settings-gone"
    NOT_SIZED = "not-sized"
    PER_DROPPED = "per-dropped"
    # The pod is not ours to resize.
    NOT_BOUND = "not-bound"
    OPTED_OUT = "opted-out"
    RESIZED_BY_OTHER = "resized-by-other"
    NAMESPACE = "namespace-not-labelled"
    # Kubernetes cannot do it, or not safely.
    BEST_EFFORT = "best-effort"
    POD_LEVEL = "pod-level-resources"
    OLD_KUBELET = "kubelet-unsupported"
    QOS_CLASS = "qos-class"
    RESTART_POLICY = "restart-policy"
    MEMORY_LIMIT = "memory-limit"
    REMOVAL = "removal"
    NOT_RESIZABLE = "not-resizable"
    LIMIT_RANGE = "limit-range"
    # What came of a resize.
    REFUSED = "refused"
    INFEASIBLE = "infeasible"
    DEFERRED = "deferred"
    IN_PROGRESS = "in-progress"
    HALTED = "halted"

    def explained(self, detail: str = "") -> str:
        cause, way_out = _TEXTS[self]
        return f"{cause}{f' ({detail})' if detail else ''}; {way_out}"


_RECREATE = "recreate the pod"
_TEXTS = {
    Hold.BAD_SETTING: ("its settings are bad", "correct them"),
    Hold.NO_NODE: ("its node is not known", "check that the node exists, and is in the snapshot if any"),
    Hold.SETTINGS_GONE: ("the policy or settings that sized it are gone", f"bring them back, or {_RECREATE}"),
    Hold.NOT_SIZED: ("it keeps values that nothing sizes now", f"{_RECREATE} to get the declared ones"),
    Hold.PER_DROPPED: ("a 'per' resource dropped to 0 on its node", f"bring it back, or {_RECREATE}"),
    Hold.NOT_BOUND: ("it is not bound to its node yet", f"wait for the scheduler, or {_RECREATE}"),
    Hold.OPTED_OUT: (f'{PREFIX}resize is "false"', f"remove that setting, or {_RECREATE}"),
    Hold.RESIZED_BY_OTHER: ("someone else has resized it", f"{_RECREATE} to hand it back"),
    Hold.NAMESPACE: (
        "its namespace does not allow resizes",
        f"label the namespace {LABEL}=true, or {_RECREATE}",
    ),
    Hold.BEST_EFFORT: ("a BestEffort pod cannot be resized", f"declare a request, or {_RECREATE}"),
    Hold.POD_LEVEL: ("a pod with pod-level resources cannot be resized", _RECREATE),
    Hold.OLD_KUBELET: ("its kubelet does not support resizes", f"upgrade the node, or {_RECREATE}"),
    Hold.QOS_CLASS: ("a resize cannot change the QoS class", _RECREATE),
    Hold.RESTART_POLICY: ("its resizePolicy would restart a container", _RECREATE),
    Hold.MEMORY_LIMIT: ("the memory limit of a running container is never lowered or added", _RECREATE),
    Hold.REMOVAL: ("a resize cannot remove a request or a limit", _RECREATE),
    Hold.NOT_RESIZABLE: ("only cpu and memory can be resized", _RECREATE),
    Hold.LIMIT_RANGE: ("a LimitRange would refuse or alter the resize", _RECREATE),
    Hold.REFUSED: ("the API server does not take the resize", f"remove that cause, or {_RECREATE}"),
    Hold.INFEASIBLE: ("its node can never grant this size in place", f"lower the settings, or {_RECREATE}"),
    Hold.DEFERRED: (
        "its node has no room for the resize now",
        'free some, lower the settings or set fit: "true"',
    ),
    Hold.IN_PROGRESS: ("its kubelet has not finished the resize", "see the pod's conditions if this lasts"),
    Hold.HALTED: (
        "its owner's resizes are stopped: a resized pod restarted or turned unready",
        "change the settings, or delete that pod to go on",
    ),
}

Holds = dict[Hold, str]
"""Each cause with its first detail, which may be empty."""
