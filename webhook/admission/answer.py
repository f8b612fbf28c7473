"""Turns a sizing result into a JSON patch and warnings."""

from collections.abc import Iterable

import msgspec

from webhook.model.names import DECLARED, STATUS
from webhook.model.nodes import Node
from webhook.model.objects import Meta
from webhook.model.pods import holders
from webhook.resources import REQUESTS, format_quantity, property_json_path, resources_json_path
from webhook.sizing import Note, Reason, Result, Subject
from webhook.sizing.notes import one_line
from webhook.sizing.record import record_of, write_record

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


class Answer(msgspec.Struct, gc=False):
    """Holds for every node of one shape: only the status names the node, and `patch` adds that."""

    result: Result
    """Without its sizes."""
    operations: bytes | None
    """The items of a JSON array, all but the status; None where the pod can take no patch."""
    warnings: tuple[str, ...]

    def patch(self, node: str, old_status: str | None) -> bytes | None:
        if self.operations is None:
            return None
        status = self.result.status(node)
        if self.operations:
            return b"[%b,%b]" % (self.operations, _encode(_Add(_STATUS_PATH, status)))
        return None if status == old_status else _encode([_Add(_STATUS_PATH, status)])


def answer_for(subject: Subject, node: Node | None, result: Result) -> Answer:
    meta = subject.pod.metadata
    operations = _resource_operations(subject, result)
    record = (
        record_of(result.declared, result.wanted)
        if result.sized or result.wanted != result.declared
        else None
    )
    text = meta.annotations.get(DECLARED)
    if record != subject.record:
        text = None if record is None else write_record(record, subject.settings_on(node).digest)
        operations.append(_Remove(_DECLARED_PATH) if text is None else _Add(_DECLARED_PATH, text))
    return _finish(meta, result, operations, text)


def as_declared(meta: Meta | None, reason: Reason, message: str) -> Answer:
    """For a pod that sizing never got to. Without its metadata there is only the warning."""
    result = Result(False, {}, {}, (Note(reason, message),))
    if meta is None:
        return Answer(result, None, warnings_of(result.notes))
    return _finish(meta, result, [], meta.annotations.get(DECLARED))


def warnings_of(notes: Iterable[Note]) -> tuple[str, ...]:
    return tuple([one_line(f"nodeshare: {note.message}", WARNING_WIDTH) for note in notes])


def _finish(meta: Meta, result: Result, operations: list[_Add | _Remove], record: str | None) -> Answer:
    if not _has_room(meta.annotations, {STATUS: result.status(_LONGEST_NAME), DECLARED: record}):
        # Sizes without their record would be sized again by the next pass.
        cause = "the pod's annotations leave no room for ours within 256 KiB"
        return as_declared(None, Reason.NO_ROOM_FOR_ANNOTATIONS, f"not sized: {cause}")
    if not meta.annotations:
        operations.insert(0, _Add(_ANNOTATIONS, {}))
    summary = Result(result.sized, {}, {}, result.notes, result.policy)
    return Answer(summary, _encode(operations)[1:-1], warnings_of(result.notes))


def _has_room(annotations: dict[str, str], ours: dict[str, str | None]) -> bool:
    text = "".join([key + value for key, value in (annotations | ours).items() if value is not None])
    return len(text.encode()) <= MAX_ANNOTATION_BYTES


def _resource_operations(subject: Subject, result: Result) -> list[_Add | _Remove]:
    """One operation a value, so that fields we don't know survive. A missing map is created first."""
    operations: list[_Add | _Remove] = []
    for name, held, index, place in holders(subject.pod.spec) if result.wanted else ():
        current, wanted = subject.current[name].nanos, result.wanted[name].nanos
        if wanted == current:
            continue
        if held is None:
            operations.append(_Add(resources_json_path(index, place), {}))
        has_map = [
            held is not None and held.limits is not None,
            held is not None and held.requests is not None,
        ]
        for key, nanos in wanted.items():
            if nanos != current.get(key):
                side, resource = key
                if not has_map[side is REQUESTS]:
                    has_map[side is REQUESTS] = True
                    operations.append(_Add(f"{resources_json_path(index, place)}/{side}", {}))
                path = property_json_path(side, resource, index, place)
                operations.append(_Add(path, format_quantity(nanos, resource)))
        for key in current:
            if key not in wanted:
                operations.append(_Remove(property_json_path(*key, index, place)))
    return operations
