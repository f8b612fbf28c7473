"""Finds the workloads to plan, and makes of each template the pod that the webhook would see."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from webhook.cluster.files import Files
from webhook.cluster.kinds import ApiKind
from webhook.cluster.source import Source
from webhook.model.defaulting import defaulted
from webhook.model.eligibility import as_daemon, target_node
from webhook.model.names import LABEL, PREFIX
from webhook.model.objects import Meta, Pod, PodSpec, Toleration, Workload, WorkloadSpec
from webhook.model.pods import sizes_of
from webhook.model.state import ClusterState
from webhook.reports.errors import ReportError
from webhook.reports.tenants import field_value, require_countable
from webhook.resources import quoted
from webhook.settings.keys import SettingError, Slot, parse_key
from webhook.settings.layers import split_annotation

log = logging.getLogger(__name__)


class PlannedSpec(PodSpec):
    runtime_class_name: str = ""


class _Template(Pod):
    spec: PlannedSpec = msgspec.field(default_factory=PlannedSpec)


class _WorkloadSpec(WorkloadSpec):
    template: _Template | None = None
    job_template: "_Workload | None" = None
    parallelism: int | None = None


class _Workload(Workload):
    spec: _WorkloadSpec = msgspec.field(default_factory=_WorkloadSpec)


KINDS: dict[str, ApiKind[Any]] = {
    "ds": ApiKind("DaemonSet", "daemonsets", "apps/v1", _Workload),
    "deploy": ApiKind("Deployment", "deployments", "apps/v1", _Workload),
    "sts": ApiKind("StatefulSet", "statefulsets", "apps/v1", _Workload),
    "rs": ApiKind("ReplicaSet", "replicasets", "apps/v1", _Workload),
    "rc": ApiKind("ReplicationController", "replicationcontrollers", "v1", _Workload),
    "job": ApiKind("Job", "jobs", "batch/v1", _Workload),
    "cj": ApiKind("CronJob", "cronjobs", "batch/v1", _Workload),
    "po": ApiKind("Pod", "pods", "v1", _Template),
}
"""By kubectl's short name."""

Identity = tuple[str, str, str]
"""Kind, namespace and name."""

_GRANDPARENTS = {"ReplicaSet": "Deployment", "Job": "CronJob"}


class Candidate(msgspec.Struct):
    """A workload, about to be planned."""

    kind: str
    metadata: Meta
    pod: Pod
    replicas: int | None
    original: Workload

    @property
    def identity(self) -> Identity:
        return self.kind, self.metadata.namespace, self.metadata.name or self.metadata.generate_name

    @property
    def pinned(self) -> bool:
        """Whether the webhook knows each pod's node."""
        return self.kind == "DaemonSet" or bool(target_node(self.pod.spec))

    @property
    def workload(self) -> Workload:
        """As it would be applied."""
        job = self.original.spec.job_template
        spec = WorkloadSpec(self.pod)
        return replace(self.original, spec=WorkloadSpec(None, replace(job, spec=spec)) if job else spec)


def owners_of(pod: Meta) -> Iterator[Identity]:
    """The workloads that a pod may belong to, the nearest first."""
    yield "Pod", pod.namespace, pod.name
    if owner := pod.owner:
        yield owner.kind, pod.namespace, owner.name
        if owner.kind in _GRANDPARENTS:  # which name what they make after themselves, with one suffix
            yield _GRANDPARENTS[owner.kind], pod.namespace, owner.name.rpartition("-")[0]


def all_workloads(source: Source, state: ClusterState, namespace: str = "") -> list[Candidate]:
    return [each for kind in KINDS.values() for each in _read(source, kind, state, namespace)]


def named_workloads(
    source: Source, state: ClusterState, targets: Sequence[str], namespace: str | None
) -> Iterator[Candidate]:
    """As `kubectl get` takes them: `TYPE/NAME ...`, `TYPE NAME ...`, or `TYPE` for all of that type."""
    if targets and not any("/" in target for target in targets):
        targets = [f"{targets[0]}/{name}" for name in targets[1:]] or targets
    scope = source.namespace if namespace is None else namespace
    for target in targets:
        word, slash, name = target.partition("/")
        kind = _kind(word)
        found = _read(source, kind, state, scope, name if slash else None)
        if not found and namespace is None and isinstance(source, Files):  # no context chose its namespace
            found = _read(source, kind, state, "", name if slash else None)
        if not found:
            what = f"{kind.name} {quoted(name, 253)}" if slash else kind.plural
            where = f"namespace {scope}: name another with -n, or all with -A" if scope else "any namespace"
            raise ReportError(f"found no {what} in {where}")
        yield from found


def with_settings(pod: Pod, settings: Mapping[str, str]) -> Pod:
    """Opted in, and with these settings in place of any that set the same thing."""
    added = {
        key if split_annotation(key) else PREFIX + key.replace("/", "_"): value
        for key, value in settings.items()
    }
    taken = {_slot(key) for key in added} - {None}
    kept = {key: value for key, value in pod.metadata.annotations.items() if _slot(key) not in taken}
    labels = pod.metadata.labels | {LABEL: "true"}
    return replace(pod, metadata=replace(pod.metadata, annotations=kept | added, labels=labels))


def _slot(annotation: str) -> Slot | None:
    if setting := split_annotation(annotation):
        with suppress(SettingError):  # sizing will name it
            return parse_key(setting[0], setting[2]).slot
    return None


def _kind(word: str) -> ApiKind[Any]:
    spelled = word.lower().partition(".")[0]  # daemonset.apps
    for short, kind in KINDS.items():
        if spelled in (short, kind.plural, kind.name.lower()):
            return kind
    kinds = ", ".join(kind.name.lower() for kind in KINDS.values())
    raise ReportError(f"{quoted(word)} is not a kind of workload ({kinds}); a file goes after -f")


def _read(
    source: Source, kind: ApiKind[Any], state: ClusterState, namespace: str, name: str | None = None
) -> list[Candidate]:
    found = []

    def keep(obj: _Workload | _Template) -> None:
        if name in (None, obj.metadata.name) and (candidate := _candidate(kind.name, obj, state)):
            found.append(candidate)

    source.read(
        kind, keep, namespace, {"fieldSelector": f"metadata.name={field_value(name)}"} if name else None
    )
    return found


def _candidate(kind: str, obj: _Workload | _Template, state: ClusterState) -> Candidate | None:
    meta = obj.metadata
    workload = obj if isinstance(obj, _Workload) else _Workload(spec=_WorkloadSpec(obj))
    template = workload.template
    if template is None or not template.spec.containers:
        log.warning("skipping %s %s: it has no containers", kind, meta.key)
        return None
    labels, spec = template.metadata.labels, template.spec
    if kind == "Job":
        labels = {"job-name": meta.name, "batch.kubernetes.io/job-name": meta.name} | labels
    if kind == "DaemonSet":
        spec = as_daemon(spec)
    elif spec.node_name:  # it never meets the scheduler
        spec = replace(spec, tolerations=(*spec.tolerations, Toleration("", "Exists", effect="NoSchedule")))
    pod = Pod(replace(template.metadata, namespace=meta.namespace, labels=labels), spec)
    counts = (workload.spec.job_template or workload).spec
    replicas = counts.parallelism if counts.replicas is None else counts.replicas
    pod = defaulted(pod, state.limits(meta.namespace))
    require_countable(sizes_of(pod.spec))
    return Candidate(kind, meta, pod, replicas, replace(workload, kind=kind))
