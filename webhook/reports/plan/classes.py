"""What the API server adds to a pod from its PriorityClass and its RuntimeClass."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import msgspec
from msgspec.structs import replace

from webhook.cluster.kinds import ApiKind
from webhook.cluster.source import Source
from webhook.model.objects import Fields, Object, PodSpec, ResourceList, Toleration
from webhook.reports.plan.manifests import ManifestPodSpec
from webhook.reports.plan.result import PlanNote, PlanReason
from webhook.reports.plan.workloads import PlannedWorkload, is_daemon
from webhook.resources import ResourceProperties, quoted

_BUILT_IN = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


class _PriorityClass(Object):
    value: int = 0
    global_default: bool = False


class _Overhead(Fields):
    pod_fixed: ResourceList = {}


class _Scheduling(Fields):
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class _RuntimeClass(Object):
    overhead: _Overhead = msgspec.field(default_factory=_Overhead)
    scheduling: _Scheduling = msgspec.field(default_factory=_Scheduling)


_PRIORITY_CLASSES = ApiKind("PriorityClass", "priorityclasses", "scheduling.k8s.io/v1", _PriorityClass)
_RUNTIME_CLASSES = ApiKind("RuntimeClass", "runtimeclasses", "node.k8s.io/v1", _RuntimeClass)


class PodClasses:
    """Each kind is read when a pod first needs it. Of the sources, the later wins."""

    def __init__(self, sources: Sequence[Source], seen: Mapping[str, int]) -> None:
        """`seen` has the priority of running pods by their class, for a snapshot that lacks the classes."""
        self._sources = sources
        self._seen = seen

    def admit(self, workload: PlannedWorkload) -> list[PlanNote]:
        """Complete the workload's pod, and name the classes that are missing."""
        spec, missing = workload.pod.spec, []
        if spec.priority is None:
            name = spec.priority_class_name
            priority = _BUILT_IN.get(name) or self._priorities.get(name)
            spec = replace(spec, priority=priority or 0)
            if name and priority is None:
                missing.append(f"PriorityClass {quoted(name)} was not found: its priority counts as 0")
        if isinstance(spec, ManifestPodSpec) and (name := spec.runtime_class_name):
            if name in self._runtimes:
                spec = _with_runtime(spec, self._runtimes[name], daemon=is_daemon(workload.kind))
            else:
                missing.append(f"RuntimeClass {quoted(name)} was not found: its overhead is not counted")
        workload.pod = replace(workload.pod, spec=spec)
        return [PlanNote(PlanReason.UNKNOWN_CLASS, message) for message in missing]

    @cached_property
    def _priorities(self) -> dict[str, int]:
        """The default stands under the empty name."""
        classes: dict[str, _PriorityClass] = {}
        for source in self._sources:
            source.read_if_allowed(_PRIORITY_CLASSES, lambda each: classes.update({each.metadata.name: each}))
        default = min((each.value for each in classes.values() if each.global_default), default=0)
        return {**self._seen, **{name: each.value for name, each in classes.items()}, "": default}

    @cached_property
    def _runtimes(self) -> dict[str, _RuntimeClass]:
        classes = {}

        def keep(runtime: _RuntimeClass) -> None:
            ResourceProperties.from_resources(runtime.overhead.pod_fixed)  # so that a bad one is located
            classes[runtime.metadata.name] = runtime

        for source in self._sources:
            source.read_if_allowed(_RUNTIME_CLASSES, keep)
        return classes


def _with_runtime(spec: PodSpec, runtime: _RuntimeClass, *, daemon: bool) -> PodSpec:
    spec = replace(spec, overhead=runtime.overhead.pod_fixed or spec.overhead)
    if daemon:  # its controller picks nodes by the template alone
        return spec
    selector = (spec.node_selector or {}) | runtime.scheduling.node_selector
    return replace(
        spec, node_selector=selector, tolerations=spec.tolerations + runtime.scheduling.tolerations
    )
