"""Queries for pods."""

from webhook.cluster.client import Client
from webhook.cluster.kinds import PODS
from webhook.model.objects import Pod


async def pods_on(client: Client, node: str) -> list[Pod]:
    # Version 0 is served from the API server's cache, which has an index by node.
    return await client.list(PODS, query={"fieldSelector": f"spec.nodeName={node}", "resourceVersion": "0"})
