"""Turns a sizing result into a JSON patch and warnings."""

from collections.abc import Iterable

import msgspec

from webhook.model.names import DECLARED, STATUS
from webhook.model.nodes import Node
from webhook.model.notes import one_line
from webhook.model.objects import Meta, Resources
from webhook.model.pods import Holder, resources_of
from webhook.resources import LIMITS, REQUESTS, ResourceProperties, property_json_path, resources_json_path
from webhook.sizing import Note, PreparedPod, Reason, Result
from webhook.sizing.record import StoredEntry, record_of, write_entries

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


def answer_for(prepared: PreparedPod, node: Node | None, result: Result) -> Answer:
    operations: list[_Add | _Remove] = []
    entries = {}
    for holder in prepared.holders:
        name, held = holder[:2]
        declared, wanted = result.declared[name], result.wanted[name]
        written = resources_of(wanted)
        if wanted.nanos != prepared.current[name].nanos:
            operations += _resource_operations(holder, prepared.current[name], wanted, written)
        if wanted.nanos or declared.nanos:
            # Without an earlier record, the pod itself spells what is declared.
            entries[name] = StoredEntry(
                resources_of(declared) if prepared.record or not held else held, written
            )

    meta, is_ours = prepared.pod.metadata, result.sized or result.wanted != result.declared
    text = meta.annotations.get(DECLARED)
    if is_ours and (prepared.record is None or prepared.record != record_of(result.declared, result.wanted)):
        text = write_entries(entries, prepared.settings_on(node).digest)
        operations.append(_Add(_DECLARED_PATH, text))
    elif not is_ours and prepared.record is not None:
        text = None
        operations.append(_Remove(_DECLARED_PATH))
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
    after = meta.annotations | {STATUS: result.status(_LONGEST_NAME), DECLARED: record or ""}
    if len("".join([*after, *after.values()]).encode()) > MAX_ANNOTATION_BYTES:
        # Sizes without their record would be sized again by the next pass.
        cause = "the pod's annotations leave no room for ours within 256 KiB"
        return as_declared(None, Reason.NO_ROOM_FOR_ANNOTATIONS, f"not sized: {cause}")
    if not meta.annotations:
        operations.insert(0, _Add(_ANNOTATIONS, {}))
    summary = Result(result.sized, {}, {}, result.notes, result.policy)
    return Answer(summary, _encode(operations)[1:-1], warnings_of(result.notes))


def _resource_operations(
    holder: Holder, current: ResourceProperties, wanted: ResourceProperties, written: Resources
) -> list[_Add | _Remove]:
    """One operation a value, so that fields we don't know survive. A missing map is created first."""
    _, held, index, place = holder
    old, new = current.nanos, wanted.nanos
    operations: list[_Add | _Remove] = []
    if held is None:
        held = Resources()
        operations.append(_Add(resources_json_path(index, place), {}))
    for side, texts, present in (
        (REQUESTS, written.requests, held.requests),
        (LIMITS, written.limits, held.limits),
    ):
        if texts:
            if present is None:
                operations.append(_Add(f"{resources_json_path(index, place)}/{side}", {}))
            for resource, text in texts.items():
                key = (side, resource)
                if new[key] != old.get(key):
                    operations.append(_Add(property_json_path(side, resource, index, place), text))
    if not old.keys() <= new.keys():
        operations += [_Remove(property_json_path(*key, index, place)) for key in old if key not in new]
    return operations
