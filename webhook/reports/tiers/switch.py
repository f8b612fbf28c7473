"""What the cluster runs today, and how its pods get to their tiers one at a time.

A DaemonSet deletes at once every pod on a node that it no longer selects, whatever its `maxUnavailable`. But
it adopts a pod that has its labels and no owner, and then replaces it by a rolling update.
"""

import re
from collections.abc import Collection, Mapping

import msgspec

from webhook.cluster.kinds import PODS
from webhook.cluster.source import Source
from webhook.model.eligibility import required_terms, target_node
from webhook.model.live import Manager
from webhook.model.names import LABEL, TIER
from webhook.model.objects import Meta, Pod, Workload
from webhook.reports.plan.manifests import KINDS
from webhook.reports.tiers.result import Switch, Tier, tier_name

# A new DaemonSet's generation is 1, and it would take any old pod of that generation to be up to date.
_GENERATION = "pod-template-generation"


class _Manager(Manager):
    operation: str = ""


class _Meta(Meta):
    managed_fields: tuple[_Manager, ...] = ()


class _DaemonSet(Workload):
    metadata: _Meta = msgspec.field(default_factory=_Meta)


class LiveDaemonSets(msgspec.Struct):
    """The DaemonSets and pods of one namespace."""

    daemon_sets: list[_DaemonSet] = []
    pods: dict[str, dict[str, str]] = {}
    """By DaemonSet, the node of each pod."""
    known: bool = False
    """False for a snapshot that lacks either kind."""

    @classmethod
    def read(cls, source: Source, namespace: str) -> "LiveDaemonSets":
        running = cls()

        def keep(pod: Pod) -> None:
            if (owner := pod.metadata.owner) and owner.kind == "DaemonSet":
                running.pods.setdefault(owner.name, {})[pod.metadata.name] = target_node(pod.spec)

        has_daemon_sets = source.read(KINDS["ds"].read_as(_DaemonSet), running.daemon_sets.append, namespace)
        running.known = source.read(PODS, keep, namespace) and has_daemon_sets
        return running

    def tiers_of(self, name: str) -> list[_DaemonSet]:
        """In the order of their numbers."""
        tiers = {
            int(number): each
            for each in self.daemon_sets
            if re.fullmatch("[0-9]+", number := each.metadata.labels.get(TIER, ""))
            and each.metadata.name == tier_name(name, int(number))
        }
        return [tiers[number] for number in sorted(tiers)]

    def values_of(self, name: str, label: str) -> list[Collection[str]]:
        """The values of `label` that each of a DaemonSet's tiers takes."""
        found: list[Collection[str]] = []
        for tier in self.tiers_of(name):
            terms = required_terms(tier.template.spec) if tier.template else None
            last = terms[0].match_expressions[-1:] if terms else ()
            found.append([value for each in last if each.key == label for value in each.values])
        return found

    def switch(self, name: str, template: Pod, tier_on: Mapping[str, Tier]) -> Switch:
        """`tier_on` has the new tier of each node that gets one."""
        present = [each.metadata.name for each in self.tiers_of(name)]
        pods: dict[tuple[str, ...], list[str]] = {}
        moving = 0
        for owner in (name, *present):
            for pod, node in sorted(self.pods.get(owner, {}).items()):
                tier = tier_on.get(node)
                pods.setdefault((*_labels(tier, template), f"{_GENERATION}-"), []).append(pod)
                moving += owner != (tier.name if tier else name)
        return Switch(present, pods, moving, self._applier(name), self.known)

    def _applier(self, name: str) -> str:
        managers = (
            m for each in self.daemon_sets if each.metadata.name == name for m in each.metadata.managed_fields
        )
        return next(
            (each.manager for each in managers if each.operation == "Apply" and not each.subresource), ""
        )


def _labels(tier: Tier | None, template: Pod) -> tuple[str, ...]:
    if tier:
        return f"{TIER}={tier.number}", f"{LABEL}=false"
    enabled = template.metadata.labels.get(LABEL)
    return f"{TIER}-", f"{LABEL}-" if enabled is None else f"{LABEL}={enabled}"
