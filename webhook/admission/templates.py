"""Remembers answers, since a rollout repeats one template over few node shapes."""

from collections import OrderedDict
from collections.abc import Hashable

import msgspec

from webhook.admission.answer import Answer
from webhook.model.objects import Meta, Pod, PodSpec
from webhook.model.state import ClusterState
from webhook.sizing import Subject, prepare

MAX_BYTES = 8 * 2**20
MAX_KEY_BYTES = 64 * 2**10  # or one odd pod would push all others out
# Measured with tracemalloc: a subject takes about this much, and this many bytes per byte of its key.
_SUBJECT_BYTES, _BYTES_PER_KEY_BYTE = 4096, 12
_ANSWER_BYTES = 512
_MAX_SEEN = 1024  # about as many templates as `MAX_BYTES` holds

_pack = msgspec.msgpack.Encoder().encode


class Template(msgspec.Struct, gc=False):
    """Stands for all pods that differ only in their name and their node."""

    key: bytes
    subject: Subject | None
    weight: int
    answers: dict[Hashable, Answer] = {}


class Templates:
    """A key holds all that its value depends on, so an entry is never stale. The oldest goes first."""

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._templates: OrderedDict[bytes, Template] = OrderedDict()
        self._weight = 0
        self._seen: set[int] = set()

    def of(self, pod: Pod, namespace: str, *, pinned: bool) -> Template:
        meta, spec, state = pod.metadata, pod.spec, self._state
        key = _pack(
            (
                (
                    namespace,
                    state.limit_ranges.version,
                    state.policies.version,
                    meta.labels,
                    meta.annotations,
                ),
                (spec.containers, spec.init_containers, spec.resources, spec.overhead),
                None if pinned else (spec.node_selector, spec.affinity, spec.tolerations),
            )
        )
        template = self._templates.get(key)
        if template is None:
            template = Template(key, prepare(_essence(pod, pinned), namespace, state), 0)
            if len(key) <= MAX_KEY_BYTES and self._seen_before(key):
                self._templates[key] = template
                self._weigh(template, _SUBJECT_BYTES + _BYTES_PER_KEY_BYTE * len(key))
        return template

    def remember(self, template: Template, basis: Hashable, answer: Answer) -> None:
        if self._templates.get(template.key) is template:
            template.answers[basis] = answer
            self._weigh(
                template, _ANSWER_BYTES + len(answer.operations or b"") + 3 * sum(map(len, answer.warnings))
            )

    def _seen_before(self, key: bytes) -> bool:
        """A pod that is one of a kind would only push the others out, and keep the collector busy."""
        if hash(key) in self._seen:
            return True
        if len(self._seen) >= _MAX_SEEN:
            self._seen.clear()
        self._seen.add(hash(key))
        return False

    def _weigh(self, template: Template, weight: int) -> None:
        template.weight += weight
        self._weight += weight
        while self._weight > MAX_BYTES:
            self._weight -= self._templates.popitem(last=False)[1].weight


def _essence(pod: Pod, pinned: bool) -> Pod:
    """Only what the key holds, so that sizing can neither read nor keep alive anything else."""
    meta, spec = pod.metadata, pod.spec
    essence = PodSpec(spec.containers, spec.init_containers, spec.resources, spec.overhead)
    if not pinned:
        essence.node_selector, essence.affinity = spec.node_selector, spec.affinity
        essence.tolerations = spec.tolerations
    return Pod(Meta(labels=meta.labels, annotations=meta.annotations), essence)
