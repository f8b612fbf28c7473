"""One workload's sizes. Nodes that are equal, and have room enough, share one result."""

from collections.abc import Hashable, Iterator

import msgspec
from msgspec.structs import replace

from webhook.model.names import HUGE_PAGES
from webhook.model.nodes import Amounts, Node
from webhook.model.pods import sizes_of
from webhook.model.quotas import QuotaRoom
from webhook.model.room import Room
from webhook.model.state import ClusterState
from webhook.model.validation import violation
from webhook.reports.plan.result import PlanNote, PlanReason, PodResources, Severity
from webhook.reports.plan.workloads import PlannedWorkload
from webhook.reports.pods import PodTotals, countable
from webhook.resources import REQUESTS, Nanos, QuantityError, ResourceProperties, parse_quantity
from webhook.sizing import Result, prepare, size, size_without_node


class Outcome(msgspec.Struct, eq=False, gc=False):
    """One result of sizing, with all that follows from it."""

    result: Result
    resources: PodResources
    totals: PodTotals
    notes: tuple[PlanNote, ...]


class Outcomes:
    def __init__(self, workload: PlannedWorkload, state: ClusterState) -> None:
        self._pod = pod = workload.pod
        self._state, namespace = state, pod.metadata.namespace
        uncapped = workload.uncapped
        spec = replace(pod.spec, containers=uncapped.containers, init_containers=uncapped.init_containers)
        prepared = prepare(replace(pod, spec=spec), namespace, state)
        self.has_settings = prepared is not None
        self.prepared = prepared if state.opted_in(namespace, pod.metadata.labels) else None
        """None where the webhook leaves the pods alone."""
        self._full: dict[Hashable, Outcome] = {}
        self._shrunk: dict[Hashable, Outcome] = {}
        self._distinct: dict[Hashable, Outcome] = {}
        self.declared = self.of(Result(sizes_of(pod.spec), sizes_of(pod.spec)))

    def full(self, node: Node) -> Outcome:
        """With all the room that it wants."""
        if not self.prepared:
            return self.declared
        key = self.prepared.basis_key(node, self._state)
        if key not in self._full:
            self._full[key] = self.of(size(self.prepared, node, self._state))
        return self._full[key]

    def within(self, node: Node, full: Outcome, room: Amounts, quota: QuotaRoom) -> Outcome:
        requests, limits = full.totals.requests, full.totals.limits
        # Room beyond what the pod wants changes nothing, so it is left out of the key.
        key: tuple[object, ...] = tuple([_up_to(room.get(name, 0), n) for name, n in requests.items()])
        if quota.most or quota.other_scopes:
            for (_, name), most in quota.most.nanos.items():
                key += (_up_to(most, max(requests.get(name, 0), limits.get(name, 0))),)
            key += (quota.refusal(self._pod.spec, full.result.wanted),)
        if not self.prepared or key == tuple(requests.values()):
            return full
        key += (full, self.prepared.basis_key(node, self._state))
        if key not in self._shrunk:
            free = ResourceProperties({(REQUESTS, resource): nanos for resource, nanos in room.items()})
            self._shrunk[key] = self.of(size(self.prepared, node, self._state, Room(free, quota)))
        return self._shrunk[key]

    def forget_nodes(self) -> None:
        """Once its pods are placed, only the outcomes themselves are needed."""
        self._shrunk.clear()
        self._distinct.clear()

    def admitted(self, quota: QuotaRoom) -> Outcome:
        """While its node is not chosen."""
        if not self.prepared:
            return self.declared
        return self.of(size_without_node(self.prepared, self._state, Room(None, quota)))

    def status(self, outcome: Outcome, node: str) -> str:
        if self.prepared:
            return outcome.result.status(node)
        return "skipped: not opted in" if self.has_settings else "skipped: no settings"

    def of(self, result: Result) -> Outcome:
        """Nodes that differ a little mostly round to the same sizes."""
        spec = self._pod.spec
        sizes = result.wanted or sizes_of(spec)  # sizing may not be able to read the pod
        values = tuple([(name, *each.nanos.items()) for name, each in sizes.items()])
        key = values, result.notes, result.resources, result.settings.digest
        if key not in self._distinct:
            result = replace(result, wanted=sizes, steps=())
            notes = (*map(PlanNote.of, result.notes), *self._refusals(result))
            self._distinct[key] = Outcome(
                result,
                PodResources.of(spec, sizes),
                PodTotals.of(spec, {name: countable(each) for name, each in sizes.items()}),
                notes,
            )
        return self._distinct[key]

    def _refusals(self, result: Result) -> Iterator[PlanNote]:
        limits = self._state.limits(self._pod.metadata.namespace)
        held = {resource for each in result.wanted.values() for _, resource in each.nanos}
        for resource in sorted(held.union(limits.container, limits.pod)):
            try:
                if resource.startswith(HUGE_PAGES):
                    parse_quantity(resource.removeprefix(HUGE_PAGES))
                problem = violation(self._pod.spec, result.wanted, resource, limits)
            except QuantityError as error:  # the size in the name of huge pages
                problem = str(error)
            if problem:
                yield refused(f"for {resource}, {problem}")


def refused(cause: str) -> PlanNote:
    return PlanNote(PlanReason.REFUSED, f"the API server would refuse the pod: {cause}", Severity.ERROR)


def _up_to(room: Nanos, wanted: int) -> Nanos:
    return wanted if room >= wanted else max(room, 0)
