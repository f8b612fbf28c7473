"""Whatever the settings and the LimitRanges say, the real API server accepts the sized pod."""

import json
from collections import Counter
from random import Random

import pytest

from tests import generate
from tests.builders import Admitted
from tests.e2e.processes import eventually
from tests.e2e.topology_crd import TOPOLOGY_CRD
from webhook.resources import parse_quantity

NAMESPACES, PODS = 30, 60


@pytest.fixture(scope="module")
def namespaces(plane, replica):
    plane.create(TOPOLOGY_CRD)
    for obj in generate.NODES:
        plane.create(obj)
    for obj in generate.TOPOLOGIES:
        eventually(lambda obj=obj: plane.create(obj))
    home = plane.namespace()
    for obj in generate.tenants():
        plane.create(obj, home)
    names = [plane.namespace() for _ in range(NAMESPACES)]
    for seed, name in enumerate(names):
        rng = Random(seed)
        for obj in (*generate.random_limit_ranges(rng), *generate.random_policies(rng)):
            plane.submit(
                obj | {"metadata": obj["metadata"] | {"namespace": name}}
            )  # some contradict themselves
    for resource in ("nodes", "limitranges", "sizingpolicies", "noderesourcetopologies"):
        count = len(plane.list(resource))
        eventually(lambda r=resource, n=count: replica.metric("nodeshare_cache_objects", resource=r) == n > 0)
    return names


def exact(held):
    return {
        (side, name): parse_quantity(text) for side, values in held.items() for name, text in values.items()
    }


def test_a_valid_pod_stays_valid_and_a_second_pass_changes_nothing(plane, replica, namespaces):
    outcomes = Counter()
    for index, namespace in enumerate(namespaces):
        for seed in range(index * PODS, (index + 1) * PODS):
            declared = generate.random_pod(Random(seed))
            opted_out = declared | {"metadata": declared["metadata"] | {"labels": {}}}
            if not plane.submit(opted_out, namespace, dryRun="All").ok:
                continue
            answer = plane.submit(declared, namespace, dryRun="All")
            assert answer.ok, (seed, answer.body["message"], declared)
            first = Admitted(answer.body)
            outcomes[(first.status or "none").split()[0].rstrip(":")] += 1

            annotations = first.pod["metadata"].get("annotations", {})
            record = json.loads(annotations.get("nodeshare.io/declared", '{"containers": {}}'))
            for name, entry in record["containers"].items():
                assert exact(entry["written"]) == exact(first.holders[name.strip("()")]), (
                    seed,
                    "changed after us",
                )
            copy = first.pod | {"metadata": declared["metadata"] | {"annotations": annotations}, "status": {}}
            second = Admitted(plane.create(copy, namespace, dryRun="All"))
            assert (second.holders, second.pod["metadata"].get("annotations", {})) == (
                first.holders,
                annotations,
            ), seed
    assert outcomes["sized"] > NAMESPACES * PODS / 4, outcomes
    assert replica.metric("nodeshare_reviews_total", reason="internal-error") == 0
