"""Writes formulas into a SizingPolicy, on top of the settings that a DaemonSet has already."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from webhook.cluster.kinds import POLICIES
from webhook.model.objects import LabelSelector, Meta, Override, Pod, PolicySettings, PolicySpec, SizingPolicy
from webhook.reports.recommend.formulas import Line
from webhook.reports.recommend.inventory import DaemonSet, Inventory
from webhook.reports.recommend.measurements import Subject
from webhook.reports.recommend.selectors import exact_selector, strangers
from webhook.settings.keys import SettingError, Slot, parse_key
from webhook.settings.layers import split_annotation
from webhook.sizing import prepare

OWN_LABEL = "sizing-policy"
"""For a DaemonSet whose pods no label tells from others."""

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_MAX_LABEL = 63

Keys = dict[Subject, dict[str, str]]
"""The settings to write for each container and resource."""


class PolicyWriter:
    def __init__(self, daemon_set: DaemonSet, inventory: Inventory, lines: Mapping[Subject, Line]) -> None:
        self._template = template = daemon_set.template
        _, namespace, name = daemon_set.owner
        prepared = prepare(template, namespace, inventory.state)
        old = (
            inventory.policies[f"{namespace}/{prepared.policy.name}"]
            if prepared and prepared.policy
            else None
        )
        self.shared = old.metadata.name if old and strangers(old.spec.selector, daemon_set.neighbours) else ""
        """The name of the present policy, if it selects other pods too and so must stay as it is."""
        self.new_labels: dict[str, str] = {}
        """What the pod template needs before the policy selects it."""
        if old and not self.shared:
            kept = {key: value for key, value in old.metadata.annotations.items() if key != _LAST_APPLIED}
            meta = Meta(old.metadata.name, namespace=namespace, labels=old.metadata.labels, annotations=kept)
            self._base = SizingPolicy(meta, old.spec)
        else:
            if not (selector := exact_selector(daemon_set)):
                self.new_labels = {OWN_LABEL: name[-_MAX_LABEL:].lstrip("-.")}
                selector = LabelSelector(self.new_labels)
            meta = Meta(_free_name(name, namespace, self.shared, inventory), namespace=namespace)
            self._base = SizingPolicy(meta, replace(old.spec if old else PolicySpec(), selector=selector))
        self._pod_wide = self._choose_pod_wide(lines)
        self.requests: Keys = {}
        for (container, resource), line in lines.items():
            if (container, resource) in self._pod_wide:  # sizing deducts the other containers again
                line = sum((x for (c, r), x in lines.items() if r == resource and c != container), line)
            self.requests[container, resource] = {f"request-{resource}": str(line)}

    def policy(self, limits: Keys) -> SizingPolicy:
        spec = self._base.spec
        taken = {_slot(container, key) for container, key, _ in self._entries(limits)}
        sections = {
            container: {key: value for key, value in settings.items() if _slot(container, key) not in taken}
            for container, settings in _sections(spec).items()
        }
        for container, key, value in self._entries(limits):
            sections.setdefault(container, {})[key] = value
        return replace(self._base, spec=replace(spec, settings=sections.pop(""), containers=sections))

    def annotations_in_the_way(self, limits: Keys) -> list[str]:
        """An annotation beats a policy."""
        taken = {_slot(container, key) for container, key, _ in self._entries(limits)}
        return [name for name, slot in self._annotation_slots().items() if slot in taken]

    def template(self, limits: Keys) -> Pod:
        """Once the user has made the edits that the policy needs."""
        meta, removed = self._template.metadata, self.annotations_in_the_way(limits)
        annotations = {key: value for key, value in meta.annotations.items() if key not in removed}
        meta = replace(meta, labels=meta.labels | self.new_labels, annotations=annotations)
        return replace(self._template, metadata=meta)

    def _entries(self, limits: Keys) -> Iterator[tuple[str, str, str]]:
        for subject, request in self.requests.items():
            for key, value in (request | limits.get(subject, {})).items():
                yield "" if subject in self._pod_wide else subject[0], key, value

    def _annotation_slots(self) -> dict[str, Slot | None]:
        settings = {name: split_annotation(name) for name in self._template.metadata.annotations}
        return {name: _slot(each[0], each[2]) for name, each in settings.items() if each}

    def _choose_pod_wide(self, lines: Mapping[Subject, Line]) -> set[Subject]:
        """A container with keys of its own escapes the pod's bounds and overrides.

        So where the pod has any for a resource, its largest container is sized by the pod's keys.
        """
        spec = self._base.spec
        slots = set(self._annotation_slots().values())
        for sections in (_sections(spec), *map(_sections, spec.overrides)):
            slots |= {_slot(container, key) for container, keys in sections.items() for key in keys}
        given = {(slot.container, slot.resource) for slot in slots if slot}
        free = sorted(
            lines.keys() - given, key=lambda each: (bool(lines[each].slopes), lines[each].base, each)
        )
        return set({each[1]: each for each in free if ("", each[1]) in given}.values())


def manifest(policy: SizingPolicy) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(policy)
    return {"apiVersion": POLICIES.api_version, "kind": POLICIES.name} | fields


def _sections(part: PolicySpec | Override) -> dict[str, PolicySettings]:
    """By container, with the pod's own under the empty name."""
    return {"": part.settings, **part.containers}


def _slot(container: str, key: str) -> Slot | None:
    with suppress(SettingError):  # sizing will name it
        return parse_key(container, key).slot
    return None


def _free_name(name: str, namespace: str, before: str, inventory: Inventory) -> str:
    """Of several policies that select a pod, the first by name applies."""
    names = ["0-" * count + name for count in range(4)]
    free = (each for each in names if f"{namespace}/{each}" not in inventory.state.policies)
    return next((each for each in free if not before or each < before), names[-1])
