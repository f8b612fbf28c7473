"""A node that does not exist yet."""

import re

from webhook.model.names import HUGE_PAGES, MEMORY, OVERCOMMITTED, is_extended
from webhook.model.objects import Meta, NodeObject, NodeStatus, ResourceList
from webhook.reports.errors import ReportError
from webhook.reports.tenants import POD_SLOTS
from webhook.resources import MEBI, QuantityError, parse_quantity, quoted

_LABEL = "label:"
_DEFAULT_SLOTS = "110"  # the kubelet's default
_EXAMPLE = "write it like cpu=192,memory=768Gi,nvidia.com/gpu=8,label:pool=gpu,name=big"


def imagined_node(text: str, name: str = "new-node") -> NodeObject:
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
    if labels:
        labels = {"kubernetes.io/os": "linux", "kubernetes.io/hostname": name} | labels
    return NodeObject(Meta(name, labels=labels), status=NodeStatus(allocatable, allocatable))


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
