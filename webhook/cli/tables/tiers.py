"""The summary that `tiers` prints on stderr."""

from collections.abc import Iterator, Sequence

from webhook.cli.tables.amounts import short
from webhook.cli.tables.layout import paragraphs, sentence, table
from webhook.reports.tiers import TieredDaemonSet
from webhook.reports.tiers.values import described
from webhook.reports.wording import counted, some
from webhook.resources import format_quantity


def lines(found: Sequence[TieredDaemonSet], *, steps: bool) -> Iterator[str]:
    if not found:
        yield "warning: no DaemonSet was split"
    yield from paragraphs(*(_summary(each, steps=steps) for each in found))


def _summary(tiered: TieredDaemonSet, *, steps: bool) -> Iterator[str]:
    yield from sentence(f"DaemonSet {tiered.namespace}/{tiered.name} by {tiered.label}")
    resources = sorted(resource for resource, nanos in tiered.exact.items() if nanos)
    rows = [
        [
            str(tier.number),
            f"{len(tier.nodes):,}",
            *(short(format_quantity(tier.requests.get(name, 0), name), name) for name in resources),
            some(described(tier.values), 6),
        ]
        for tier in tiered.tiers
    ]
    waste = (f"{tiered.reserved[name] / tiered.exact[name] - 1:.0%}" for name in resources)
    rows.append(["other", f"{tiered.others:,}", *["-"] * len(resources), "any other; sized by the webhook"])
    rows.append(["waste", "", *waste, ""])
    yield from table(["TIER", ">NODES", *(">" + name.upper() for name in resources), "VALUES"], rows, "  ")
    for remark in _remarks(tiered, steps=steps):
        yield from sentence(remark, indent="  ")


def _remarks(tiered: TieredDaemonSet, *, steps: bool) -> Iterator[str]:
    if tiered.kept:
        yield "The cluster's present tiers stay: other tiers would save less than 5%."
    if steps:
        return
    if moving := tiered.switch.moving:
        yield (
            f"warning: applying this replaces {counted(moving, 'running pod')} at the same moment. "
            "To replace them by a rolling update, use --steps."
        )
    if stale := [name for name in tiered.switch.present if name not in {tier.name for tier in tiered.tiers}]:
        yield f"warning: {', '.join(stale)} must be deleted, or some nodes get two pods. --steps does that."
