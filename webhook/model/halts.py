"""A halt: the settings of one owner that harmed its pods. A stored format, one ConfigMap for each halt."""

import hashlib
from collections.abc import Mapping

import msgspec

from webhook.model.names import PREFIX
from webhook.model.objects import Meta, Object, OwnerReference
from webhook.model.record import Count, FrozenFields

VERSION = 1
HALT_LABEL = PREFIX + "halt"
"""Its value is the namespace of the halted owner."""
_DATA_KEY = "halt"


class ConfigMap(Object):
    data: dict[str, str] = {}


class Halt(FrozenFields, frozen=True):
    version: int
    namespace: str
    owner_kind: str
    owner_name: str
    owner_uid: str
    settings: str
    """The digest of the settings. Empty for pods that return to their declared values."""
    reason: str
    pod: str
    """The pod that showed the harm."""
    since: Count
    until: Count = 0
    """When the leader deletes the halt; 0 for never."""

    @classmethod
    def of(cls, stored: ConfigMap) -> "Halt | None":
        """None for a ConfigMap that does not parse, has another version, or does not bear its halt's name."""
        try:
            halt = msgspec.json.decode(stored.data.get(_DATA_KEY, ""), type=cls)
        except (ValueError, RecursionError):
            return None
        return halt if halt.version == VERSION and halt.name == stored.metadata.name else None

    @property
    def name(self) -> str:
        return halt_name(self.namespace, self.owner_uid, self.settings)

    def stored_in(self, namespace: str) -> ConfigMap:
        metadata = Meta(self.name, namespace=namespace, labels={HALT_LABEL: self.namespace})
        return ConfigMap(metadata, {_DATA_KEY: msgspec.json.encode(self).decode()})


def halt_name(namespace: str, owner_uid: str, settings: str) -> str:
    """The same from any leader. It is a hash because whoever creates a pod writes its owner's UID."""
    return f"halt-{namespace}-{hashlib.sha256(f'{owner_uid} {settings}'.encode()).hexdigest()[:16]}"


def halted_namespace(key: str) -> str:
    """Of the `Meta.key` of a halt's ConfigMap."""
    return key.partition("/halt-")[2].rpartition("-")[0]


def owner_of(meta: Meta) -> OwnerReference:
    """A bare pod is its own owner."""
    return meta.owner or OwnerReference(api_version="v1", kind="Pod", name=meta.name, uid=meta.uid)


def find_halt(halts: Mapping[str, Halt | None], namespace: str, meta: Meta, settings: str) -> Halt | None:
    """The halt of this pod's owner under these settings. `halts` is by `Meta.key`, all of one namespace."""
    if not halts:
        return None
    stored_in = next(iter(halts)).partition("/")[0]
    return halts.get(f"{stored_in}/{halt_name(namespace, owner_of(meta).uid, settings)}")
