"""The opted-in pods whose size is not the wanted one, or whose owner is halted, and why."""

import logging
import time

import msgspec
from msgspec.structs import replace

from webhook.cluster.errors import MissingPermissionError
from webhook.cluster.kinds import HALTS, NOT_TERMINATED, PODS
from webhook.cluster.pods import read_pods
from webhook.cluster.source import Source
from webhook.model.halts import HALT_LABEL, ConfigMap, Halt, find_halt, owner_of
from webhook.model.live import LivePod
from webhook.model.names import DECLARED
from webhook.model.objects import Meta, Resources
from webhook.model.pods import Sizes, resources_of, sizes_of
from webhook.model.record import read_record, recover_declared
from webhook.model.selectors import selects
from webhook.model.state import ClusterState
from webhook.model.trim import trimmed_pod
from webhook.reports.full_sizes import FullSizes
from webhook.reports.lookup import parse_selector
from webhook.resize.decision import Decision, Verdict, decide
from webhook.resize.harm import explained, lift_command
from webhook.resize.holds import Hold, replace_command
from webhook.resize.kubelet import in_force

log = logging.getLogger(__name__)

DUE = "resize-due"
NOT_OPTED_IN = "not-opted-in"
_MESSAGES = {
    DUE: "the resizer can do it in place, in the pod's turn or wave; if this lasts, see its owner's Events "
    "and whether the resizer runs",
    NOT_OPTED_IN: "it has opted out, but still has the size that nodeshare gave it; recreate the pod",
}
_NEED_A_NEW_POD = (Hold.OOM_KILLED, Hold.HARMED, Hold.STALE_CGROUP)


class ContainerFinding(msgspec.Struct):
    name: str
    actual: Resources
    wanted: Resources | None
    """None where bad settings or a missing node leave it unknown."""


class Cause(msgspec.Struct, omit_defaults=True):
    reason: str
    message: str
    command: str = ""
    """It replaces the pod, or lifts the halt."""


class Finding(msgspec.Struct):
    namespace: str
    name: str
    node: str
    reason: str
    """That of the first cause."""
    causes: list[Cause]
    containers: list[ContainerFinding]
    workload: str
    """As kubectl spells it: `daemonset/agent`."""


def audit(source: Source, namespace: str = "", selector: str = "") -> list[Finding]:
    """Of one namespace or of all, and of the pods that a label selector selects. By namespace and name."""
    labels, now = parse_selector(selector), time.time()
    state = source.fill(ClusterState())
    stored_in = read_halts(source, state)
    findings: list[Finding | None] = []
    growing: list[LivePod] = []
    sizer = FullSizes()

    def look_at(pod: LivePod) -> None:
        if pod.status.terminated or not selects(labels, pod.metadata.labels):
            return
        sizes_of(pod.spec)  # a bad quantity in a file is an error, where sizing would pass over the pod
        decision = decide(pod, state, now, sizer=sizer)
        if decision.look is not None or (decision.goal and not pod.spec.node_name):
            growing.append(trimmed_pod(pod))  # its room is known only once all pods are read
        elif finding := _finding(pod, decision, state, stored_in):
            findings.append(finding)

    if namespace:
        has_pods = source.read(PODS.read_as(LivePod), look_at, namespace, {"fieldSelector": NOT_TERMINATED})
        if growing:
            read_room(source, state)
    else:
        has_pods = read_pods(source, state, look_at)
    if not has_pods:
        log.warning("the snapshot holds no Pods")
    elif not state.namespaces:
        log.warning("the snapshot holds no Namespaces, so none counts as labelled")
    findings += [_finding(pod, decide(pod, state, now, sizer=sizer), state, stored_in) for pod in growing]
    return sorted(filter(None, findings), key=lambda finding: (finding.namespace, finding.name))


def read_halts(source: Source, state: ClusterState) -> dict[str, str]:
    """Fills `state.halts`, and returns the namespace of each: nodeshare may be installed in any."""
    stored_in = {}

    def keep(stored: ConfigMap) -> None:
        meta, halt = stored.metadata, Halt.of(stored)
        if halt and meta.namespace != halt.namespace:  # nodeshare sizes no pod in its own namespace
            stored_in[meta.name] = meta.namespace
            state.halts.put(replace(stored, metadata=Meta(meta.name, namespace="any")))

    source.read(HALTS, keep, hint={"labelSelector": HALT_LABEL})
    return stored_in


def read_room(source: Source, state: ClusterState) -> None:
    try:
        read_pods(source, state)
    except MissingPermissionError:
        state.pods.whole = False
        log.warning("you may not list the pods of all namespaces, so the room on nodes is not counted")


def causes_of(
    pod: LivePod, decision: Decision, state: ClusterState, stored_in: dict[str, str]
) -> list[Cause]:
    """Why the pod is not at its wanted size, and its owner's halt. `stored_in` is from `read_halts`."""
    meta = pod.metadata
    if decision.goal is None:
        left_over = not state.opted_in(meta.namespace, meta.labels) and not meta.deletion_timestamp
        return [Cause(NOT_OPTED_IN, _MESSAGES[NOT_OPTED_IN])] if left_over and _has_our_size(pod) else []
    causes = [Cause(DUE, _MESSAGES[DUE])] if decision.verdict is Verdict.RESIZE else []
    for hold, detail in decision.holds.items():
        if hold is not Hold.HALTED:
            command = replace_command(meta) if hold in _NEED_A_NEW_POD else ""
            causes.append(Cause(hold.value, hold.explained(detail), command))
    if halt := find_halt(state.halts, meta.namespace, meta, decision.goal.grounds.settings):
        causes.append(Cause(Hold.HALTED.value, explained(halt), lift_command(halt, stored_in[halt.name])))
    return causes


def _has_our_size(pod: LivePod) -> bool:
    return DECLARED in pod.metadata.annotations and _declared(pod) != sizes_of(pod.spec)


def _declared(pod: LivePod) -> Sizes:
    return recover_declared(sizes_of(pod.spec), read_record(pod.metadata.annotations))


def _finding(
    pod: LivePod, decision: Decision, state: ClusterState, stored_in: dict[str, str]
) -> Finding | None:
    causes, meta = causes_of(pod, decision, state, stored_in), pod.metadata
    if not causes:
        return None
    current, wanted = (
        (decision.current, decision.wanted) if decision.goal else (sizes_of(pod.spec), _declared(pod))
    )
    containers = [
        ContainerFinding(name, resources_of(size), resources_of(wanted[name]) if wanted else None)
        for name, size in in_force(pod, current).items()
    ]
    return Finding(
        meta.namespace, meta.name, pod.spec.node_name, causes[0].reason, causes, containers, _workload(meta)
    )


def _workload(meta: Meta) -> str:
    owner, suffix = owner_of(meta), f"-{meta.labels.get('pod-template-hash')}"
    if owner.kind == "ReplicaSet" and owner.name.endswith(suffix):
        return f"deployment/{owner.name.removesuffix(suffix)}"
    return f"{owner.kind.lower()}/{owner.name}"
