"""What `tiers` decides."""

import msgspec

from webhook.model.nodes import Amounts
from webhook.model.pods import Sizes


class Tier(msgspec.Struct):
    name: str
    number: int
    values: list[str]
    """Of the node label."""
    nodes: list[str]
    """The known ones."""
    sizes: Sizes
    requests: Amounts
    """Of one whole pod."""


class Switch(msgspec.Struct):
    """What lies between the cluster and the new tiers."""

    present: list[str]
    """The names of the tiers that it has."""
    pods: dict[tuple[str, ...], list[str]]
    """The running pods by the labels that they need to be adopted, as `kubectl label` takes them."""
    moving: int
    """How many of them change their DaemonSet."""
    field_manager: str
    """The tool that applies the original on the server, such as `helm`; empty if none does."""
    known: bool
    """False where the source does not say what runs."""


class TieredDaemonSet(msgspec.Struct):
    namespace: str
    name: str
    label: str
    declared: Sizes
    tiers: list[Tier]
    others: int
    """How many known nodes lack the label, and so stay with the original DaemonSet."""
    exact: Amounts
    """The requests that the formulas would give the tiers' nodes in all."""
    kept: bool
    """Whether the cluster's present tiers were kept, though others would waste a little less."""
    switch: Switch

    @property
    def reserved(self) -> Amounts:
        return {
            resource: sum(tier.requests.get(resource, 0) * len(tier.nodes) for tier in self.tiers)
            for resource in self.exact
        }


def tier_name(daemon_set: str, number: int) -> str:
    return f"{daemon_set}-tier-{number}"
