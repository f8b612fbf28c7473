"""What a cut or a low memory limit did to a pod, and the values that it gets back."""

from enum import StrEnum
from typing import Final

from webhook.model.halts import Halt, find_halt
from webhook.model.live import LivePod
from webhook.model.names import CPU, MEMORY
from webhook.model.pods import Qos, Sizes, qos_class
from webhook.model.record import Cut, Record, Wave
from webhook.model.state import ClusterState
from webhook.resize.changes import higher_of, is_below
from webhook.resize.goal import Goal
from webhook.resize.kubelet import RESIZABLE_KEYS, exits, restarts, statuses
from webhook.resources import LIMITS, REQUESTS, Frozen, Key

WATCH_SECONDS: Final = 600  # later trouble is not put down to the cut
UNREADY_SECONDS: Final = 30  # a kubelet's restart turns pods unready for a few seconds
OOM_HALT_SECONDS: Final = 86400
HARMED_PERCENT: Final = 2  # of a large wave, a few pods restart for reasons of their own

_MEMORY_LIMIT: Final[Key] = (LIMITS, MEMORY)


class Harm(StrEnum):
    RESTART = "restart"
    EVICTION = "eviction"
    UNREADY = "unready"
    OOM_KILL = "oom-kill"


_WHAT_HAPPENED: Final[dict[str, str]] = {
    Harm.RESTART: "restarted after a cut",
    Harm.EVICTION: "was evicted by its kubelet after a cut",
    Harm.UNREADY: "turned unready after a cut",
    Harm.OOM_KILL: "was OOM-killed under a memory limit that nodeshare set below the declared one",
}


class OomKill(Frozen):
    container: str
    at: float
    """0 where the status does not say."""
    superseded: bool
    """The settings have been edited since the pod got that limit, and give a higher one."""


def cut_under_watch(record: Record, current: Sizes) -> Cut | None:
    """The last cut of a pod that was Ready, unless it was never sent or its harm is already recorded."""
    cut, probation = record.cut, record.probation
    if probation is not None and probation.failed:  # 0.1.0 halted the owner for this pod
        return Cut(record.settings, Wave(1, 1, probation.since), probation)
    if cut is None or cut.harm or not cut.probation.ready:
        return None
    return None if cut.probation == probation and not record.was_sent(current) else cut


def harm_of(pod: LivePod, cut: Cut, now: float, unready_since: float | None) -> Harm | None:
    deadline = cut.probation.since + WATCH_SECONDS
    if cut.probation.failed:
        return Harm.RESTART if restarts(pod) > cut.probation.restarts else Harm.UNREADY
    if pod.status.phase == "Failed" and pod.status.reason == "Evicted":
        return Harm.EVICTION if now <= deadline else None
    if pod.metadata.deletion_timestamp or pod.status.terminated:
        return None
    if restarts(pod) > cut.probation.restarts and min(now, max(exits(pod), default=now)) <= deadline:
        return Harm.RESTART
    if unready_since is not None and unready_since <= min(deadline, now - UNREADY_SECONDS):
        return Harm.UNREADY
    return None


def halts_owner(wave: Wave, harmed_pods: int) -> bool:
    return wave.number <= 1 or harmed_pods * 100 > wave.size * HARMED_PERCENT


def is_halted(goal: Goal, state: ClusterState) -> bool:
    """A pod with no node yet may get the settings of any override."""
    if not state.halts:
        return False
    meta, digests = goal.pod.metadata, {goal.grounds.settings} if goal.node else goal.all_settings()
    return any(find_halt(state.halts, meta.namespace, meta, digest) is not None for digest in digests)


def explained(halt: Halt) -> str:
    return (
        f"pod {halt.pod} {_WHAT_HAPPENED.get(halt.reason, 'was harmed')}, so no pod is cut, and new pods get "
        "at least their declared values; correct the settings. Only if they are not to blame, lift the halt"
    )


def lift_command(halt: Halt, stored_in: str) -> str:
    return f"kubectl -n {stored_in} delete configmap {halt.name}"


def before_harm(goal: Goal) -> Sizes:
    """The values that a harmed pod had before its cut, where they are higher than those that it has now."""
    if goal.record.cut is None or not goal.record.cut.harm:
        return goal.current
    sizes, key = (
        higher_of(goal.current, goal.current | goal.record.before_cut(), RESIZABLE_KEYS),
        (LIMITS, CPU),
    )
    whole_node = goal.node.shape.allocatable.get(CPU, 0) if goal.node else 0
    for name, size in goal.current.items():
        if size.amount(key) and not sizes[name].amount(key):  # a resize cannot remove the limit that it added
            sizes[name] = sizes[name].with_amount(key, max(size.amount(key), whole_node))
    return sizes


def oom_kill(goal: Goal, now: float) -> OomKill | None:
    """The last kill under a memory limit that we set below declared."""
    probation, kills = goal.record.probation, []
    raised_at = probation.since if probation and MEMORY in probation.resources else 0
    for name, status in statuses(goal.pod).items():
        ended, size = status.state.terminated or status.last_state.terminated, goal.current[name]
        if ended is None or ended.reason != "OOMKilled":
            continue
        at = ended.finished_at.timestamp() if ended.finished_at else 0.0
        is_ours = is_below(size, goal.declared[name], _MEMORY_LIMIT)
        is_past = at != 0 and (at < raised_at or at < now - OOM_HALT_SECONDS)
        if is_ours and not is_past:
            edited = goal.record.settings not in goal.all_settings()
            kills.append(OomKill(name, at, edited and is_below(size, goal.sizes[name], _MEMORY_LIMIT)))
    return max(kills, key=lambda kill: kill.at, default=None)


def with_declared_memory(goal: Goal, sizes: Sizes) -> Sizes:
    guaranteed = qos_class(goal.current) is Qos.GUARANTEED
    return higher_of(
        sizes, goal.declared, [(REQUESTS, MEMORY), _MEMORY_LIMIT] if guaranteed else [_MEMORY_LIMIT]
    )
