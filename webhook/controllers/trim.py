"""What the leader keeps of a pod: only what the decision reads, with equal parts held once."""

from functools import lru_cache
from typing import TypeVar

import msgspec

from webhook.model.eligibility import target_node
from webhook.model.names import MIRROR, ORIGINAL_PREFIX, PREFIX, VPA_UPDATES
from webhook.model.objects import Container, OwnerReference, PodSpec
from webhook.resize.pod import READY, RESIZE_IN_PROGRESS, RESIZE_PENDING, LiveMeta, LivePod, LiveStatus

T = TypeVar("T")

MAX_SHARED_BYTES = 4096  # so that the cache, which outlives the pods, stays small
_CONDITIONS = (READY, RESIZE_PENDING, RESIZE_IN_PROGRESS)


def trim(pod: LivePod) -> LivePod:
    meta, spec, status = pod.metadata, pod.spec, pod.status
    annotations = {
        _shared(key, str): _shared(value, str)
        for key, value in meta.annotations.items()
        if PREFIX in key or ORIGINAL_PREFIX in key or key in (MIRROR, VPA_UPDATES)
    }
    conditions = tuple(each for each in status.conditions if each.type in _CONDITIONS)
    return LivePod(
        LiveMeta(
            name=meta.name,
            namespace=_shared(meta.namespace, str),
            uid=meta.uid,
            resource_version=meta.resource_version,
            generation=meta.generation,
            labels=_shared(meta.labels, dict[str, str]),
            annotations=annotations,
            owner_references=_shared(meta.owner_references, tuple[OwnerReference, ...]),
            deletion_timestamp=meta.deletion_timestamp,
            managed_fields=tuple(each for each in meta.managed_fields if each.is_other_resizer),
        ),
        PodSpec(
            _shared(spec.containers, tuple[Container, ...]),
            _shared(spec.init_containers, tuple[Container, ...]),
            spec.resources,
            spec.overhead,
            spec.node_name,
            affinity=spec.affinity if not spec.node_name and target_node(spec) else None,
        ),
        _shared(
            LiveStatus(status.phase, conditions, status.container_statuses, status.init_container_statuses),
            LiveStatus,
        ),
    )


def _shared(value: T, kind: type[T]) -> T:
    encoded = msgspec.json.encode(value)
    return _decoded(encoded, kind) if len(encoded) <= MAX_SHARED_BYTES else value  # type: ignore[arg-type, return-value]


@lru_cache(maxsize=2048)
def _decoded(encoded: bytes, kind: type) -> object:
    return msgspec.json.decode(encoded, type=kind)
