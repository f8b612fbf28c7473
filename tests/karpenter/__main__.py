"""Prints the table of docs/autoscalers.md: `python -m tests.karpenter [BURSTS]`."""

import sys

from tests.builders import Webhook
from tests.e2e.controlplane import ControlPlane
from tests.e2e.replica import serving
from tests.karpenter.fleet import CATALOGUE, agents
from tests.karpenter.rules import requests_of
from tests.karpenter.simulation import Simulation, bursts, node_claim_crd, tiered
from webhook.resources import ONE

SEED = 1
LARGEST = max(CATALOGUE, key=lambda each: each.price)


def by_formula(instance_type):
    """The agents' pods on an empty node that Karpenter did not launch."""
    webhook = Webhook(instance_type.node() | {"metadata": {"name": "n1"}})
    templates = (each["spec"]["template"] for each in agents())
    return [
        webhook.admit({"kind": "Pod", **each, "spec": each["spec"] | {"nodeName": "n1"}}).pod
        for each in templates
    ]


def fixed(pods):
    daemon_sets = agents()
    for each, sized in zip(daemon_sets, pods, strict=True):
        template = each["spec"]["template"]
        template["metadata"]["annotations"] = {}
        template["spec"]["containers"] = sized["spec"]["containers"]
    return daemon_sets


def row(name, outcomes):
    wanted = [requests_of(*by_formula(each.launch.instance_type))["cpu"] for each in outcomes]
    cells = [
        len(outcomes),
        sum(each.left_pending for each in outcomes),
        sum(each.launch.instance_type.cores for each in outcomes),
        f"{sum(each.agents['cpu'] for each in outcomes) / ONE:.0f}",
        sum(each.agents["cpu"] < cpu for each, cpu in zip(outcomes, wanted, strict=True)),
        f"{max(abs(each.agents['cpu'] - each.launch.agents['cpu']) for each in outcomes) / ONE:.1f}",
    ]
    return "| " + " | ".join(map(str, [name, *cells])) + " |"


def main(count=24):
    print(
        "| Agents | Launches | Left a pod Pending | Cores bought "
        "| Cores for agents | Nodes below the formula | Largest error, cores |"
    )
    print("|---" * 7 + "|")
    with ControlPlane(controllers=True, scheduler=True) as plane:
        plane.create(node_claim_crd())
        modes = {
            "one size, as declared": fixed(each["spec"]["template"] for each in agents()),
            "one size, for the largest node": fixed(by_formula(LARGEST)),
            'sized with `fit: "false"`, as in 0.1.0': agents(fit="false"),
            "sized, by default": agents(),
            "four tiers": tiered(plane.folder),
        }
        with serving(plane):
            for name, daemon_sets in modes.items():
                with Simulation(plane, daemon_sets) as simulation:
                    for pods in bursts(SEED, count):
                        simulation.serve(pods)
                print(row(name, simulation.outcomes), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
