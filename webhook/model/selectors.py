"""Label selectors and node selector requirements."""

import re
from collections.abc import Mapping

from webhook.model.objects import LabelSelector, Requirement

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def satisfies(labels: Mapping[str, str], requirement: Requirement) -> bool:
    value, values = labels.get(requirement.key), requirement.values
    match requirement.operator:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gt" | "Lt" if value and len(values) == 1:
            ours, theirs = _integer(value), _integer(values[0])
            if ours is not None and theirs is not None:
                return ours > theirs if requirement.operator == "Gt" else ours < theirs
    return False


def _integer(text: str) -> int | None:
    return int(text) if _INTEGER.fullmatch(text) else None


def selects(selector: LabelSelector, labels: Mapping[str, str]) -> bool:
    """An empty selector selects everything."""
    return selector.match_labels.items() <= labels.items() and all(
        satisfies(labels, requirement) for requirement in selector.match_expressions
    )
