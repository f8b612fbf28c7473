"""Queries for pods."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from webhook.cluster.kinds import NOT_TERMINATED, PODS
from webhook.cluster.source import Source
from webhook.model.live import LivePod
from webhook.model.objects import Pod
from webhook.model.state import ClusterState

if TYPE_CHECKING:
    from webhook.cluster.client import Client


async def pods_on(client: "Client", node: str) -> list[Pod]:
    # Version 0 is served from the API server's cache, which has an index by node.
    return await client.list(PODS, query={"fieldSelector": f"spec.nodeName={node}", "resourceVersion": "0"})


def read_pods(
    source: Source,
    state: ClusterState,
    also: Callable[[LivePod], object] | None = None,
    node: str | None = None,
) -> bool:
    """Fills `state.pods` with the pods that have not terminated. False for files that hold no pods at all.

    `also` gets each of them too. With `node`, only the pods that are bound to it are read.
    """

    def keep(pod: LivePod) -> None:
        if not pod.status.terminated and node in (None, pod.spec.node_name):
            state.pods.put(pod)
            if also:
                also(pod)

    fields = f"{NOT_TERMINATED},spec.nodeName={field_value(node)}" if node is not None else NOT_TERMINATED
    return source.read(PODS.read_as(LivePod), keep, hint={"fieldSelector": fields})


def field_value(text: str) -> str:
    """Escaped for a field selector."""
    return text.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")
