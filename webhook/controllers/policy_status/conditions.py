"""A policy's status: whether it is valid, which pods it reaches, and whether they have their size."""

from collections import Counter
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from webhook.controllers.pacing import timestamp
from webhook.controllers.policy_status.progress import Stage
from webhook.model.names import LABEL
from webhook.model.objects import Fields, Meta, Object
from webhook.model.state import ClusterState
from webhook.settings.policies import matching_policies

_CONVERGED = "Converged"


class PolicyCondition(Fields):
    type: str
    status: str
    reason: str
    message: str
    last_transition_time: str = ""
    observed_generation: int = 0


# These two are sent as a merge patch, where a field that is left out keeps its old value.
class PodCounts(Fields, omit_defaults=False):
    sized: int = 0
    waiting: int = 0
    held: int = 0
    halted: int = 0


class PolicyStatus(Fields, omit_defaults=False):
    observed_generation: int = 0
    conditions: tuple[PolicyCondition, ...] = ()
    pods: PodCounts | None = None


class PolicyWithStatus(Object):
    status: PolicyStatus = msgspec.field(default_factory=PolicyStatus)


@dataclass
class Reach:
    """Of the opted-in pods that one policy selects."""

    winners: set[str] = field(default_factory=set)
    """The policies that they get."""
    stages: Counter[Stage | None] = field(default_factory=Counter)
    """Of those that get this one. None counts the pods that the resizer has not looked at."""


def status_of(
    policy: PolicyWithStatus, problems: str, reach: Reach, state: ClusterState, *, resize: bool
) -> PolicyStatus:
    meta, old = policy.metadata, policy.status
    if problems:
        valid = PolicyCondition("Valid", "False", "BadSetting", problems)
        active = PolicyCondition(
            "Active", "False", "Invalid", f"it sizes no pod until this is fixed: {problems}"
        )
    else:
        valid = PolicyCondition("Valid", "True", "Valid", "its settings parse")
        active = _active(meta, reach.winners or _wider(meta, state), state)
    counts, converged = _convergence(policy, active, reach.stages, resize)
    # A condition keeps its time for as long as it stays true, or false.
    since = {(each.type, each.status): each.last_transition_time for each in old.conditions}
    conditions = tuple(
        replace(
            each,
            last_transition_time=since.get((each.type, each.status)) or timestamp(),
            observed_generation=meta.generation,
        )
        for each in (valid, active, converged)
    )
    return PolicyStatus(meta.generation, conditions, counts)


def _active(meta: Meta, winners: set[str], state: ClusterState) -> PolicyCondition:
    if others := winners - {meta.name}:
        cause = f"the pods that it selects get the policy {min(others)}, which comes first by name"
        if meta.name in winners:
            return PolicyCondition("Active", "True", "PartlyShadowed", f"some of {cause}")
        return PolicyCondition("Active", "False", "Shadowed", cause)
    if winners:
        return PolicyCondition("Active", "True", "Applied", "it sizes the pods that it selects")
    if state.namespaces.get(meta.namespace):
        return PolicyCondition("Active", "True", "NoPods", "it selects no opted-in pod at present")
    cause = "neither its namespace nor any pod that it selects has opted in"
    return PolicyCondition("Active", "False", "Unreachable", f"{cause}; label one of them {LABEL}=true")


def _wider(meta: Meta, state: ClusterState) -> set[str]:
    """With no pod to go by: the first earlier policy that asks for nothing that this one does not."""
    selector = state.policies[meta.key].selector
    sample = {
        each.key: (each.values or ("",))[0]
        for each in selector.match_expressions
        if each.operator in ("In", "Exists")
    }
    for other in matching_policies(state, meta.namespace, sample | selector.match_labels):
        theirs = other.spec.selector
        if (
            other.name < meta.name
            and theirs.match_labels.items() <= selector.match_labels.items()
            and all(each in selector.match_expressions for each in theirs.match_expressions)
        ):
            return {other.name}
    return set()


def _convergence(
    policy: PolicyWithStatus, active: PolicyCondition, stages: Counter[Stage | None], resize: bool
) -> tuple[PodCounts | None, PolicyCondition]:
    if active.status == "False":
        return None, PolicyCondition(_CONVERGED, "False", active.reason, "it sizes no pod")
    old = policy.status
    if stages[None]:
        # The resizer needs a moment for a new pod, and a new leader for all. The status must not flap.
        if (
            resize
            and old.pods not in (None, PodCounts())
            and old.observed_generation == policy.metadata.generation
        ):
            for condition in old.conditions:
                if condition.type == _CONVERGED:
                    return old.pods, condition
        message = "the resizer is off, or has not looked at all its pods yet"
        return None, PolicyCondition(_CONVERGED, "Unknown", "NotChecked", message)
    counts = PodCounts(stages[Stage.SIZED], stages[Stage.WAITING], stages[Stage.HELD], stages[Stage.HALTED])
    for count, reason, message in (
        (counts.halted, "Halted", "cuts are halted for some of its pods; `nodeshare audit` says why"),
        (counts.held, "Held", "some of its pods cannot get their size in place; `nodeshare audit` says why"),
        (counts.waiting, "Waiting", "some of its pods wait for a resize"),
    ):
        if count:
            return counts, PolicyCondition(_CONVERGED, "False", reason, message)
    return counts, PolicyCondition(_CONVERGED, "True", _CONVERGED, "all its pods have their size")
