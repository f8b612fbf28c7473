"""A model of how Karpenter 1.14 chooses nodes for pods that the scheduler cannot place.

It has one NodePool, and only CPU, memory and pod slots. It leaves out consolidation, topology, volumes, and
pods that arrive while a node is starting.
"""

from collections import Counter
from typing import NamedTuple

from tests.karpenter.fleet import InstanceType
from webhook.resources import ONE, parse_quantity


class Launch(NamedTuple):
    instance_type: InstanceType
    pods: list
    agents: Counter
    """What it expects the DaemonSets to request on this instance type."""
    requests: Counter
    """The NodeClaim's `spec.resources.requests`."""


def amounts(quantities):
    return Counter({name: parse_quantity(text) for name, text in quantities.items()})


def requests_of(*pods):
    held = (each["resources"].get("requests", {}) for pod in pods for each in pod["spec"]["containers"])
    return sum(map(amounts, held), Counter(pods=len(pods) * ONE))


def expected_agents(daemon_sets, pods, instance_type):
    """Each DaemonSet counts as its newest pod, whatever node that is on; with no pod, as its template.

    `pods` come oldest first. The template's affinity says which instance types get the DaemonSet.
    """
    newest = {owner["uid"]: pod for pod in pods for owner in pod["metadata"].get("ownerReferences", ())}
    return requests_of(
        *(
            newest.get(each["metadata"]["uid"], each["spec"]["template"])
            for each in daemon_sets
            if _selects(each["spec"]["template"]["spec"], instance_type.labels)
        )
    )


def provision(pending, agents_on):
    """Packs the pods, largest first. `agents_on` has the expected agents of each instance type.

    A NodeClaim takes pods while any instance type holds them all, and becomes the cheapest that does.
    """
    free = {each: amounts(each.allocatable) - agents for each, agents in agents_on.items()}

    def options(pods):
        requests = requests_of(*pods)
        return [each for each in free if requests <= free[each]]

    claims = []
    for pod in sorted(pending, key=lambda pod: [-requests_of(pod)[name] for name in ("cpu", "memory")]):
        claim = next((each for each in sorted(claims, key=len) if options([*each, pod])), None)
        if claim:
            claim.append(pod)
        elif options([pod]):
            claims.append([pod])
    return [_launch(pods, options(pods), agents_on) for pods in claims]


def _launch(pods, options, agents_on):
    """The NodeClaim is written before the cloud chooses, so it has the least agents of any option."""
    cheapest = min(options, key=lambda each: each.price)
    least = Counter({name: min(agents_on[each][name] for each in options) for name in agents_on[cheapest]})
    return Launch(cheapest, pods, agents_on[cheapest], requests_of(*pods) + least)


def _selects(spec, labels):
    affinity = spec.get("affinity", {}).get("nodeAffinity", {})
    required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {"nodeSelectorTerms": [{}]})
    [term] = required["nodeSelectorTerms"]  # Karpenter is exact for only one
    return all(
        (labels.get(each["key"]) in each["values"]) == {"In": True, "NotIn": False}[each["operator"]]
        for each in term.get("matchExpressions", ())
    )
