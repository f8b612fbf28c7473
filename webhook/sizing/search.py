"""Finds the few nodes on which an unpinned pod has to be sized."""

import operator
from collections.abc import Hashable

from webhook.model.eligibility import eligible_nodes, lacking
from webhook.model.nodes import Node
from webhook.model.notes import Reason
from webhook.model.pods import pod_totals
from webhook.model.state import ClusterState
from webhook.resources import REQUESTS, Nanos
from webhook.settings.parse import Settings
from webhook.settings.values import Basis, ShareOf
from webhook.sizing.pod import PreparedPod
from webhook.sizing.result import Result, UnsizableError
from webhook.sizing.size import finish, size_on

MAX_TRIAL_VALUES = 8192  # containers x resources x trials: about 0.1 s


class Search:
    """Sizes the pod on as few nodes as it can. Within a family, more of a resource never gives less of it."""

    def __init__(self, prepared: PreparedPod, state: ClusterState) -> None:
        self._prepared = prepared
        self._state = state
        self._trials: dict[str, Result | None] = {}
        self._allowance = MAX_TRIAL_VALUES

    def outcomes(self) -> list[Result]:
        """Among them is the smallest of each resource, over the nodes that have room for the result."""
        prepared, state = self._prepared, self._state
        eligible = eligible_nodes(prepared.pod.spec, state.nodes.values())
        families: dict[Hashable, tuple[Settings, list[Node]]] = {}
        for (shape, numa, variant), node in {
            prepared.basis_key(each, state): each for each in eligible
        }.items():
            settings = prepared.settings_of(variant)
            divisor = (
                shape.allocatable.get(settings.basis.resource) if isinstance(settings.basis, ShareOf) else 0
            )
            family = (variant, divisor, numa and (numa.single_zone, numa.pod_scope))
            families.setdefault(family, (settings, []))[1].append(node)
        # A node below a minimum counts only if no other is left.
        for with_minimums in (True, False):
            for settings, nodes in families.values():
                for resource, least in self._needs(settings, with_minimums).items():
                    nodes = [node for node in nodes if node.shape.allocatable.get(resource, 0) >= least]
                for resource in settings.resources or [""]:
                    self._walk(resource, settings, nodes)
            if found := [outcome for outcome in self._trials.values() if outcome]:
                return found
        return []

    def _needs(self, settings: Settings, with_minimums: bool) -> dict[str, Nanos]:
        totals, sized = pod_totals(self._prepared.pod.spec, self._prepared.declared), settings.resources
        needs = {
            name: n for (side, name), n in totals.nanos.items() if side is REQUESTS and name not in sized
        }
        for rule in settings.all_rules() if with_minimums else ():
            if rule.key[0] is REQUESTS and rule.minimum is not None:
                needs[rule.key[1]] = needs.get(rule.key[1], 0) + rule.minimum
        return needs

    def _walk(self, resource: str, settings: Settings, nodes: list[Node]) -> None:
        """From the smallest node up, passing over those that cannot give less than one already tried."""
        sized_at: list[tuple[int, ...]] = []
        given_up_at = set()
        for amounts, node in self._ascending(resource, settings, nodes):
            if amounts in given_up_at or any(all(map(operator.le, other, amounts)) for other in sized_at):
                continue
            outcome = self._trial(node, settings)
            if outcome and resource in outcome.unsizable:
                given_up_at.add(amounts)
            elif outcome:
                sized_at.append(amounts)
                if len(amounts) == 1:
                    return

    def _ascending(
        self, resource: str, settings: Settings, nodes: list[Node]
    ) -> list[tuple[tuple[int, ...], Node]]:
        """Each node with the amounts that the resource's result depends on."""
        sources = [[node.shape.allocatable for node in nodes]]
        names = [resource, *settings.per_resources]
        if settings.basis == Basis.CAPACITY:
            sources.append([node.shape.capacity for node in nodes])
        if zones := [numa for node in nodes if (numa := self._state.topologies.get(node.name))]:
            sources.append([whole | numa.smallest for whole, numa in zip(sources[0], zones, strict=True)])
            sources.append([whole | numa.largest for whole, numa in zip(sources[0], zones, strict=True)])
        columns = [[amounts.get(name, 0) for amounts in source] for source in sources for name in names]
        return sorted(zip(zip(*columns, strict=True), nodes, strict=True), key=operator.itemgetter(0))

    def _trial(self, node: Node, settings: Settings) -> Result | None:
        """None where the sized pod does not fit the node."""
        prepared = self._prepared
        if node.name not in self._trials:
            if self._allowance <= 0:
                raise UnsizableError(Reason.TOO_LARGE, "too many kinds of node could run it to try them all")
            self._allowance -= len(prepared.declared) * max(len(settings.resources), 1)
            outcome = size_on(prepared, node, self._state)
            sizes = outcome.wanted if outcome.node_amounts else finish(prepared, outcome).wanted
            fits = not lacking(pod_totals(prepared.pod.spec, sizes), node.shape.allocatable)
            self._trials[node.name] = outcome if fits else None
        return self._trials[node.name]
