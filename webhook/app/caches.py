"""The informers of a replica, and the order in which they start."""

import asyncio
from typing import Any

from webhook.app.tasks import Tasks
from webhook.cluster.client import Client
from webhook.cluster.informer import Informer
from webhook.cluster.kinds import NAMESPACES, NODE_CLAIMS, POLICIES, ApiKind, tables
from webhook.controllers.pods import OptedInPods
from webhook.model.halts import HALT_LABEL, ConfigMap
from webhook.model.objects import Object
from webhook.model.state import ClusterState
from webhook.telemetry.metrics import CACHE_AGE, CACHE_OBJECTS

_POLICY_CRD = f"{POLICIES.plural}.{POLICIES.group}"
# These two are optional so that a replica also starts while an upgrade has not yet applied its RBAC rules.
_HALTS = ApiKind("ConfigMap", "configmaps", "v1", ConfigMap, optional=True)
_DEFINITIONS = ApiKind(
    "CustomResourceDefinition",
    "customresourcedefinitions",
    "apiextensions.k8s.io/v1",
    Object,
    optional=True,
    own_name=_POLICY_CRD,
)


class Caches:
    def __init__(self, client: Client, state: ClusterState, namespace: str) -> None:
        self.pods = OptedInPods(client, state)
        self._informers: list[Informer[Any]] = [
            *(Informer(client, kind, table) for kind, table in tables(state)),
            Informer(client, NODE_CLAIMS, state.node_claims),
            Informer(client, _HALTS, state.halts, namespace, {"labelSelector": HALT_LABEL}),
            Informer(
                client, _DEFINITIONS, state.definitions, "", {"fieldSelector": f"metadata.name={_POLICY_CRD}"}
            ),
        ]
        self.unlisted: list[str] = []
        """The kinds that readiness still waits for."""
        for informer in (*self._informers, self.pods.informer):
            plural = informer.kind.plural
            self.unlisted.append(plural)
            CACHE_AGE.labels(plural).set_function(informer.age)
            CACHE_OBJECTS.labels(plural).set_function(informer.table.__len__)

    async def fill(self, tasks: Tasks) -> None:
        """Starts the informers, which go on in `tasks`, and returns when reviews can rely on them."""
        listed = {}
        for informer in self._informers:
            tasks.keep_running(informer.kind.plural, informer.run)
            listed[informer.kind] = tasks.start(self._wait_for(informer))
        await asyncio.wait([listed[NAMESPACES], listed[POLICIES]])  # they say which pods to keep
        tasks.keep_running("pods", self.pods.run)
        await asyncio.gather(self._wait_for(self.pods.informer), *listed.values())

    async def _wait_for(self, informer: Informer[Any]) -> None:
        await informer.wait_for_list()
        self.unlisted.remove(informer.kind.plural)
