"""The calls that change one pod, in the order that makes a crash between any two of them harmless."""

import time

from msgspec.structs import replace

from webhook.cluster.client import STRATEGIC_PATCH, Client
from webhook.cluster.errors import ApiError
from webhook.cluster.kinds import PODS
from webhook.model.names import DECLARED, STATUS
from webhook.model.notes import one_line
from webhook.model.objects import Container
from webhook.model.pods import Sizes, resources_of, sizes_of
from webhook.resize.aim import differing
from webhook.resize.decision import Decision
from webhook.resize.pod import MANAGER, LivePod, probation_of
from webhook.resources import ResourceProperties
from webhook.sizing.record import (
    Entry,
    History,
    Probation,
    Record,
    read_history,
    read_record,
    record_of,
    write_record,
)
from webhook.sizing.result import STATUS_WIDTH


class Writer:
    """Each call names the pod's UID and the version that it was decided on, or fails with a conflict."""

    def __init__(self, client: Client, pod: LivePod, decision: Decision) -> None:
        assert decision.result
        self.version = pod.metadata.resource_version
        """The pod's, after the last call that is known to have passed."""
        self._client, self._pod, self._decision, self._result = client, pod, decision, decision.result

    async def resize(self) -> None:
        decision, declared = self._decision, self._result.declared
        outcome = await self._send_target(dry_run=True)
        if outcome != decision.target:
            altered = ", ".join(
                f"{resource} {side}" for side, resource in differing(decision.target, outcome)
            )
            raise ApiError(422, f"a dry run shows that it would alter the {altered}")
        # The present values count as written, whether they were that or an earlier target.
        underway = {
            name: Entry(declared[name], size, decision.target[name])
            for name, size in decision.current.items()
            if size or declared[name] or decision.target[name]
        }
        probation = probation_of(self._pod, int(time.time()))
        await self._annotate({DECLARED: write_record(underway, decision.settings, probation)})
        await self._send_target(dry_run=False)
        await self._record(decision.target, decision.settings, probation)

    async def settle(self, record: Record) -> None:
        """Closes a resize that was left underway, by a crash or a refusal."""
        current, history = self._decision.current, read_history(self._pod.metadata.annotations)
        if all(entry.target in (None, current.get(name)) for name, entry in record.items()):
            await self._record(current, history.settings, history.probation)
        else:
            await self._annotate({DECLARED: write_record(record_of(self._result.declared, current))})

    async def fail_probation(self, history: History) -> None:
        assert history.probation
        record = read_record(self._pod.metadata.annotations) or {}
        text = write_record(record, history.settings, replace(history.probation, failed=True))
        await self._annotate({DECLARED: text})

    async def _record(self, written: Sizes, settings: str, probation: Probation | None) -> None:
        """Without the version: the kubelet is answering just now, and this is true whatever it says."""
        status = self._result.status(self._pod.spec.node_name)
        if holds := self._decision.holds:
            status += f"{';' if self._result.notes else ':'} held back: {', '.join(holds)}"
        annotations = {
            DECLARED: write_record(record_of(self._result.declared, written), settings, probation),
            STATUS: one_line(status, STATUS_WIDTH),
        }
        await self._patch({"metadata": {"uid": self._pod.metadata.uid, "annotations": annotations}})

    async def _annotate(self, annotations: dict[str, str]) -> None:
        await self._patch({"metadata": {**self._guard(), "annotations": annotations}})

    async def _send_target(self, *, dry_run: bool) -> Sizes:
        spec = self._pod.spec
        lists = {
            "containers": self._changes(spec.containers),
            "initContainers": self._changes(spec.init_containers),
        }
        body = {"metadata": self._guard(), "spec": {key: value for key, value in lists.items() if value}}
        return await self._patch(body, "resize", dry_run=dry_run)

    def _changes(self, containers: tuple[Container, ...]) -> list[Container]:
        current, target = self._decision.current, self._decision.target
        changed = {
            each.name: dict(target[each.name].nanos.items() - current[each.name].nanos.items())
            for each in containers
        }
        return [
            Container(name, resources_of(ResourceProperties(nanos)))
            for name, nanos in changed.items()
            if nanos
        ]

    def _guard(self) -> dict[str, str]:
        return {"uid": self._pod.metadata.uid, "resourceVersion": self.version}

    async def _patch(self, body: object, subresource: str = "", *, dry_run: bool = False) -> Sizes:
        meta = self._pod.metadata
        query = {"fieldManager": MANAGER} | ({"dryRun": "All"} if dry_run else {})
        pod = await self._client.patch(
            PODS,
            meta.name,
            body,
            meta.namespace,
            subresource=subresource,
            content_type=STRATEGIC_PATCH,
            query=query,
        )
        if not dry_run:
            self.version = pod.metadata.resource_version
        return sizes_of(pod.spec)
