"""A node that does not exist yet."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from webhook.model.names import HUGE_PAGES, MEMORY, OVERCOMMITTED, is_extended
from webhook.model.nodes import HOSTNAME, POD_SLOTS, Node
from webhook.model.objects import Meta, NodeObject, NodeStatus, ResourceList
from webhook.reports.errors import ReportError
from webhook.resources import MEBI, QuantityError, parse_quantity, quoted

_LABEL = "label:"
OS = "kubernetes.io/os"
_PLATFORM = {OS: "linux", "kubernetes.io/arch": "amd64"}
_DEFAULT_SLOTS = "110"  # the kubelet's default
_EXAMPLE = "write it like cpu=192,memory=768Gi,nvidia.com/gpu=8,label:pool=gpu,name=big"


class NewNodes:
    """The names of the nodes that do not exist yet."""

    def __init__(self, nodes: Sequence[NodeObject]) -> None:
        self.names = {node.metadata.name for node in nodes}
        self.for_any_pod = {node.metadata.name for node in nodes if not node.metadata.labels}
        """A node that was given no labels stands for any node."""


def new_node(text: str, name: str = "new-node") -> NodeObject:
    """From `cpu=192,memory=768Gi`: its allocatable, and optionally `name=NAME` and `label:KEY=VALUE`."""
    allocatable: ResourceList = {POD_SLOTS: _DEFAULT_SLOTS}
    labels = {}
    for part in text.strip(", ").split(","):
        key, equals, value = (word.strip() for word in part.partition("="))
        if not equals:
            raise ReportError(f"--node: {quoted(part)} is not KEY=VALUE: {_EXAMPLE}")
        if key == "name":
            name = value or name
        elif key.startswith(_LABEL):
            labels[key.removeprefix(_LABEL)] = value
        else:
            resource = _resource(key)
            allocatable[resource] = _amount(resource, value)
    return NodeObject(Meta(name, labels=labels), status=NodeStatus(allocatable, allocatable))


def with_well_known_labels(node: NodeObject, others: Iterable[Node]) -> NodeObject:
    """Adds the labels that every kubelet sets: as the commonest node has them that agrees with the given."""
    labels = node.metadata.labels
    given = {key: labels[key] for key in _PLATFORM if key in labels}
    platforms = Counter(
        tuple(other.labels.get(key, default) for key, default in _PLATFORM.items())
        for other in others
        if given.items() <= other.labels.items()
    )
    commonest = max(sorted(platforms), key=platforms.__getitem__, default=tuple(_PLATFORM.values()))
    platform = dict(zip(_PLATFORM, commonest, strict=True)) | given
    older = {f"beta.{key}": value for key, value in platform.items()}
    labels = {HOSTNAME: node.metadata.name} | platform | older | labels
    return replace(node, metadata=replace(node.metadata, labels=labels))


def _resource(key: str) -> str:
    if key.lower() in (*OVERCOMMITTED, POD_SLOTS):
        return key.lower()
    resource = re.sub(r"^([^/_]+\.[^/_]+)_", r"\1/", key)  # as settings spell it: nvidia.com_gpu
    if resource.startswith(HUGE_PAGES) or is_extended(resource):
        return resource
    raise ReportError(f"--node: {quoted(key)} is not a resource: {_EXAMPLE}")


def _amount(resource: str, value: str) -> str:
    try:
        nanos = parse_quantity(value)
    except QuantityError as error:
        raise ReportError(f"--node: {resource}: {error}: {_EXAMPLE}") from error
    if nanos < 0:
        raise ReportError(f"--node: {resource}={value} is negative")
    if resource == MEMORY and 0 < nanos < MEBI:
        raise ReportError(f"--node: memory={value} is less than 1Mi: give it a unit, such as Gi")
    return value
