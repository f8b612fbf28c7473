"""The resize decision, for the resizer, `audit` and `plan` alike."""

from enum import StrEnum

import msgspec

from webhook.model.eligibility import target_node
from webhook.model.names import DECLARED, STATUS
from webhook.model.nodes import Amounts, Node
from webhook.model.notes import Note, Reason
from webhook.model.pods import Qos, Sizes, copied, qos_class, sizes_of
from webhook.model.state import ClusterState
from webhook.resize.aim import (
    could_grow,
    differing,
    ignore_wobble,
    keep_for_dropped_per,
    keep_unshrunk,
    sized_on,
    take_resource,
)
from webhook.resize.holds import Hold, Holds
from webhook.resize.in_place import InPlace
from webhook.resize.pod import (
    DEFERRED,
    INFEASIBLE,
    RESIZE_IN_PROGRESS,
    LivePod,
    is_confirmed,
    is_resized_by_other,
    kubelet_answer,
)
from webhook.sizing.pod import PreparedPod, prepare
from webhook.sizing.record import History, is_underway, read_history, read_record, recover_declared
from webhook.sizing.result import Result


class Verdict(StrEnum):
    IGNORED = "ignored"
    """Not opted in, without settings, on no node yet, or on its way out."""
    CONVERGED = "converged"
    RESIZE = "resize"
    """The target can be applied now. Holds may keep back the rest."""
    HELD = "held"
    """The pod is not its wanted size, and stays so."""


class Decision(msgspec.Struct, gc=False):
    verdict: Verdict
    current: Sizes = {}
    wanted: Sizes = {}
    """What sizing gives on the pod's node. Empty where bad settings or a missing node leave that unknown."""
    target: Sizes = {}
    """What to send. Equal to `current` unless the verdict is `RESIZE`."""
    holds: Holds = {}
    result: Result | None = None
    settings: str = ""
    """The digest for the record."""
    writable: bool = False
    """Whether the resizer may write to this pod at all."""
    unconfirmed: bool = False
    """We resized it while it ran, and its kubelet does not report that size yet."""
    could_grow: bool = False
    """With `fit`: more room on the node would raise a request."""

    def halts(self, history: History) -> bool:
        """Whether this pod stops its owner's resizes: it got worse under the settings that still apply."""
        return bool(history.probation and history.probation.failed) and history.settings == self.settings


def decide(pod: LivePod, state: ClusterState, room: Amounts | None = None) -> Decision:
    """`room` is what the other pods leave on the node. It counts only with `fit`, and None is no room."""
    meta = pod.metadata
    if meta.deletion_timestamp or pod.status.terminated or not state.opted_in(meta.namespace, meta.labels):
        return Decision(Verdict.IGNORED)
    prepared = prepare(pod, meta.namespace, state)
    if prepared is None:
        return _without_settings(pod)
    if prepared.obstacle:
        return Decision(Verdict.IGNORED)
    name = target_node(pod.spec)
    node = state.nodes.get(name)
    if problems := prepared.settings_on(node).problems:
        return _held(prepared.current, {}, {Hold.BAD_SETTING: problems[0].message})
    if not name:
        return Decision(Verdict.IGNORED)
    if node is None:
        return _held(prepared.current, {}, {Hold.NO_NODE: name})

    history = read_history(meta.annotations)
    decision, sized = _aim(prepared, node, state, room or {}, history)
    decision.unconfirmed = bool(history.probation) and not is_confirmed(pod, prepared.current)
    aim, barred = decision.target, _barred(pod, prepared, node, state)
    in_place = InPlace(pod, prepared, aim, sized)
    decision.writable = not barred
    if barred:
        decision.target = prepared.current
        if aim != prepared.current:
            decision.holds = {barred: ""} | decision.holds
    else:
        decision.target = in_place.target
    decision.holds |= in_place.holds
    if decision.target != prepared.current:
        decision.verdict = Verdict.RESIZE
        return decision
    decision.holds |= _kubelet_holds(pod, decision)
    decision.verdict = Verdict.HELD if decision.holds else Verdict.CONVERGED
    return decision


def _aim(
    prepared: PreparedPod, node: Node, state: ClusterState, room: Amounts, history: History
) -> tuple[Decision, set[str]]:
    """A decision whose target is still the whole aim, and the resources that settings size."""
    current, digest = prepared.current, prepared.settings_on(node).digest
    result, sized = sized_on(prepared, node, state, room)
    aim, fit = copied(result.wanted), prepared.settings_on(node).fit
    unshrunk = copied(sized_on(prepared, node, state, None)[0].wanted) if fit else result.wanted
    keep_unshrunk(aim, unshrunk, prepared)
    decision = Decision(Verdict.RESIZE, current, copied(aim), aim, {}, result, digest)
    if aim == current == unshrunk:
        return decision, sized

    same_settings = history.settings == digest and not is_underway(
        read_record(prepared.pod.metadata.annotations)
    )
    for _, resource in differing(aim, current):
        if resource not in sized:
            take_resource(aim, resource, current)
            decision.holds.setdefault(Hold.NOT_SIZED, _why_unsized(result.notes, resource))
    before, after = qos_class(current), qos_class(aim)
    if same_settings:
        ignore_wobble(aim, prepared, node, state, room)
    decision.holds |= keep_for_dropped_per(aim, prepared, node, same_settings=same_settings)
    if before not in (after, Qos.BEST_EFFORT):  # that class has a hold of its own
        decision.holds[Hold.QOS_CLASS] = f"{before} to {after}"
    if fit:
        if same_settings:
            ignore_wobble(unshrunk, prepared, node, state, None)
        decision.could_grow = could_grow(aim, unshrunk, prepared)
    return decision, sized


def _why_unsized(notes: tuple[Note, ...], resource: str) -> str:
    causes = (note for note in notes if note.resource == resource or note.reason is Reason.NO_SHARE)
    return next((note.message for note in causes), f"no setting names {resource}")


def _barred(pod: LivePod, prepared: PreparedPod, node: Node, state: ClusterState) -> Hold | None:
    if not prepared.settings_on(node).resize:
        return Hold.OPTED_OUT
    if is_resized_by_other(pod, prepared.current, read_record(pod.metadata.annotations)):
        return Hold.RESIZED_BY_OTHER
    if not prepared.policy and " by policy " in pod.metadata.annotations.get(STATUS, "").partition(":")[0]:
        return Hold.SETTINGS_GONE  # its annotations alone may lack the policy's bounds
    if not state.namespaces.get(pod.metadata.namespace):
        return Hold.NAMESPACE
    return None if pod.spec.node_name else Hold.NOT_BOUND


def _kubelet_holds(pod: LivePod, decision: Decision) -> Holds:
    if hold := {INFEASIBLE: Hold.INFEASIBLE, DEFERRED: Hold.DEFERRED}.get(kubelet_answer(pod)):
        return {hold: ""}
    return {Hold.IN_PROGRESS: ""} if decision.unconfirmed or pod.status.condition(RESIZE_IN_PROGRESS) else {}


def _without_settings(pod: LivePod) -> Decision:
    """A pod whose policy is gone keeps its size, though a new pod would be as declared."""
    if DECLARED in pod.metadata.annotations:
        current = sizes_of(pod.spec)
        declared = recover_declared(current, read_record(pod.metadata.annotations) or {})
        if declared != current:
            return _held(current, declared, {Hold.SETTINGS_GONE: ""})
    return Decision(Verdict.IGNORED)


def _held(current: Sizes, wanted: Sizes, holds: Holds) -> Decision:
    return Decision(Verdict.HELD, current, wanted, current, holds)
