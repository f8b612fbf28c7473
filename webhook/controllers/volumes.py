"""Finds the one node that its volumes allow an Unschedulable pod, so that growth there makes way."""

import asyncio
import logging

import msgspec
from cachetools import TTLCache

from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError, ClusterError
from webhook.cluster.kinds import ApiKind
from webhook.controllers.pacing import namespace_of
from webhook.model.eligibility import eligible_nodes
from webhook.model.objects import Affinity, Fields, NodeAffinity, NodeSelector, Object, PodSpec, Toleration
from webhook.model.state import ClusterState

log = logging.getLogger(__name__)

LOOK_SECONDS = 1
READ_SECONDS = 0.1  # between two volumes: thousands of pods can be Unschedulable at once
AGAIN_SECONDS = 120  # a claim may get its volume later, or a zone may be left with one node
_MAX_REMEMBERED = 10_000


class _ClaimSpec(Fields):
    volume_name: str = ""


class PersistentVolumeClaim(Object):
    spec: _ClaimSpec = msgspec.field(default_factory=_ClaimSpec)


class _VolumeAffinity(Fields):
    required: NodeSelector | None = None


class _VolumeSpec(Fields):
    node_affinity: _VolumeAffinity = msgspec.field(default_factory=_VolumeAffinity)


class PersistentVolume(Object):
    spec: _VolumeSpec = msgspec.field(default_factory=_VolumeSpec)


CLAIMS = ApiKind("PersistentVolumeClaim", "persistentvolumeclaims", "v1", PersistentVolumeClaim)
VOLUMES = ApiKind("PersistentVolume", "persistentvolumes", "v1", PersistentVolume)


async def follow_volumes(client: Client, state: ClusterState) -> None:
    """Runs for ever."""
    tried: TTLCache[tuple[str, float], None] = TTLCache(_MAX_REMEMBERED, AGAIN_SECONDS)
    while True:
        await asyncio.sleep(LOOK_SECONDS)
        for key, account in list(state.pods.with_claims.items()):
            if (waiting := account.waiting) and (key, waiting.created) not in tried:
                tried[key, waiting.created] = None
                for claim in waiting.claims:
                    await asyncio.sleep(READ_SECONDS)
                    if node := await _only_node(client, state, namespace_of(key), claim):
                        state.pods.tie(key, node)
                        break


async def _only_node(client: Client, state: ClusterState, namespace: str, claim: str) -> str:
    try:
        name = (await client.get(CLAIMS, claim, namespace)).spec.volume_name
        required = (await client.get(VOLUMES, name)).spec.node_affinity.required if name else None
    except ClusterError as error:
        if not (isinstance(error, ApiError) and error.status == 404):
            log.warning("%s", error, extra={"resource": VOLUMES.plural})
        return ""
    if required is None:
        return ""
    spec = PodSpec(affinity=Affinity(NodeAffinity(required)), tolerations=(Toleration(operator="Exists"),))
    nodes = eligible_nodes(spec, state.nodes.values())
    return nodes[0].name if len(nodes) == 1 else ""
