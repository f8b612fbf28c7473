"""Turns a sizing result into a JSON patch and warnings."""

from collections.abc import Iterable

import msgspec

from webhook.model.names import DECLARED, STATUS
from webhook.model.notes import one_line
from webhook.model.objects import Meta
from webhook.model.pods import Holder, holders
from webhook.model.record import write_record
from webhook.resources import (
    LIMITS,
    REQUESTS,
    Frozen,
    ResourceProperties,
    property_json_path,
    resources_json_path,
)
from webhook.sizing import Note, PreparedPod, Reason, Result

MAX_ANNOTATION_BYTES = 256 * 1024
WARNING_WIDTH = 400  # the API server cuts warnings once they total 4,096 characters
_LONGEST_NAME = "n" * 253
_ANNOTATIONS = "/metadata/annotations"
_STATUS_PATH, _DECLARED_PATH = (f"{_ANNOTATIONS}/{key.replace('/', '~1')}" for key in (STATUS, DECLARED))


class _Add(msgspec.Struct, tag_field="op", tag="add", gc=False):
    path: str
    value: object


class _Remove(msgspec.Struct, tag_field="op", tag="remove", gc=False):
    path: str


_encode = msgspec.json.Encoder().encode


class Answer(Frozen):
    """Holds for every node of one shape: only the status names the node, and `patch` adds that."""

    result: Result
    """Without its sizes."""
    operations: list[_Add | _Remove] | None
    """All but the status; None where the pod can take no patch."""
    warnings: tuple[str, ...]

    def patch(self, node: str, old_status: str | None) -> bytes | None:
        status = self.result.status(node)
        if self.operations is None or (not self.operations and status == old_status):
            return None
        return _encode([*self.operations, _Add(_STATUS_PATH, status)])


def answer_for(pod: PreparedPod, result: Result) -> Answer:
    operations: list[_Add | _Remove] = []
    for holder in holders(pod.pod.spec) if pod.current else ():
        operations += _resource_operations(holder, pod.current[holder[0]], result.wanted[holder[0]])

    meta, is_ours = pod.pod.metadata, result.sized or result.wanted != result.declared
    text = meta.annotations.get(DECLARED)
    if is_ours and (record := result.record(result.wanted)) != pod.record:
        text = write_record(record)
        operations.append(_Add(_DECLARED_PATH, text))
    elif not is_ours and pod.record is not None:
        text = None
        operations.append(_Remove(_DECLARED_PATH))
    return _finish(meta, result, operations, text)


def as_declared(meta: Meta | None, reason: Reason, message: str) -> Answer:
    """For a pod that sizing never got to. Without its metadata there is only the warning."""
    result = Result({}, {}, (Note(reason, message),))
    if meta is None:
        return Answer(result, None, warnings_of(result.notes))
    return _finish(meta, result, [], meta.annotations.get(DECLARED))


def warnings_of(notes: Iterable[Note]) -> tuple[str, ...]:
    return tuple([one_line(f"nodeshare: {note.message}", WARNING_WIDTH) for note in notes])


def _finish(meta: Meta, result: Result, operations: list[_Add | _Remove], record: str | None) -> Answer:
    after = meta.annotations | {STATUS: result.status(_LONGEST_NAME), DECLARED: record or ""}
    if len("".join([*after, *after.values()]).encode()) > MAX_ANNOTATION_BYTES:
        # Sizes without their record would be sized again by the next pass.
        cause = "the pod's annotations leave no room for ours within 256 KiB"
        return as_declared(None, Reason.NO_ROOM_FOR_ANNOTATIONS, f"not sized: {cause}")
    if not meta.annotations:
        operations.insert(0, _Add(_ANNOTATIONS, {}))
    summary = Result({}, {}, result.notes, result.policy, resources=result.resources)
    return Answer(summary, operations, warnings_of(result.notes))


def _resource_operations(
    holder: Holder, current: ResourceProperties, wanted: ResourceProperties
) -> list[_Add | _Remove]:
    """One operation a value, so that fields we don't know survive. A missing map is created first."""
    _, held, index, place = holder
    path = resources_json_path(index, place)
    operations: list[_Add | _Remove] = [_Add(path, {})] if held is None and wanted else []
    for side, present in ((REQUESTS, held and held.requests), (LIMITS, held and held.limits)):
        if present is None and wanted.only(side):
            operations.append(_Add(f"{path}/{side}", {}))
    for side, resource in wanted.differing(current):
        if binding := wanted.get(side, resource):
            operations.append(_Add(binding.property_json_path(index, place), binding.human_value()))
        else:
            operations.append(_Remove(property_json_path(side, resource, index, place)))
    return operations
