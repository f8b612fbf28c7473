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
        case "Gt" | "Lt" if value and len(values) == 1 and all(map(_INTEGER.fullmatch, (value, *values))):
            return (
                int(value) > int(values[0]) if requirement.operator == "Gt" else int(value) < int(values[0])
            )
    return False


def selects(selector: LabelSelector, labels: Mapping[str, str]) -> bool:
    """An empty selector selects everything."""
    return selector.match_labels.items() <= labels.items() and all(
        satisfies(labels, requirement) for requirement in selector.match_expressions
    )
