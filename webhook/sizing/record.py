"""The `nodeshare.io/declared` annotation: what was declared, and what we wrote. A stored format."""

from collections.abc import Mapping

import msgspec

from webhook.model.names import DECLARED, OVERCOMMITTED
from webhook.model.objects import Fields, Resources
from webhook.model.pods import Sizes, properties_of, resources_of
from webhook.resources import QuantityError, ResourceProperties

VERSION = 1


class Entry(msgspec.Struct, gc=False):
    declared: ResourceProperties
    written: ResourceProperties
    target: ResourceProperties | None = None
    """Where a resize is heading. It is recorded first, so it counts as ours like `written`."""


Record = dict[str, Entry]
"""By container, and `POD_LEVEL`."""


class Probation(Fields):
    """How a running pod stood when it was last resized, so that any leader can tell if it got worse."""

    since: int
    """Unix seconds."""
    restarts: int
    ready: bool
    failed: bool = False


class History(Fields):
    """What the record holds beside the containers."""

    settings: str = ""
    """A digest of the settings behind the values: it tells an edit from a node's wobble."""
    probation: Probation | None = None


class StoredEntry(Fields):
    declared: Resources
    written: Resources
    target: Resources | None = None


class _Stored(Fields):
    version: int
    containers: dict[str, StoredEntry]
    settings: str = ""
    probation: Probation | None = None


_decode = msgspec.json.Decoder(_Stored).decode
_encode = msgspec.json.Encoder().encode


def read_record(annotations: Mapping[str, str]) -> Record | None:
    """None where there is no record, or it does not parse."""
    if DECLARED not in annotations:
        return None
    try:
        stored = _decode(annotations[DECLARED])
        record = {
            name: Entry(
                _sane(each.declared), _sane(each.written), None if each.target is None else _sane(each.target)
            )
            for name, each in stored.containers.items()
        }
    except (ValueError, RecursionError):
        return None
    return record if stored.version == VERSION else None


def read_history(annotations: Mapping[str, str]) -> History:
    try:
        return msgspec.json.decode(annotations.get(DECLARED, "{}"), type=History)
    except (ValueError, RecursionError):
        return History()


def write_record(record: Record, settings: str = "", probation: Probation | None = None) -> str:
    containers = {
        name: StoredEntry(
            resources_of(entry.declared),
            resources_of(entry.written),
            None if entry.target is None else resources_of(entry.target),
        )
        for name, entry in record.items()
    }
    return write_entries(containers, settings, probation)


def write_entries(
    containers: dict[str, StoredEntry], settings: str, probation: Probation | None = None
) -> str:
    return _encode(_Stored(VERSION, containers, settings, probation)).decode()


def record_of(declared: Sizes, written: Sizes) -> Record:
    """Containers that hold nothing, before or after, are left out."""
    return {name: Entry(declared[name], size) for name, size in written.items() if size or declared[name]}


def is_underway(record: Record | None) -> bool:
    """Whether a resize was begun, and not recorded as done."""
    return any(entry.target is not None for entry in (record or {}).values())


def recover_declared(current: Sizes, record: Record) -> Sizes:
    """A value that is ours gives way to the declared one; any other counts as newly declared."""
    declared = {}
    for name, size in current.items():
        declared[name] = recovered = size.copy()
        if entry := record.get(name):
            # We remove no other resource, so no other can be owed back.
            removable = [key for key in entry.declared.nanos if key[1] in OVERCOMMITTED]
            for key in dict.fromkeys([*size.nanos, *removable]):
                now = size.nanos.get(key)
                if any(
                    ours is not None and now == ours.nanos.get(key) for ours in (entry.written, entry.target)
                ):
                    recovered.take(key, entry.declared)
    return declared


def _sane(resources: Resources) -> ResourceProperties:
    properties = properties_of(resources)
    if any(nanos < 0 for nanos in properties.nanos.values()):
        raise QuantityError("a negative quantity")
    return properties
