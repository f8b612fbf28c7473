"""Which workloads a plan is about."""

from collections.abc import Iterable, Sequence

from webhook.cluster.source import Source
from webhook.model.objects import SizingPolicy
from webhook.model.selectors import selects
from webhook.model.state import ClusterState
from webhook.reports.plan.custom import custom_workloads
from webhook.reports.plan.result import PlanNote, PlanReason
from webhook.reports.plan.workloads import PlannedWorkload, all_workloads, owners_of

_MADE_BY_OPERATORS = ("DaemonSet", "Deployment", "StatefulSet")


def without_owned(workloads: Iterable[PlannedWorkload]) -> list[PlannedWorkload]:
    """Each workload once, and none that another of them controls: `kubectl get all` prints both."""
    distinct = {(each.group, each.identity): each for each in workloads}.values()
    identities = {each.identity for each in distinct}
    # An operator may name what it makes after its own object, even with the same kind.
    return [each for each in distinct if identities.isdisjoint({*owners_of(each.metadata)} - {each.identity})]


def selected_workloads(
    source: Source, state: ClusterState, policies: Sequence[SizingPolicy]
) -> tuple[list[PlannedWorkload], list[PlanNote]]:
    """The workloads that the policies select, and a note on each owner of selected pods that we lack."""
    namespaces = sorted({policy.metadata.namespace for policy in policies})
    found = [each for namespace in namespaces for each in all_workloads(source, state, namespace)]
    found += custom_workloads(source, state) if policies else ()
    workloads, notes = [], []
    for each in without_owned(found):
        if any(selects_pods_of(policy, each) for policy in policies):
            owner = each.metadata.owner
            if not owner or each.kind in _MADE_BY_OPERATORS:
                workloads.append(each)
            else:
                name = f"{owner.kind} {each.metadata.namespace}/{owner.name}"
                message = (
                    f"{name} is not planned, though a policy selects its pods: pass its manifest with -f"
                )
                notes += [PlanNote(PlanReason.NOT_PLANNED, message)] if owner.kind != "Node" else []
    return workloads, list(dict.fromkeys(notes))


def selects_pods_of(policy: SizingPolicy, workload: PlannedWorkload) -> bool:
    pod = workload.pod.metadata
    return policy.metadata.namespace == pod.namespace and selects(policy.spec.selector, pod.labels)
