"""Remembers sizing's work, since a rollout repeats one template over few node shapes."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

import msgspec

from webhook.admission.answer import Answer, answer_for
from webhook.model.names import DECLARED
from webhook.model.nodes import Node
from webhook.model.objects import Meta, Pod, PodSpec
from webhook.model.state import ClusterState
from webhook.sizing import PreparedPod, Result, prepare, size, size_without_node

MAX_BYTES = 4 * 2**20
MAX_KEY_BYTES = 64 * 2**10  # or one odd pod would push all others out
# Estimates of what a decoded pod takes, and an answer beside its text. A test checks the total they give.
_POD_BYTES, _BYTES_PER_KEY_BYTE, _ANSWER_BYTES = 4096, 12, 512
_OPERATION_BYTES = 200
_MAX_SEEN = 512  # about as many templates as `MAX_BYTES` holds

_pack = msgspec.msgpack.Encoder().encode


class Template(msgspec.Struct, gc=False):
    """Stands for all pods that differ only in their name and their node."""

    key: bytes
    namespace: str
    prepared: PreparedPod
    remembered: bool


class Templates:
    """A key holds all that its value depends on, so an entry is never stale. The oldest goes first."""

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._weight = 0
        self._seen: set[int] = set()

    def of(self, pod: Pod, namespace: str, *, pinned: bool) -> Template | None:
        """None for a pod with no settings."""
        state, essence = self._state, _essence(pod, pinned)
        key = _pack((namespace, state.rules_version(), essence))
        if entry := self._entries.get(key):
            template: Template = entry[0]
            return template
        prepared = prepare(essence, namespace, state)
        if prepared is None:
            return None
        template = Template(key, namespace, prepared, len(key) <= MAX_KEY_BYTES and self._seen_before(key))
        if template.remembered:
            self._put(key, template, _POD_BYTES + _BYTES_PER_KEY_BYTE * len(key))
        return template

    def answer(self, template: Template, node: Node | None) -> Answer:
        """Without a node, for an unpinned pod."""
        prepared, state = template.prepared, self._state
        basis = prepared.basis_key(node, state) if node else (state.nodes.version, state.topologies.version)
        key = (template.key, basis)
        if entry := self._entries.get(key):
            answer: Answer = entry[0]
            return answer
        result = size(prepared, node, state) if node else self._unpinned(template, basis)
        answer = answer_for(prepared, result)
        if template.remembered:
            text = _OPERATION_BYTES * len(answer.operations or ()) + 3 * sum(map(len, answer.warnings))
            self._put(key, answer, _ANSWER_BYTES + len(template.key) + text)
        return answer

    def _unpinned(self, template: Template, nodes: Hashable) -> Result:
        """The pods of a Job or a StatefulSet differ in their labels. They must not each walk all nodes."""
        prepared, state = template.prepared, self._state
        layer, record = prepared.annotations, prepared.pod.metadata.annotations.get(DECLARED)
        own = (prepared.pod.spec, layer, record, prepared.obstacle)
        packed = _pack((template.namespace, state.rules_version(), own))
        key = (packed, prepared.policy and prepared.policy.name, nodes)
        if entry := self._entries.get(key):
            result: Result = entry[0]
            return result
        result = size_without_node(prepared, state)
        if len(packed) <= MAX_KEY_BYTES:
            self._put(key, result, _POD_BYTES + _BYTES_PER_KEY_BYTE * len(packed))
        return result

    def _seen_before(self, key: bytes) -> bool:
        """A pod that is one of a kind would only push the others out, and keep the collector busy."""
        if hash(key) in self._seen:
            return True
        if len(self._seen) >= _MAX_SEEN:
            self._seen.clear()
        self._seen.add(hash(key))
        return False

    def _put(self, key: Hashable, value: object, weight: int) -> None:
        self._entries[key] = (value, weight)
        self._weight += weight
        while self._weight > MAX_BYTES:
            self._weight -= self._entries.popitem(last=False)[1][1]


def _essence(pod: Pod, pinned: bool) -> Pod:
    """All of a pod that sizing may read."""
    meta, spec = pod.metadata, pod.spec
    essence = PodSpec(spec.containers, spec.init_containers, spec.resources, spec.overhead)
    if not pinned:
        essence.node_selector, essence.affinity = spec.node_selector, spec.affinity
        essence.tolerations = spec.tolerations
    return Pod(Meta(labels=meta.labels, annotations=meta.annotations), essence)
