"""The opted-in pods whose size is not the wanted one, and why."""

import logging
from collections import defaultdict

import msgspec
from msgspec.structs import replace

from webhook.cluster.kinds import NOT_TERMINATED, PODS
from webhook.cluster.source import Source
from webhook.model.nodes import Amounts, NodeShape
from webhook.model.objects import Pod, Resources
from webhook.model.pods import properties_of, resources_of, room_for, sizes_of
from webhook.model.state import ClusterState
from webhook.resize.decision import Decision, Verdict, decide
from webhook.resize.holds import Hold
from webhook.resize.pod import RESIZABLE_KEYS, LivePod, owner_of, started, statuses
from webhook.sizing.record import read_history

log = logging.getLogger(__name__)

DUE = "resize-due"
_DUE_MESSAGE = (
    "the resizer can do it in place; if this lasts, see the pod's Events and whether the resizer runs"
)
_HINT = {"fieldSelector": NOT_TERMINATED}


class ContainerSize(msgspec.Struct):
    name: str
    actual: Resources
    wanted: Resources | None
    """None where bad settings or a missing node leave it unknown."""


class Cause(msgspec.Struct):
    reason: str
    message: str


class Finding(msgspec.Struct):
    namespace: str
    name: str
    node: str
    reason: str
    """That of the first cause."""
    causes: list[Cause]
    containers: list[ContainerSize]

    def lead_with(self, cause: Cause) -> None:
        self.reason, self.causes[0] = cause.reason, cause


def audit(source: Source, namespace: str = "") -> list[Finding]:
    """Of one namespace, or of all. By namespace and name."""
    state = source.fill(ClusterState())
    findings: list[Finding] = []
    cramped: list[LivePod] = []
    waiting: defaultdict[str, list[Finding]] = defaultdict(list)
    halted_by: dict[str, str] = {}

    def judge(pod: LivePod, decision: Decision) -> None:
        if decision.halts(read_history(pod.metadata.annotations)):
            halted_by[owner_of(pod)] = pod.metadata.name
        if decision.verdict in (Verdict.RESIZE, Verdict.HELD):
            findings.append(_finding(pod, decision))
        if decision.verdict is Verdict.RESIZE and started(pod):
            waiting[owner_of(pod)].append(findings[-1])

    def look_at(pod: LivePod) -> None:
        sizes_of(pod.spec)  # a bad quantity in a file is an error, where sizing would pass over the pod
        decision = decide(pod, state)
        if decision.could_grow and pod.spec.node_name:
            cramped.append(pod)
        else:
            judge(pod, decision)

    if not source.read(PODS.read_as(LivePod), look_at, namespace, _HINT):
        log.warning("the snapshot holds no Pods")
    elif not state.namespaces:
        log.warning("the snapshot holds no Namespaces, so none counts as labelled")
    for pod, room in zip(cramped, _rooms(source, state, cramped), strict=True):
        judge(pod, decide(pod, state, room))
    for owner, culprit in halted_by.items():
        for finding in waiting[owner]:
            finding.lead_with(Cause(Hold.HALTED.value, Hold.HALTED.explained(culprit)))
    return sorted(findings, key=lambda finding: (finding.namespace, finding.name))


def _rooms(source: Source, state: ClusterState, pods: list[LivePod]) -> list[Amounts]:
    """For `fit`. A second pass, since keeping every pod of the first would cost far more."""
    nodes = [state.nodes[pod.spec.node_name] for pod in pods]
    indexes = defaultdict(list)
    for index, node in enumerate(nodes):
        indexes[node.name].append(index)

    def deduct(neighbour: Pod) -> None:
        for index in indexes.get(neighbour.spec.node_name, ()):
            left = room_for(pods[index].metadata, nodes[index], [neighbour])
            if neighbour.metadata.key != pods[index].metadata.key:
                nodes[index] = replace(nodes[index], shape=NodeShape(left, {}))

    if pods:
        source.read(PODS, deduct, hint=_HINT)
    return [node.shape.allocatable for node in nodes]


def _finding(pod: LivePod, decision: Decision) -> Finding:
    causes = [Cause(hold.value, hold.explained(detail)) for hold, detail in decision.holds.items()]
    if decision.verdict is Verdict.RESIZE:
        causes.insert(0, Cause(DUE, _DUE_MESSAGE))
    reported, containers = statuses(pod), []
    for name, size in decision.current.items():
        actual = size.copy()
        if name in reported and reported[name].resources is not None:  # the spec may be ahead of the kubelet
            running = properties_of(reported[name].resources)
            for key in RESIZABLE_KEYS:
                if running.nanos.get(key, 0) != actual.nanos.get(key, 0):
                    actual.take(key, running)
        wanted = resources_of(decision.wanted[name]) if decision.wanted else None
        containers.append(ContainerSize(name, resources_of(actual), wanted))
    meta = pod.metadata
    return Finding(meta.namespace, meta.name, pod.spec.node_name, causes[0].reason, causes, containers)
