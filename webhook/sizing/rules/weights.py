"""Rule 2: the weights by which containers share a budget."""

from webhook.model.pods import amounts_by_name
from webhook.resources import LIMITS, REQUESTS
from webhook.sizing.inputs import Group, Placement, Weights


def weights_of(placement: Placement, group: Group) -> Weights:
    """The declared values. Without any, limits stand in for requests, or the other way round."""
    side, resource = group.rule.key
    other = LIMITS if side is REQUESTS else REQUESTS
    return (
        amounts_by_name(placement.declared, group.sharing, (side, resource))
        or amounts_by_name(placement.declared, group.sharing, (other, resource))
        or dict.fromkeys(group.sharing, 1)
    )
