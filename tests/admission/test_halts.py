import json

import pytest

from tests.builders import NAMESPACE, Webhook, container, node, pod, policy, resources
from webhook.model.halts import Halt

CUTS = {"request-cpu": "10m", "limit-cpu": "20m", "request-memory": "2Gi", "limit-memory": "3Gi"}


def owned(settings, uid="d-1", **options):
    declared = pod(settings, container("a", "cpu=100m memory=1Gi", "cpu=2"), **options)
    declared["metadata"]["ownerReferences"] = [
        {"kind": "DaemonSet", "name": "a", "uid": uid, "controller": True}
    ]
    return declared


def halt(webhook, declared):
    """As the resizer does, under the settings that this pod gets."""
    digest = json.loads(webhook.admit(declared).pod["metadata"]["annotations"]["nodeshare.io/declared"])[
        "settings"
    ]
    stored = Halt(1, NAMESPACE, "DaemonSet", "a", "d-1", digest, "restart", "a-1", 0)
    webhook.state.halts.put(stored.stored_in("nodeshare-system"))


@pytest.mark.parametrize("place", ["n1", None])
def test_a_halted_owners_new_pod_keeps_its_growth_and_gets_nothing_below_declared(place):
    webhook = Webhook(node())
    halt(webhook, owned(CUTS))
    sized = webhook.admit(owned(CUTS, node=place))
    assert sized.holders["a"] == resources("cpu=100m memory=2Gi", "cpu=2")
    assert "nothing is below declared" in sized.status


def test_a_halt_is_for_one_owner_under_one_set_of_settings():
    webhook = Webhook(node())
    halt(webhook, owned(CUTS))
    assert webhook.admit(owned(CUTS, uid="d-2")).limits("cpu") == ["20m"]
    assert webhook.admit(owned(CUTS | {"limit-cpu": "30m"})).limits("cpu") == ["30m"]


def test_a_halt_under_an_override_holds_for_a_pod_with_no_node_yet():
    overrides = [{"nodeSelector": {"matchLabels": {"pool": "a"}}, "settings": CUTS}]
    webhook = Webhook(node(labels={"pool": "a"}), policy({"request-cpu": "1"}, overrides=overrides))
    halt(webhook, owned({}))
    assert webhook.admit(owned({}, node=None)).limits("cpu") == ["2"]
