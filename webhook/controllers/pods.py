"""Watches the pods that opted in, and keeps no others.

No one selector says "by its own label or its namespace's". So there is a watch for each of the two labels,
and the labelled namespaces are watched for pods that have neither.
"""

import asyncio
from collections.abc import Callable, Iterator

from webhook.cluster.client import Client
from webhook.cluster.informer import Informer
from webhook.cluster.kinds import NOT_TERMINATED, PODS
from webhook.controllers.pacing import listening, namespace_of
from webhook.controllers.trim import trim
from webhook.model.names import LABEL, ORIGINAL_LABEL
from webhook.model.state import ClusterState, Store
from webhook.resize.pod import LivePod

MAX_SINGLE_WATCHES = 20  # each holds one of the client's 100 connections
MAX_EXCLUDED = 100  # namespaces in one field selector: at most 9 KB of URL

_BY_LABEL = (f"{LABEL},{LABEL}!=false", f"!{LABEL},{ORIGINAL_LABEL},{ORIGINAL_LABEL}!=false")
_UNLABELLED = f"!{LABEL},!{ORIGINAL_LABEL}"


class _Watch(Store[LivePod, LivePod]):
    task: asyncio.Task[None]
    synced: asyncio.Event

    def __init__(self, covers: set[str] | None) -> None:
        super().__init__(trim)
        self.covers = covers
        """The namespaces whose pods it keeps; None for all."""

    def put(self, obj: LivePod) -> None:
        if self.covers is None or obj.metadata.namespace in self.covers:
            super().put(obj)

    def pods_in(self, namespace: str) -> Iterator[LivePod]:
        return iter(self.derived(namespace, lambda pods: pods).values())


class OptedInPods:
    """A watch's pods appear together, once it has listed them all: half an owner's pods would mislead."""

    def __init__(self, client: Client, state: ClusterState) -> None:
        self.listeners: list[Callable[[str], None]] = []
        """Each is called with the key of a pod that changed, came or went."""
        self.needed = asyncio.Event()
        """Nothing is watched until someone sets this."""
        self._client = client
        self._state = state
        self._by_label: list[_Watch] = []
        self._by_namespace: dict[str, _Watch] = {}

    def get(self, key: str) -> LivePod | None:
        return next((watch[key] for watch in self._watches_of(namespace_of(key)) if key in watch), None)

    def in_namespace(self, namespace: str) -> list[LivePod]:
        return [pod for watch in self._watches_of(namespace) for pod in watch.pods_in(namespace)]

    def knows(self, namespace: str) -> bool:
        """Whether all of its opted-in pods are here."""
        labelled = self._state.namespaces.get(namespace)
        return bool(self._by_label) and (not labelled or namespace in self._by_namespace)

    async def run(self) -> None:
        await self.needed.wait()
        changed = asyncio.Event()
        with listening(lambda _: changed.set(), self._state.namespaces):
            async with asyncio.TaskGroup() as tasks:
                watches = [self._start(tasks, None, selector) for selector in _BY_LABEL]
                for watch in watches:
                    await watch.synced.wait()
                self._by_label = watches
                for watch in watches:
                    self._announce(watch)
                while True:
                    changed.clear()
                    await self._follow_namespaces(tasks)
                    await changed.wait()

    async def _follow_namespaces(self, tasks: asyncio.TaskGroup) -> None:
        """New namespaces get a watch each. When those are too many, one wide watch replaces them all."""
        labelled = {name for name, has_label in self._state.namespaces.items() if has_label}
        for namespace in self._by_namespace.keys() - labelled:
            self._drop(namespace)
        new = labelled - self._by_namespace.keys()
        if len(new) + len({id(watch) for watch in self._by_namespace.values()}) <= MAX_SINGLE_WATCHES:
            watches = [self._start(tasks, {name}, _UNLABELLED, name) for name in new]
        else:
            others = sorted(self._state.namespaces.keys() - labelled)[:MAX_EXCLUDED]
            watches = [self._start(tasks, labelled, _UNLABELLED, excluded=tuple(others))]
        for watch in watches:
            await watch.synced.wait()
            for namespace in watch.covers or ():
                self._drop(namespace)
                self._by_namespace[namespace] = watch
            self._announce(watch)

    def _start(
        self,
        tasks: asyncio.TaskGroup,
        covers: set[str] | None,
        labels: str,
        namespace: str = "",
        excluded: tuple[str, ...] = (),
    ) -> _Watch:
        fields = ",".join([NOT_TERMINATED, *(f"metadata.namespace!={name}" for name in excluded)])
        watch = _Watch(covers)
        query = {"labelSelector": labels, "fieldSelector": fields}
        informer = Informer(self._client, PODS.read_as(LivePod), watch, namespace, query)
        watch.task, watch.synced = tasks.create_task(informer.run()), informer.synced
        return watch

    def _announce(self, watch: _Watch) -> None:
        watch.listeners.append(self._changed)
        for key in watch:
            self._changed(key)

    def _drop(self, namespace: str) -> None:
        watch = self._by_namespace.pop(namespace, None)
        if watch is None or watch.covers is None:
            return
        watch.covers.remove(namespace)
        for pod in list(watch.pods_in(namespace)):
            watch.remove(pod.metadata.key)
        if not watch.covers:
            watch.task.cancel()

    def _watches_of(self, namespace: str) -> list[_Watch]:
        own = self._by_namespace.get(namespace)
        return self._by_label if own is None else [*self._by_label, own]

    def _changed(self, key: str) -> None:
        for listener in self.listeners:
            listener(key)
