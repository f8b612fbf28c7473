"""What the resizer will do about a plan, by its own decision."""

import time

from msgspec.structs import replace

from webhook.model.live import ContainerState, ContainerStatus, LiveMeta, LivePod, LiveStatus, Running
from webhook.model.names import DECLARED
from webhook.model.nodes import Node
from webhook.model.objects import Container, Resources
from webhook.model.pods import Sizes, is_sidecar, sizes_of, with_sizes
from webhook.model.record import write_record
from webhook.model.state import ClusterState
from webhook.reports.plan.outcomes import Outcome, Outcomes
from webhook.reports.plan.result import PlanNote, PlanReason, Rollout
from webhook.resize.decision import Decision, barred, decide
from webhook.resize.goal import goal_of
from webhook.resize.holds import Holds
from webhook.resize.in_place import in_place
from webhook.resources import Key, Nanos
from webhook.sizing import Result

_TEMPLATE = "a change to the pod template reaches only new pods"
_NO_CAUSE = "the resizer ignores small differences, and takes nothing back when a node fills up"
_UNCHANGED = Rollout((), (), ())


def rollout(pods: list[LivePod], planned: Result, state: ClusterState) -> Rollout:
    """For a workload's pods on one node. `state` holds the planned policies, and gets the resized pods."""
    reached: dict[str, bool] = {}
    why: list[str] = []
    for pod in pods:
        current = sizes_of(pod.spec)
        if current == planned.wanted:
            continue
        pod = _taken_as_running(pod)
        decision = decide(pod, state, time.time())
        target = decision.target or current
        for name, key in _values(current, planned.wanted):
            now, goal, resized = (_value(sizes, name, key) for sizes in (current, planned.wanted, target))
            if now != goal:
                value = f"{name} {key[0]}.{key[1]}"
                reached[value] = reached.get(value, True) and resized == goal
                why += _causes(decision, planned) if resized != goal else ()
        if target != current:  # the next workload's pod finds that much less room
            state.pods.put(replace(pod, spec=with_sizes(pod.spec, target)))
    if not reached:
        return _UNCHANGED
    return Rollout(
        in_place=tuple(value for value in reached if reached[value]),
        new_pods=tuple(value for value in reached if not reached[value]),
        why=tuple(dict.fromkeys(why)),
    )


def after_binding(
    sizes: Outcomes, admitted: Outcome, wanted: Outcome, node: Node, state: ClusterState
) -> tuple[Outcome, list[PlanNote]]:
    """How far the resizer takes a pod that was admitted without a node. `admitted` itself where it cannot."""
    if not sizes.prepared or admitted.resources == wanted.resources:
        return wanted, []
    template, start = sizes.prepared.pod, admitted.result.wanted
    meta = template.metadata
    annotations = meta.annotations | {DECLARED: write_record(admitted.result.record(start))}
    pod = LivePod(
        LiveMeta(namespace=meta.namespace, labels=meta.labels, annotations=annotations),
        replace(with_sizes(template.spec, start), node_name=node.name),
        LiveStatus(),
    )
    goal = goal_of(_taken_as_running(pod), state)
    if goal is None:
        return admitted, []
    target = in_place(goal, wanted.result.wanted)
    holds: Holds = {bar: ""} if (bar := barred(goal, state)) else target.holds
    if bar or target.sizes == start:
        outcome, start_of_note = admitted, "pods keep the size that they are admitted with"
    else:
        outcome = sizes.of(replace(wanted.result, wanted=target.sizes))
        start_of_note = "pods keep some values that they are admitted with"
    # A hold's way out, such as a new pod, does not help here: that pod would be admitted alike.
    return outcome, [PlanNote(PlanReason.NOT_RESIZED, f"{start_of_note}: {hold.cause}") for hold in holds]


def _causes(decision: Decision, planned: Result) -> list[str]:
    result = decision.result
    same = result and (result.declared, result.settings.digest) == (planned.declared, planned.settings.digest)
    if not same and decision.wanted != planned.wanted:
        return [_TEMPLATE]
    return [hold.explained(detail) for hold, detail in decision.holds.items()] or [_NO_CAUSE]


def _taken_as_running(pod: LivePod) -> LivePod:
    """A pod that was written by hand says nothing of its containers."""
    if pod.status.container_statuses or pod.status.phase not in ("", "Running"):
        return pod

    def running(container: Container) -> ContainerStatus:
        state = ContainerState(Running())
        return ContainerStatus(
            container.name, True, state=state, resources=container.resources or Resources()
        )

    status = replace(
        pod.status,
        phase="Running",
        container_statuses=tuple(map(running, pod.spec.containers)),
        init_container_statuses=tuple(map(running, filter(is_sidecar, pod.spec.init_containers))),
    )
    return replace(pod, status=status)


def _values(*all_sizes: Sizes) -> list[tuple[str, Key]]:
    return sorted({(name, key) for sizes in all_sizes for name, size in sizes.items() for key in size.nanos})


def _value(sizes: Sizes, name: str, key: Key) -> Nanos | None:
    return sizes[name].find(key) if name in sizes else None
