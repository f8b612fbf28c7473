"""Places one workload's pods on its nodes."""

from collections.abc import Collection, Iterable
from functools import lru_cache

from webhook.model.eligibility import eligible_nodes
from webhook.model.names import CPU, MEMORY
from webhook.model.nodes import POD_SLOTS, Amounts, Node, NodeShape
from webhook.model.objects import Resources
from webhook.model.pods import sizes_of
from webhook.model.quotas import QuotaRoom
from webhook.model.state import ClusterState
from webhook.reports.amounts import Quantities, add, quantities
from webhook.reports.plan.new_nodes import OS, NewNodes
from webhook.reports.plan.occupancy import Occupancy, OldPod
from webhook.reports.plan.outcomes import Outcome, Outcomes, refused
from webhook.reports.plan.result import (
    Admission,
    NodePlan,
    PlanNote,
    PodResources,
    Totals,
    Victim,
    WorkloadPlan,
    passes,
)
from webhook.reports.plan.rollout import after_binding, rollout
from webhook.reports.plan.workloads import PlannedWorkload, is_daemon
from webhook.reports.pods import PodTotals
from webhook.sizing.result import ANY_NODE

# Most nodes lack nothing, and 120 DaemonSets on 5,000 nodes would otherwise hold 70 MB of empty values.
_NOTHING: Quantities = {}
_NOBODY: list[Victim] = []
_NO_QUOTA = QuotaRoom()


