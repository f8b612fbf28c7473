"""A report meets one template on the same few node shapes again and again, and sizes it once on each."""

from collections.abc import Hashable

import msgspec
from cachetools import LRUCache

from webhook.model.nodes import Amounts, Node
from webhook.model.state import ClusterState
from webhook.model.trim import trimmed_spec
from webhook.sizing import PreparedPod, Result
from webhook.sizing.inputs import Placement
from webhook.sizing.size import full_size

_MOST = 1024  # node shapes; a list of pods has those of one workload together


class FullSizes:
    """A `Sizer`, for a state whose nodes, policies and LimitRanges stay as they are."""

    def __init__(self) -> None:
        self._known: LRUCache[Hashable, tuple[Placement, Result]] = LRUCache(_MOST)

    def __call__(
        self, pod: PreparedPod, node: Node, state: ClusterState, amounts: Amounts
    ) -> tuple[Placement, Result]:
        declared = tuple([(name, *size.nanos.items()) for name, size in pod.declared.items()])
        spec = msgspec.json.encode(trimmed_spec(pod.pod.spec))
        template = pod.pod.metadata.namespace, spec, declared, pod.annotations, pod.policy, pod.obstacle
        key = template, pod.basis_key(node, state), *amounts.items()
        if key not in self._known:
            self._known[key] = full_size(pod, node, state, amounts)
        return self._known[key]

    def clear(self) -> None:
        self._known.clear()
