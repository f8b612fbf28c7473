"""Plans one workload."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from webhook.model.eligibility import eligible_nodes
from webhook.model.names import CPU, HUGE_PAGES, LABEL, MEMORY, opt_in
from webhook.model.nodes import Amounts, Node, NodeShape
from webhook.model.objects import Resources
from webhook.model.pods import sizes_of
from webhook.model.room import Room
from webhook.model.state import ClusterState
from webhook.model.validation import violation
from webhook.reports.plan.occupancy import Occupancy
from webhook.reports.plan.result import (
    ERRORS,
    Admission,
    NodePlan,
    PlanNote,
    PlanReason,
    PodResources,
    Totals,
    Victim,
    WorkloadPlan,
)
from webhook.reports.plan.rollout import rollout
from webhook.reports.plan.workloads import PlannedWorkload, is_daemon
from webhook.reports.tenants import POD_SLOTS, BoundPod, Load, Quantities, add, load_of, quantities
from webhook.resources import REQUESTS, QuantityError, ResourceProperties, parse_quantity
from webhook.sizing import Reason, Result, prepare, size, size_without_node
from webhook.sizing.lint import workload_notes
from webhook.sizing.result import ANY_NODE


class _Outcome(msgspec.Struct, eq=False, gc=False):
    """One result of sizing, with all that follows from it. Equal nodes share one."""

    result: Result
    size: PodResources
    load: Load
    notes: tuple[PlanNote, ...]


class Planner:
    def __init__(
        self,
        workload: PlannedWorkload,
        notes: Sequence[PlanNote],
        state: ClusterState,
        occupancy: Occupancy,
        hypothetical: Mapping[str, bool],
    ) -> None:
        self.before: Amounts = {}
        self.after: Amounts = {}
        """The workload's requests on the nodes that exist."""
        self._workload, self._state, self._occupancy, self._hypothetical = (
            workload,
            state,
            occupancy,
            hypothetical,
        )
        self._pod = pod = workload.pod
        self._namespace = namespace = workload.metadata.namespace
        self._old_pods = occupancy.old_pods.pop(workload.identity, {})
        self._notes = [*notes, *map(PlanNote.of, workload_notes(workload.manifest, namespace, state))]
        if workload.group:
            like = "DaemonSet" if is_daemon(workload.kind) else "Deployment"
            message = f"this kind of {workload.group} is planned as if it made its pods like a {like}"
            self._notes.append(PlanNote(PlanReason.CUSTOM_KIND, message))
        prepared = prepare(pod, namespace, state)
        self._prepared = prepared if state.opted_in(namespace, pod.metadata.labels) else None
        self._unsized = "not opted in" if prepared else "no settings"
        if not prepared:
            self._notes.append(
                PlanNote(PlanReason.NO_SETTINGS, "its pods have no settings, and stay as declared")
            )
        elif opt_in(pod.metadata.labels) is False:
            self._notes.append(
                PlanNote(Reason.NO_LABEL, f'pods will not be sized: they have {LABEL}: "false"')
            )
        declared = sizes_of(pod.spec)
        self._declared = self._outcome(Result(declared, declared))
        for resource in occupancy.unlisted(self._declared.load.requests):
            message = f"no node lists {resource}, so the room for it is not checked"
            self._notes.append(PlanNote(PlanReason.UNLISTED_RESOURCE, message))
        self._outcomes: dict[Hashable, _Outcome] = {}
        self._old_sizes: dict[Load, PodResources] = {}

    def turn(self) -> tuple[bool, int, bool]:
        """Pinned workloads go first, by priority; of equals, those with `fit` take what is left."""
        fit = bool(self._prepared and self._prepared.settings_on(None).fit)
        return not self._workload.pinned, -(self._pod.spec.priority or 0), fit

    def vacate(self) -> None:
        """A pinned pod replaces the old one on its node. Other pods' room is freed only in their turn."""
        for pods in self._old_pods.values():
            for pod in pods:
                add(self.before, load_of(pod).requests)
        if self._workload.pinned:
            self._count_old_pods(-1)

    def place(self) -> WorkloadPlan:
        workload, nodes = self._workload, self._nodes()
        if not nodes:
            self._notes.append(
                PlanNote(Reason.NO_NODE, "its selector, affinity and tolerations allow no node")
            )
        if not workload.pinned:
            self._count_old_pods(-1)
        outcomes = [self._outcome_on(node) for node in nodes]
        if workload.pinned:
            plans = [self._plan_on(*pair, reached=True) for pair in zip(nodes, outcomes, strict=True)]
            admission, fits = None, self._take_room(plans, outcomes)
        else:
            admission, reached = self._admit(nodes, outcomes)
            plans = [self._plan_on(*pair, reached=reached) for pair in zip(nodes, outcomes, strict=True)]
            fits = admission.fits
            self._count_old_pods(1)
        notes = list(dict.fromkeys(self._notes))
        reasons = {each.reason for holder in (*plans, admission) if holder for each in holder.notes}
        reasons |= {note.reason for note in notes}
        smallest, largest, spread = _range({outcome.load for outcome in outcomes})
        return WorkloadPlan(
            *workload.identity,
            priority=self._pod.spec.priority or 0,
            ok=fits and not reasons & ERRORS,
            notes=notes,
            admission=admission,
            nodes=plans,
            totals=Totals(quantities(self.before), quantities(self.after)),
            smallest=smallest,
            largest=largest,
            spread=spread,
        )

    def _nodes(self) -> list[Node]:
        """An imagined node that was given no labels stands for any node."""
        nodes = self._state.nodes
        names = {node.name for node in eligible_nodes(self._pod.spec, nodes.values())}
        if not self._pod.spec.node_name:
            names |= {name for name in self._hypothetical if self._hypothetical[name]}
        return [nodes[name] for name in sorted(names)]

    def _count_old_pods(self, times: int) -> None:
        for node, pods in self._old_pods.items():
            for pod in pods:
                self._occupancy.take(node, load_of(pod).requests, times)

    def _outcome_on(self, node: Node) -> _Outcome:
        if not self._prepared:
            return self._declared
        settings, room = self._prepared.settings_on(node), self._occupancy.room(node)
        left = tuple(room.get(resource) for resource in settings.resources) if settings.fit else ()
        key = self._prepared.basis_key(node, self._state), left
        if key not in self._outcomes:
            bounds = Room(ResourceProperties({(REQUESTS, name): n for name, n in room.items()}))
            self._outcomes[key] = self._outcome(size(self._prepared, node, self._state, bounds))
        return self._outcomes[key]

    def _outcome(self, result: Result) -> _Outcome:
        spec = self._pod.spec
        if not result.wanted:  # sizing could not read the pod
            result = replace(result, wanted=sizes_of(spec))
        sizes = result.wanted
        notes = (*map(PlanNote.of, result.notes), *self._refusals(result))
        return _Outcome(result, PodResources.of(spec, sizes), Load.of(spec, sizes), notes)

    def _refusals(self, result: Result) -> Iterator[PlanNote]:
        limits = self._state.limits(self._namespace)
        held = {resource for each in result.wanted.values() for _, resource in each.nanos}
        for resource in sorted(held.union(limits.container, limits.pod)):
            try:
                if resource.startswith(HUGE_PAGES):
                    parse_quantity(resource.removeprefix(HUGE_PAGES))
                problem = violation(self._pod.spec, result.wanted, resource, limits)
            except QuantityError as error:  # the size in the name of huge pages
                problem = str(error)
            if problem:
                yield PlanNote(
                    PlanReason.REFUSED, f"the API server would refuse the pod: for {resource}, {problem}"
                )

    def _status(self, outcome: _Outcome, node: str) -> str:
        return outcome.result.status(node) if self._prepared else f"skipped: {self._unsized}"

    def _plan_on(self, node: Node, outcome: _Outcome, *, reached: bool) -> NodePlan:
        """`reached` is whether a pod ever comes to this size."""
        room, wanted = self._occupancy.room(node), outcome.result.wanted
        requests, old = outcome.load.requests, self._old_pods.get(node.name)
        short = self._occupancy.shortfall(node, requests)
        victims, enough = (
            self._occupancy.in_the_way(node, requests, self._pod.spec.priority or 0) if short else ([], True)
        )
        return NodePlan(
            node=node.name,
            status=self._status(outcome, node.name),
            fits=not short,
            containers=outcome.size.containers,
            pod_resources=outcome.size.pod_resources,
            notes=outcome.notes,
            before=self._size_of(old[0]) if old else self._declared.size,
            rollout=rollout(old, wanted, self._state, room) if old and reached else None,  # type: ignore[arg-type, unused-ignore]
            allocatable=_allocatable(node.shape),
            short_of=quantities(short),
            in_the_way=[Victim(pod.namespace, pod.name, pod.priority) for pod in victims],
            fits_without_them=enough,
        )

    def _size_of(self, pod: BoundPod) -> PodResources:
        load = load_of(pod)
        if load not in self._old_sizes:
            self._old_sizes[load] = PodResources.of(pod.spec, sizes_of(pod.spec))
        return self._old_sizes[load]

    def _take_room(self, plans: Sequence[NodePlan], outcomes: Sequence[_Outcome]) -> bool:
        """One pod on each node. True if all of them fit."""
        for plan, outcome in zip(plans, outcomes, strict=True):
            if plan.fits:
                self._occupancy.take(plan.node, outcome.load.requests)
            if plan.node not in self._hypothetical:
                add(self.after, outcome.load.requests)
        return all(plan.fits for plan in plans) and (bool(plans) or is_daemon(self._workload.kind))

    def _admit(self, nodes: Sequence[Node], outcomes: Sequence[_Outcome]) -> tuple[Admission, bool]:
        """Also whether pods come to their node's size.

        Those that run already are taken to stay on their nodes, and further replicas count as admitted.
        """
        admitted = (
            self._outcome(size_without_node(self._prepared, self._state))
            if self._prepared
            else self._declared
        )
        reached = self._reaches_node_size(admitted, outcomes)
        running = sum(map(len, self._old_pods.values()))
        replicas = max(running, 1) if self._workload.replicas is None else self._workload.replicas
        for node, outcome in zip(nodes, outcomes, strict=True):
            if reached and (staying := min(len(self._old_pods.get(node.name, ())), replicas)):
                add(self.after, outcome.load.requests, staying)
                replicas -= staying
        add(self.after, admitted.load.requests, replicas)
        fits = any(not self._occupancy.shortfall(node, admitted.load.requests) for node in nodes)
        status = self._status(admitted, ANY_NODE if admitted.result.sized else "")
        size = admitted.size
        return Admission(size.containers, size.pod_resources, status, admitted.notes, fits), reached

    def _reaches_node_size(self, admitted: _Outcome, outcomes: Sequence[_Outcome]) -> bool:
        if not self._prepared or all(outcome.size == admitted.size for outcome in outcomes):
            return True
        if not self._state.namespaces.get(self._namespace):
            why = f'namespace {self._namespace} lacks the label {LABEL}: "true"'
        elif not self._prepared.settings_on(None).resize:
            why = 'it has resize: "false"'
        else:
            return True
        self._notes.append(
            PlanNote(PlanReason.NOT_RESIZED, f"pods keep the size that they are admitted with: {why}")
        )
        return False


@lru_cache(maxsize=4096)
def _allocatable(shape: NodeShape) -> Quantities:
    return quantities({name: shape.allocatable.get(name, 0) for name in (CPU, MEMORY)})


def _range(loads: Collection[Load]) -> tuple[Resources, Resources, Quantities]:
    least: list[Amounts] = []
    most: list[Amounts] = []
    for sides in ([load.requests for load in loads], [load.limits for load in loads]):
        resources = sorted({resource for side in sides for resource in side} - {POD_SLOTS})
        least.append({name: min(side.get(name, 0) for side in sides) for name in resources})
        most.append({name: max(side.get(name, 0) for side in sides) for name in resources})
    smallest, largest = (Resources({**quantities(end[0])}, {**quantities(end[1])}) for end in (least, most))
    return smallest, largest, quantities({name: most[0][name] - least[0][name] for name in most[0]})
