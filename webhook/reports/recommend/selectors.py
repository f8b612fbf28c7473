"""A selector for one DaemonSet's pods and no others."""

from collections.abc import Iterable, Iterator

from webhook.model.objects import LabelSelector, Requirement
from webhook.model.selectors import selects
from webhook.reports.recommend.inventory import DaemonSet, Labels

# These change with a release or differ between pods, so a policy that named one would stop matching.
_UNSTABLE = ("version", "chart", "hash", "generation", "revision", "checksum", "pod-name", "index", "uid")


def strangers(selector: LabelSelector, neighbours: Iterable[Labels]) -> list[Labels]:
    return [each for each in neighbours if selects(selector, dict(each))]


def exact_selector(daemon_set: DaemonSet) -> LabelSelector | None:
    """The DaemonSet's own, narrowed as far as its neighbours need. None where no label tells them apart."""
    labels = daemon_set.template.metadata.labels
    selector = daemon_set.selector
    if not selector.match_labels and not selector.match_expressions:  # a snapshot that was written by hand
        selector = LabelSelector({key: value for key, value in labels.items() if _is_stable(key)})
        if not selector.match_labels:
            return None
    others = strangers(selector, daemon_set.neighbours)
    while others:
        choices = _narrowings(selector, labels, min(others, key=sorted))
        if not (narrower := min(choices, key=lambda each: len(strangers(each, others)), default=None)):
            return None
        selector, others = narrower, strangers(narrower, others)
    return selector


def _narrowings(selector: LabelSelector, labels: dict[str, str], other: Labels) -> Iterator[LabelSelector]:
    """Each way to rule out one neighbour: by a label of ours, or else by one that only it has."""
    for key, value in labels.items():
        if _is_stable(key) and (key, value) not in other:
            yield LabelSelector(selector.match_labels | {key: value}, selector.match_expressions)
    for key, value in sorted(other):
        if _is_stable(key) and key not in labels:
            without = Requirement(key, "NotIn", (value,))
            yield LabelSelector(selector.match_labels, (*selector.match_expressions, without))


def _is_stable(key: str) -> bool:
    return not key.endswith(_UNSTABLE) and not key.startswith("nodeshare.io/")