class Planner:
    """`place_together` runs its steps."""

    def __init__(
        self, workload: PlannedWorkload, state: ClusterState, occupancy: Occupancy, new: NewNodes
    ) -> None:
        self.workload = workload
        self.sizes = Outcomes(workload.pod, state)
        self.old_pods = occupancy.old_pods.pop(workload.identity, {})
        self.notes: list[PlanNote] = []
        spec = workload.pod.spec
        names = {node.name for node in eligible_nodes(spec, state.nodes.values())}
        self.nodes = [
            state.nodes[name] for name in sorted(names if spec.node_name else names | new.for_any_pod)
        ]
        self.outcomes: list[Outcome] = []
        """For each of `nodes`, the size that a pod comes to there."""
        self.before: Amounts = {}
        self.after: Amounts = {}
        """The workload's requests on the nodes that exist."""
        self._state, self._occupancy, self._new, self._spec = state, occupancy, new.names, spec
        self._namespace = workload.metadata.namespace
        self._plans: list[NodePlan] = []
        self._admission: Admission | None = None
        self._reserved: list[Amounts] = []
        self._old_resources: dict[PodTotals, PodResources] = {}
        for pods in self.old_pods.values():
            for old in pods:
                add(self.before, old.totals.requests)

    def turn(self) -> tuple[bool, int, bool]:
        """Pinned workloads go first, by priority; of equals, those with `fit` take what is left."""
        prepared = self.sizes.prepared
        return not self.workload.pinned, -(self._spec.priority or 0), bool(prepared and prepared.settings.fit)

    def vacate(self) -> None:
        """A pinned pod replaces the old one on its node. Other pods' room is freed only in their turn."""
        if self.workload.pinned:
            self._count_old_pods(-1)

    def reserve(self) -> None:
        """Sets aside what each pinned pod needs without new growth, so that no other pod grows into it."""
        for node in self.nodes if self.workload.pinned else ():
            room, full = self._occupancy.room(node), self.sizes.full(node)
            needed = self.sizes.within(node, full, dict.fromkeys(room, 0), _NO_QUOTA).totals.requests
            if old := self.old_pods.get(node.name):
                held, wanted = old[0].totals.requests, full.totals.requests
                kept = {
                    name: max(n, min(held.get(name, 0), wanted.get(name, 0))) for name, n in needed.items()
                }
                needed = needed if self._occupancy.shortfall(kept, room) else kept
            self._reserved.append({} if self._occupancy.shortfall(needed, room) else needed)
            self._occupancy.take(node.name, self._reserved[-1])

    def place(self) -> None:
        if self.workload.pinned:
            self._place_pinned()
        else:
            self._count_old_pods(-1)
            self._place_anywhere()
            self._count_old_pods(1)

    def result(self, *, strict: bool) -> WorkloadPlan:
        notes, admission = list(dict.fromkeys(self.notes)), self._admission
        if admission:
            fits = admission.fits
        else:
            fits = all(each.fits for each in self._plans) and (
                bool(self.nodes) or is_daemon(self.workload.kind)
            )
        all_notes = set(notes).union(
            admission.notes if admission else (), *(each.notes for each in self._plans)
        )
        smallest, largest, spread = _range({outcome.totals for outcome in self.outcomes})
        return WorkloadPlan(
            *self.workload.identity,
            priority=self._spec.priority or 0,
            ok=fits and passes(all_notes, strict=strict),
            sized=any(outcome.result.sized for outcome in set(self.outcomes)),
            notes=notes,
            admission=admission,
            nodes=self._plans,
            totals=Totals(quantities(self.before), quantities(self.after)),
            smallest=smallest,
            largest=largest,
            spread=spread,
        )

    def _place_pinned(self) -> None:
        """One pod on each node, one node after the other, as in a rolling update."""
        for name in self.old_pods.keys() - {node.name for node in self.nodes}:
            self._release_quota(name)
        for node, reserved in zip(self.nodes, self._reserved, strict=True):
            self._occupancy.take(node.name, reserved, -1)
            self._release_quota(node.name)
            outcome = self._outcome_on(node, self._quota_room())
            self._add_plan(node, outcome, resized=True)
            if self._plans[-1].fits:
                self._occupancy.take(node.name, outcome.totals.requests)
            if node.name not in self._new:
                self._create(outcome, 1)
        self._reserved = []

    def _place_anywhere(self) -> None:
        """Running pods are taken to stay on their nodes, and further replicas count as admitted."""
        for name in self.old_pods:
            self._release_quota(name)
        quota = self._quota_room()
        admitted = self.sizes.admitted(quota)
        running = sum(map(len, self.old_pods.values()))
        replicas = max(running, 1) if self.workload.replicas is None else self.workload.replicas
        reached: dict[tuple[Outcome, str | None], tuple[Outcome, list[PlanNote]]] = {}
        for node in self.nodes:
            wanted = self._outcome_on(node, quota)
            if (key := (wanted, node.labels.get(OS))) not in reached:
                reached[key] = after_binding(self.sizes, admitted, wanted, node, self._state)
                self.notes += reached[key][1]
            outcome = reached[key][0]
            # Where the resizer can do nothing, the plan shows what it would do, and a note says why not.
            self._add_plan(node, wanted if outcome is admitted else outcome, resized=outcome is not admitted)
            if staying := min(len(self.old_pods.get(node.name, ())), replicas):
                self._create(outcome, staying)
                replicas -= staying
        if replicas:
            self._create(admitted, replicas)
        # The webhook drops growth that the pods of the other planned workloads leave no room for.
        sizes = [admitted, self.sizes.declared] if admitted.result.settings.fit else [admitted]
        fits = any(
            not self._occupancy.shortfall(each.totals.requests, self._occupancy.room(node))
            for each in sizes
            for node in self.nodes
        )
        status, resources = self.sizes.status(admitted, ANY_NODE * admitted.result.sized), admitted.resources
        self._admission = Admission(
            resources.containers, resources.pod_resources, status, admitted.notes, fits
        )

    def _outcome_on(self, node: Node, quota: QuotaRoom) -> Outcome:
        return self.sizes.within(node, self.sizes.full(node), self._occupancy.room(node), quota)

    def _add_plan(self, node: Node, outcome: Outcome, *, resized: bool) -> None:
        requests, old = outcome.totals.requests, self.old_pods.get(node.name)
        short = self._occupancy.shortfall(requests, self._occupancy.room(node))
        victims, enough = (
            self._occupancy.victims(node, requests, self._spec.priority or 0) if short else ([], True)
        )
        self.outcomes.append(outcome)
        self._plans.append(
            NodePlan(
                node=node.name,
                status=self.sizes.status(outcome, node.name),
                fits=not short,
                containers=outcome.resources.containers,
                pod_resources=outcome.resources.pod_resources,
                notes=outcome.notes,
                before=self._resources_of(old[0]) if old else self.sizes.declared.resources,
                rollout=rollout([each.pod for each in old], outcome.result, self._state)
                if old and resized
                else None,
                allocatable=_allocatable(node.shape),
                short_of=quantities(short) or _NOTHING,
                in_the_way=[Victim(pod.namespace, pod.name, pod.priority) for pod in victims] or _NOBODY,
                fits_without_them=enough,
            )
        )

    def _create(self, outcome: Outcome, pods: int) -> None:
        add(self.after, outcome.totals.requests, pods)
        quotas = self._occupancy.quotas
        if cause := quotas.refusal(self._namespace, self._spec, outcome.result.wanted, outcome.totals):
            if refused(cause) not in self.notes:
                self.notes.append(refused(cause))
        else:
            quotas.charge(self._namespace, self._spec, outcome.totals, pods)

    def _quota_room(self) -> QuotaRoom:
        quotas = self._occupancy.quotas
        if not quotas.of(self._namespace):
            return _NO_QUOTA
        return quotas.room(self._namespace, self._spec, self.sizes.declared.totals)

    def _release_quota(self, node: str) -> None:
        for pod, totals in self.old_pods.get(node, ()):
            self._occupancy.quotas.charge(self._namespace, pod.spec, totals, -1)

    def _count_old_pods(self, times: int) -> None:
        for node, pods in self.old_pods.items():
            for old in pods:
                self._occupancy.take(node, old.totals.requests, times)

    def _resources_of(self, old: OldPod) -> PodResources:
        pod, totals = old
        if totals not in self._old_resources:
            self._old_resources[totals] = PodResources.of(pod.spec, sizes_of(pod.spec))
        return self._old_resources[totals]


def place_together(planners: Iterable[Planner]) -> None:
    """The old pods go, each new one gets room for what it declares, and growth takes what is left."""
    ordered = sorted(planners, key=Planner.turn)
    for step in (Planner.vacate, Planner.reserve, Planner.place):
        for planner in ordered:
            step(planner)


@lru_cache(maxsize=4096)
def _allocatable(shape: NodeShape) -> Quantities:
    return quantities({name: shape.allocatable.get(name, 0) for name in (CPU, MEMORY)})


def _range(totals: Collection[PodTotals]) -> tuple[Resources, Resources, Quantities]:
    least: list[Amounts] = []
    most: list[Amounts] = []
    for held in ([each.requests for each in totals], [each.limits for each in totals]):
        resources = sorted({resource for each in held for resource in each} - {POD_SLOTS})
        least.append({name: min(each.get(name, 0) for each in held) for name in resources})
        most.append({name: max(each.get(name, 0) for each in held) for name in resources})
    smallest, largest = (Resources({**quantities(end[0])}, {**quantities(end[1])}) for end in (least, most))
    return smallest, largest, quantities({name: most[0][name] - least[0][name] for name in most[0]})
