"""Generated reviews, and the part of an answer that two commits must agree on.

`answer` also runs on an older commit, with that commit's own `tests.builders`.
"""

import json
import sys
from random import Random

from tests import generate
from tests.builders import Webhook, container
from webhook.resources import parse_quantity


def case(seed):
    """A cluster, a pod, and what happens to the pod between its first review and its second."""
    rng = Random(seed)
    rules = [*generate.random_limit_ranges(rng), *generate.random_policies(rng)]
    pod = generate.random_pod(rng)
    pod["metadata"].setdefault("annotations", {}).setdefault("nodeshare.io/fit", "false")
    if rng.random() < 0.1:
        pod["spec"]["overhead"] = {"cpu": "250m", "memory": "120Mi"}
    return {
        "objects": [*generate.NODES, *generate.TOPOLOGIES, *generate.tenants(), *rules],
        "pod": pod,
        "injected": rng.choice([[], [container("injected", "cpu=50m memory=64Mi", "memory=128Mi")]]),
        "edited": rng.choice([{}, {"limits": {"cpu": "300m"}}, {"requests": {"memory": "1Gi"}}]),
    }


def follows_the_settings_alone(case):
    """The pod has a node and no `fit`, and its pod-level values lack no default."""
    pod = case["pod"]
    level = pod["spec"].get("resources", {})
    is_defaulted = not level.get("limits") or {"cpu", "memory", *level["limits"]} <= set(
        level.get("requests", ())
    )
    is_defaulted &= not level or "hugepages" not in json.dumps(pod["spec"])
    has_fit = pod["metadata"]["annotations"]["nodeshare.io/fit"] == "true"
    return "nodeName" in pod["spec"] and is_defaulted and not has_fit


def answer(case):
    webhook = Webhook(*case["objects"])
    first = webhook.once(case["pod"])
    again = json.loads(json.dumps(first.pod))
    resources = again["spec"]["containers"][0]["resources"]
    for side, values in case["edited"].items():
        resources[side] = resources.get(side, {}) | values
    again["spec"]["containers"] += case["injected"]
    return [_summary(first), _summary(webhook.once(again))]


def _summary(admitted):
    record = json.loads(admitted.pod["metadata"]["annotations"].get("nodeshare.io/declared", "{}"))
    return {
        "sizes": admitted.holders,
        "record": _by_value(record.get("containers", {})),
        "digest": record.get("settings"),
        "status": (admitted.status or "").partition(":")[0],
        "warnings": sorted(admitted.warnings),
    }


def _by_value(quantities):
    if isinstance(quantities, dict):
        return {name: _by_value(each) for name, each in quantities.items()}
    return parse_quantity(quantities)


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(answer(json.loads(line))), flush=True)
