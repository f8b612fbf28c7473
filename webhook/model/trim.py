"""The trimmed pod: only what sizing and resizing read, with equal parts held once."""

from functools import lru_cache
from typing import Any, TypeVar, cast

import msgspec
from msgspec.structs import replace

from webhook.model.live import (
    DISRUPTION_TARGET,
    READY,
    RESIZE_IN_PROGRESS,
    RESIZE_PENDING,
    SCHEDULED,
    ContainerState,
    LiveMeta,
    LivePod,
)
from webhook.model.names import STATUS, concerns_sizing
from webhook.model.objects import Affinity, OwnerReference, PodSpec

T = TypeVar("T")

MAX_SHARED_BYTES = 4096  # so that the cache, which outlives the pods, stays small
_CONDITIONS = (READY, DISRUPTION_TARGET, RESIZE_PENDING, RESIZE_IN_PROGRESS)


def trimmed_spec(spec: PodSpec, placement: bool = False) -> PodSpec:
    """The resources, and what a quota's scopes read. `placement` adds what chooses the node."""
    trimmed = PodSpec(
        spec.containers,
        spec.init_containers,
        spec.resources,
        spec.overhead,
        priority=spec.priority,
        priority_class_name=spec.priority_class_name,
        os=spec.os,
        active_deadline_seconds=spec.active_deadline_seconds,
    )
    affinity = spec.affinity
    if placement:
        trimmed.node_selector, trimmed.affinity = spec.node_selector, affinity
        trimmed.tolerations, trimmed.scheduling_gates = spec.tolerations, spec.scheduling_gates
    elif affinity and (affinity.pod_affinity or affinity.pod_anti_affinity):
        trimmed.affinity = Affinity(None, affinity.pod_affinity, affinity.pod_anti_affinity)
    return trimmed


def trimmed_pod(pod: LivePod) -> LivePod:
    meta, status, node = pod.metadata, pod.status, pod.spec.node_name
    # The status annotation names the node, so it would keep equal pods from sharing their annotations.
    annotations = tuple(
        (shared(key, str), shared(value, str))
        for key, value in meta.annotations.items()
        if concerns_sizing(key) and key != STATUS
    )
    is_small = sum([len(key) + len(value) for key, value in annotations]) <= MAX_SHARED_BYTES
    conditions = tuple(
        replace(each, type=shared(each.type, str), status=shared(each.status, str))
        for each in status.conditions
        if each.type in _CONDITIONS or (each.type == SCHEDULED and not node)
    )
    containers, init_containers = (
        tuple(
            replace(
                each,
                name=shared(each.name, str),
                last_state=shared(each.last_state, ContainerState),
                resources=shared(each.resources, type(each.resources)),
                allocated_resources=shared(each.allocated_resources, Any),
            )
            for each in statuses
        )
        for statuses in (status.container_statuses, status.init_container_statuses)
    )
    return LivePod(
        LiveMeta(
            name=meta.name,
            namespace=shared(meta.namespace, str),
            uid=meta.uid,
            resource_version=meta.resource_version,
            generation=meta.generation,
            labels=shared(meta.labels, dict[str, str]),
            annotations=_shared_map(annotations) if is_small else dict(annotations),
            owner_references=shared(meta.owner_references, tuple[OwnerReference, ...]),
            deletion_timestamp=meta.deletion_timestamp,
            managed_fields=tuple(each for each in meta.managed_fields if each.subresource == "resize"),
            creation_timestamp=meta.creation_timestamp,
        ),
        replace(shared(trimmed_spec(pod.spec, placement=not node), PodSpec), node_name=_shared_name(node)),
        replace(
            status,
            phase=shared(status.phase, str),
            start_time=None,
            conditions=conditions,
            container_statuses=containers,
            init_container_statuses=init_containers,
        ),
    )


def shared(value: T, kind: Any) -> T:
    """An equal value, and mostly the same object for equal values. `kind` is its type."""
    encoded = msgspec.json.encode(value)
    return cast(T, _decoded(encoded, kind)) if len(encoded) <= MAX_SHARED_BYTES else value


@lru_cache(maxsize=2048)
def _decoded(encoded: bytes, kind: Any) -> object:
    return msgspec.json.decode(encoded, type=kind)


@lru_cache(maxsize=1024)
def _shared_map(items: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """Unlike `shared`, it keeps the texts, so a map that is one of a kind still shares most of them."""
    return dict(items)


@lru_cache(maxsize=8192)
def _shared_name(node: str) -> str:
    return node
