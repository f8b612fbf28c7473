"""How a pod's record changes with each resize, and with what came of it."""

from typing import Final

from msgspec.structs import replace

from webhook.model.pods import Sizes, differing
from webhook.model.record import ContainerRecord, Cut, Probation, Record, Wave
from webhook.resize.changes import Change, changed_resources
from webhook.resize.decision import Decision, Verdict
from webhook.resize.goal import Goal
from webhook.resize.harm import Harm, before_harm
from webhook.resize.holds import Hold
from webhook.resize.kubelet import is_ready, restarts, stale_cgroup
from webhook.resources import LIMITS

MAX_REJECTIONS: Final = 6  # two targets, each whole and in its two parts
_SHORT: Final = (Hold.NO_ROOM, Hold.QUOTA, Hold.DEFERRED)


def after_resize(decision: Decision, goal: Goal, now: float, wave: Wave | None) -> Record:
    """The record once `decision.to_send` is in the pod's spec. `wave` is that of a cut."""
    old, change, sent = goal.record, decision.change, decision.to_send
    follows_settings = change in (Change.RAISE, Change.CUT, Change.UNSCHEDULABLE) or (
        change is Change.GIVE_BACK and not goal.removed
    )
    grounds = goal.grounds if follows_settings or not old.containers else old
    probation = old.probation if change is Change.UNSCHEDULABLE else _probation(decision, goal, now)
    cut, before_cut = old.cut, old.before_cut()
    if wave is not None and probation is not None:
        cut, before_cut = Cut(grounds.settings, wave, probation), goal.current
    elif cut is not None and cut.harm and (change is Change.GIVE_BACK or sent == before_harm(goal)):
        before_cut = {}

    rejections = old.rejections if grounds.settings == old.settings else ()
    if decision.rejection is not None:
        rejections = (*rejections, decision.rejection)[-MAX_REJECTIONS:]
    if change is Change.UNSCHEDULABLE:
        waits_for_room = sent != goal.sizes
    else:
        waits_for_room = change is Change.GIVE_BACK or any(hold in decision.holds for hold in _SHORT)
    # A resize of running containers repairs the pod's cgroup for the resources that it changes.
    repaired = [] if change is Change.TAKE_BACK else changed_resources(goal.current, sent)
    return replace(
        grounds,
        containers=_containers(goal, sent, before_cut),
        bound_later=old.bound_later or goal.node is None,
        waits_for_room=waits_for_room,
        probation=probation,
        cut=cut,
        rejections=rejections,
        stale_cgroup=tuple(each for each in stale_cgroup(goal.pod, old) if each not in repaired),
    )


def underway(goal: Goal, after: Record, target: Sizes) -> Record:
    """The record before the resize is sent. The present values count as written, whatever they were."""
    before_cut = goal.record.before_cut() | after.before_cut()
    containers = {
        name: ContainerRecord(goal.declared[name], size, target[name], before_cut.get(name))
        for name, size in goal.current.items()
        if size or goal.declared[name] or target[name]
    }
    return replace(after, containers=containers)


def settled(goal: Goal) -> Record:
    """Closes a resize that a crash, a conflict or a refusal left underway."""
    record = replace(goal.record, containers=_containers(goal, goal.current, goal.record.before_cut()))
    if goal.record.was_sent(goal.current):
        return record
    probation, cut = record.probation, record.cut
    return replace(
        record,
        settings="",
        probation=probation and replace(probation, resources=()),
        cut=None if cut is not None and cut.probation == probation else cut,
    )


def with_harm(record: Record, cut: Cut, harm: Harm) -> Record:
    probation = record.probation and replace(record.probation, failed=False)
    return replace(record, cut=replace(cut, harm=harm.value), probation=probation)


def with_stale_cgroup(record: Record, probation: Probation) -> Record:
    return replace(record, stale_cgroup=tuple(sorted({*record.stale_cgroup, *probation.resources})))


def refreshed(decision: Decision, goal: Goal) -> Record:
    """With what must be in the record before it is needed, though the pod itself does not change.

    A removal needs `resize` and `resize-pause`. A `per` resource that drops needs the node's amounts.
    """
    record, grounds = goal.record, goal.grounds
    if not record.containers:
        return record
    unrecorded = record.bound_later and not record.node_amounts and decision.verdict is Verdict.CONVERGED
    if unrecorded and goal.result is not None and goal.result.settings.per_resources:
        record = replace(record, settings=grounds.settings, node_amounts=grounds.node_amounts)
    return replace(record, resize=grounds.resize, resize_pause=grounds.resize_pause)


def _probation(decision: Decision, goal: Goal, now: float) -> Probation:
    changed = differing(goal.current, decision.to_send)
    resources = {key[1] for key in changed}
    if decision.change is Change.TAKE_BACK:  # that target never reached a cgroup
        resources.clear()
    elif goal.record.probation is not None and Hold.IN_PROGRESS in decision.holds:
        resources.update(goal.record.probation.resources)
    return Probation(
        int(now),
        restarts(goal.pod),
        is_ready(goal.pod),
        resources=tuple(sorted(resources)),
        limits_only=all(key[0] is LIMITS for key in changed),
    )


def _containers(goal: Goal, written: Sizes, before_cut: Sizes) -> dict[str, ContainerRecord]:
    return {
        name: ContainerRecord(goal.declared[name], size, None, before_cut.get(name))
        for name, size in written.items()
        if size or goal.declared[name]
    }
