"""Writes the tiers as DaemonSets, in place of the original."""

import re
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import msgspec

from webhook.cluster.files.documents import json_documents, without_nulls
from webhook.model.names import LABEL, TIER
from webhook.model.objects import Fields, LabelSelector, Object, Pod
from webhook.model.pods import POD_LEVEL, Sizes
from webhook.reports.errors import ReportError
from webhook.reports.tiers.result import Tier, TieredDaemonSet
from webhook.resources import SIDES, format_quantity
from webhook.settings.layers import split_annotation

Json = dict[str, Any]

OTHER = "other"
"""The tier label of the original DaemonSet. Its pods have none, since its selector cannot change."""

_SEPARATOR = re.compile(r"^---(?=\s|\Z)[ \t]*(?:\r?\n)?", re.M)
_REQUIRED = ("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
_SERVER_FIELDS = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields")
_SERVER_ANNOTATIONS = (
    "kubectl.kubernetes.io/last-applied-configuration",
    "deprecated.daemonset.template.generation",
)


class _SplitSpec(Fields):
    template: Pod
    selector: LabelSelector | None = None


class _SplitDaemonSet(Object, kw_only=True):
    """The fields that a split edits."""

    spec: _SplitSpec


class Rewrite:
    """Manifests with their DaemonSets split."""

    def __init__(self, texts: Sequence[str], tiered: Sequence[TieredDaemonSet], namespace: str) -> None:
        """`namespace` is for objects that name none."""
        self._tiered = {(each.namespace, each.name): each for each in tiered}
        self._namespace = namespace
        self.daemon_sets: dict[tuple[str, str], list[Json]] = {}
        """What stands in place of each DaemonSet, by its namespace and name."""
        self.documents: list[str | Json] = []
        """A document with nothing to split stays text, with its comments."""
        for text in (part for file in texts for part in _SEPARATOR.split(file) if part.strip()):
            old = [msgspec.json.decode(each) for each in json_documents(text)]
            new = self._replaced(old)
            self.documents += [text] if len(old) <= 1 and new == old else new

    def _replaced(self, value: Any, list_kind: object = None) -> list[Any]:
        if isinstance(value, list):
            return [new for item in value for new in self._replaced(item, list_kind)]
        if not isinstance(value, dict):
            return [value]
        if isinstance(value.get("items"), list):
            return [value | {"items": self._replaced(value["items"], value.get("kind"))}]
        is_daemon_set = value.get("kind") == "DaemonSet" or list_kind == "DaemonSetList"
        if is_daemon_set and (value.get("apiVersion") or "apps/").startswith("apps/"):
            key = value["metadata"].get("namespace") or self._namespace, value["metadata"].get("name")
            if key in self._tiered:
                _require_splittable(value, "/".join(key))
                self.daemon_sets[key] = _split(value, self._tiered[key])
                return self.daemon_sets[key]
        return [value]


def _require_splittable(daemon_set: Json, name: str) -> None:
    try:
        pod = msgspec.convert(without_nulls(daemon_set), _SplitDaemonSet).spec.template.spec
    except msgspec.ValidationError as error:
        raise ReportError(f"DaemonSet {name}: {error}") from None
    if not pod.containers or not all(each.name for each in pod.containers + pod.init_containers):
        raise ReportError(f"DaemonSet {name}: it needs containers, each with a name")


def _split(original: Json, tiered: TieredDaemonSet) -> list[Json]:
    original = {"apiVersion": "apps/v1", "kind": "DaemonSet"} | deepcopy(original)
    original.pop("status", None)
    _drop(original, "metadata", _SERVER_FIELDS)
    _drop(original["metadata"], "annotations", _SERVER_ANNOTATIONS)
    tiers = [_tier(deepcopy(original), tier, tiered) for tier in tiered.tiers]
    _require(original, tiered.label, "NotIn", [value for tier in tiered.tiers for value in tier.values])
    _at(original, "metadata", "labels")[TIER] = OTHER
    return [*tiers, original]


def _tier(daemon_set: Json, tier: Tier, tiered: TieredDaemonSet) -> Json:
    number = {TIER: str(tier.number)}
    daemon_set["metadata"]["name"] = tier.name
    _at(daemon_set, "metadata", "labels").update(number)

    selector = _at(daemon_set, "spec", "selector")
    _drop(selector, "matchLabels", [LABEL])
    if expressions := selector.get("matchExpressions"):
        selector["matchExpressions"] = [each for each in expressions if each.get("key") != LABEL]
    _at(selector, "matchLabels").update(number, **{LABEL: "false"})

    pod = _at(daemon_set, "spec", "template", "metadata")
    _at(pod, "labels").update(number, **{LABEL: "false"})
    _drop(pod, "annotations", list(filter(split_annotation, pod.get("annotations") or ())))
    _write_sizes(daemon_set["spec"]["template"]["spec"], tiered.declared, tier.sizes)
    _require(daemon_set, tiered.label, "In", tier.values)
    return daemon_set


def _write_sizes(spec: Json, declared: Sizes, sizes: Sizes) -> None:
    """A resource that changes gets its request and its limit, or the API server would default one anew."""
    holders = {each["name"]: each for each in spec["containers"] + (spec.get("initContainers") or [])}
    for name, size in sizes.items():
        holder = spec if name == POD_LEVEL else holders.get(name, {})
        for resource in sorted({resource for _, resource in size.differing(declared[name])}):
            for side in SIDES:
                if (nanos := size.find((side, resource))) is not None:
                    _at(holder, "resources", side.value)[resource] = format_quantity(nanos, resource)
                else:
                    _drop(_at(holder, "resources"), side.value, [resource])


def _require(daemon_set: Json, label: str, operator: str, values: Sequence[str]) -> None:
    """A node matches any one term, so each gets the requirement. An empty term matches none, and stays so."""
    required = _at(daemon_set, "spec", "template", "spec", *_REQUIRED)
    terms = [term for term in required.get("nodeSelectorTerms") or () if term and any(term.values())]
    requirement = {"key": label, "operator": operator, "values": list(values)}
    required["nodeSelectorTerms"] = [
        term | {"matchExpressions": [*(term.get("matchExpressions") or ()), requirement]}
        for term in terms or [{}]
    ]


def _at(parent: Json, *path: str) -> Json:
    """The mapping at that path, made where it is absent or null."""
    for key in path:
        parent[key] = parent = parent.get(key) or {}
    return parent


def _drop(parent: Json, field: str, keys: Sequence[str]) -> None:
    """A mapping that is left empty goes too."""
    if kept := {key: value for key, value in (parent.get(field) or {}).items() if key not in keys}:
        parent[field] = kept
    else:
        parent.pop(field, None)
