"""Finds the one pod or workload to explain."""

from collections.abc import Sequence

from webhook.cluster.files import Files
from webhook.cluster.kinds import PODS
from webhook.cluster.pods import field_value
from webhook.cluster.source import Source
from webhook.model.live import LivePod
from webhook.model.state import ClusterState
from webhook.reports.errors import ReportError
from webhook.reports.plan.custom import custom_workloads
from webhook.reports.plan.selection import without_owned
from webhook.reports.plan.workloads import PlannedWorkload, all_workloads, named_workloads
from webhook.reports.wording import some
from webhook.resources import quoted

_NAMES = 5


def find_pod(source: Source, name: str, namespace: str | None) -> LivePod:
    """A snapshot has no context to choose its namespace, so there any will do."""
    scope = namespace or ("" if isinstance(source, Files) else source.namespace)
    pods: list[LivePod] = []

    def keep(pod: LivePod) -> None:
        if pod.metadata.name == name:
            pods.append(pod)

    source.read(PODS.read_as(LivePod), keep, scope, {"fieldSelector": f"metadata.name={field_value(name)}"})
    if not pods:
        where = f"namespace {scope}: name another with -n" if scope else "any namespace"
        raise ReportError(f"found no Pod {quoted(name, 253)} in {where}. For a workload, write TYPE/NAME")
    _require_one([each.metadata.key for each in pods], "-n")
    return pods[0]


def find_workload(
    source: Source, manifests: Source | None, state: ClusterState, target: str, namespace: str | None
) -> PlannedWorkload:
    """The files win over the cluster. Without a `target`, they must hold one workload."""
    given = (
        without_owned([*all_workloads(manifests, state), *custom_workloads(manifests, state)])
        if manifests
        else []
    )
    if target:
        in_files = any(each.metadata.name == target.partition("/")[2] for each in given)
        given = list(
            named_workloads(manifests if manifests and in_files else source, state, [target], namespace)
        )
    if not given:
        raise ReportError("the files hold no workload: name a pod, or a workload as TYPE/NAME")
    _require_one([f"{each.kind} {each.metadata.key}" for each in given], "TYPE/NAME and -n")
    return given[0]


def _require_one(names: Sequence[str], how: str) -> None:
    if len(names) > 1:
        raise ReportError(f"found {some(names, _NAMES)}: choose one with {how}")
