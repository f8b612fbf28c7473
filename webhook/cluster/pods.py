"""Reads pods for the commands that need a node's room."""

from collections.abc import Callable

from webhook.cluster.kinds import NOT_TERMINATED, PODS
from webhook.cluster.source import Source
from webhook.model.live import LivePod
from webhook.model.state import ClusterState


def read_pods(
    source: Source,
    state: ClusterState | None,
    also: Callable[[LivePod], object] | None = None,
    node: str | None = None,
) -> bool:
    """Fills `state.pods` with the pods that have not terminated. False for files that hold no pods at all.

    `also` gets each of them too. With `node`, only the pods that are bound to it are read.
    A report that counts no room gives no `state`.
    """

    def keep(pod: LivePod) -> None:
        if not pod.status.terminated and node in (None, pod.spec.node_name):
            if state is not None:
                state.pods.put(pod)
            if also:
                also(pod)

    fields = f"{NOT_TERMINATED},spec.nodeName={field_value(node)}" if node is not None else NOT_TERMINATED
    return source.read(PODS.read_as(LivePod), keep, hint={"fieldSelector": fields})


def field_value(text: str) -> str:
    """Escaped for a field selector."""
    return text.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")
