"""Finds the nodes that a report is about."""

import re
from collections.abc import Callable
from typing import TypeVar

from webhook.cluster.kinds import NODES
from webhook.cluster.pods import field_value
from webhook.cluster.source import Source
from webhook.model.objects import LabelSelector, NodeObject, Requirement
from webhook.model.selectors import selects
from webhook.reports.errors import ReportError
from webhook.resources import quoted

N = TypeVar("N", bound=NodeObject)

NO_NODES = "the snapshot holds no Nodes: save them with 'kubectl get nodes,pods -A -o json'"
NO_PODS = "the snapshot holds no Pods, so every node counts as empty"

_WORD = r"[A-Za-z0-9._/-]"
_REQUIREMENT = re.compile(
    rf"\s*(?:!\s*(?P<absent>{_WORD}+)|(?P<key>{_WORD}+)"
    rf"(?:\s*(?P<sign>==?|!=|<|>)\s*(?P<value>{_WORD}*)|\s+(?P<word>in|notin)\s*\((?P<values>[^()]*)\))?)"
    r"\s*(?:,(?!\Z)|\Z)"
)
_OPERATORS = {"=": "In", "==": "In", "!=": "NotIn", ">": "Gt", "<": "Lt", "in": "In", "notin": "NotIn"}


def read_nodes(
    source: Source, struct: type[N], into: Callable[[N], object], name: str | None = None, selector: str = ""
) -> None:
    """The node with this name, which must exist, or all that a label selector selects."""
    wanted, found = parse_selector(selector), False
    name = name and name.removeprefix("node/")  # as `kubectl get -o name` prints it

    def keep(node: N) -> None:
        nonlocal found
        if name in (None, node.metadata.name) and selects(wanted, node.metadata.labels):
            found = True
            into(node)

    hint = {"labelSelector": selector, "fieldSelector": f"metadata.name={field_value(name)}" if name else ""}
    if not source.read(NODES.read_as(struct), keep, hint=hint):
        raise ReportError(NO_NODES)
    if name is not None and not found:
        raise ReportError(f"node {quoted(name, 253)} not found")


def parse_selector(text: str) -> LabelSelector:
    """The syntax of `kubectl -l`."""
    requirements, position, text = [], 0, text.strip()
    while position < len(text):
        match = _REQUIREMENT.match(text, position)
        if not match:
            raise ReportError(
                f"bad label selector at {quoted(text[position:])}: "
                "write key=value, key!=value, key in (a,b), key notin (a,b), key or !key"
            )
        position = match.end()
        if operator := match["sign"] or match["word"]:
            values = tuple(value.strip() for value in (match["value"] or match["values"] or "").split(","))
            requirements.append(Requirement(match["key"], _OPERATORS[operator], values))
        else:
            requirements.append(
                Requirement(match["key"], "Exists")
                if match["key"]
                else Requirement(match["absent"], "DoesNotExist")
            )
    return LabelSelector(match_expressions=tuple(requirements))
