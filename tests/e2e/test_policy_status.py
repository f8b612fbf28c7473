"""The status of SizingPolicies, written with the permissions that remain when the resizer is off."""

import pytest

from tests.builders import ENABLED
from tests.e2e.api import JSON_PATCH
from tests.e2e.processes import eventually
from tests.e2e.replica import Replica, install
from tests.e2e.resizing import SMALL, TENTH, Space


@pytest.fixture(scope="module", autouse=True)
def leader(plane):
    install(plane)
    rules = plane.get("clusterroles", "nodeshare")["rules"]
    kept = [rule for rule in rules if not {"pods/resize", "events"} & {*rule["resources"]}]
    plane.patch(
        "clusterroles", "nodeshare", [{"op": "replace", "path": "/rules", "value": kept}], "", JSON_PATCH
    )
    plane.add_node("n1", SMALL)
    with Replica(plane, "--no-resize") as replica:
        yield replica.wait_ready()
        assert not [each for each in replica.records() if each["level"] == "error"]


def becomes(space, valid, active, reason, name="sizes"):
    """Returns the conditions by type, once they speak of the present spec."""

    def conditions():
        policy = space.plane.get("sizingpolicies", name, space.name)
        status = policy.get("status", {})
        assert status.get("observedGeneration") == policy["metadata"]["generation"]
        found = {each["type"]: each for each in status["conditions"]}
        assert (found["Valid"]["status"], found["Active"]["status"], found["Active"]["reason"]) == (
            str(valid),
            str(active),
            reason,
        )
        return found

    return eventually(conditions)


def test_valid_or_not_and_why(plane):
    space = Space(plane)
    space.set_policy({"max-memory": "1Gi"})
    assert "maximum-memory?" in becomes(space, False, False, "Invalid")["Valid"]["message"]
    space.set_policy(TENTH)
    since = becomes(space, True, True, "NoPods")["Valid"]["lastTransitionTime"]
    space.start("p")
    assert becomes(space, True, True, "Applied")["Valid"]["lastTransitionTime"] == since
    row = plane.kubectl("get", "sizingpolicies", "-n", space.name, "--no-headers").stdout.split()
    assert row[:4] == ["sizes", "True", "True", "Applied"]
    assert becomes(space, True, True, "Applied")["Converged"]["status"] == "Unknown"


def test_shadowed_by_a_policy_that_comes_first(plane):
    space = Space(plane)
    space.set_policy(TENTH, "first", {"matchLabels": {"tier": "logs"}})
    space.set_policy(TENTH)
    space.start("both", labels={"app": "agent", "tier": "logs"})
    assert "first" in becomes(space, True, False, "Shadowed")["Active"]["message"]
    becomes(space, True, True, "Applied", "first")
    space.start("one")
    becomes(space, True, True, "PartlyShadowed")
    plane.delete("sizingpolicies", "first", space.name)
    becomes(space, True, True, "Applied")


def test_a_wider_selector_shadows_before_there_is_a_pod(plane):
    space = Space(plane)
    space.set_policy(TENTH, "first")
    space.set_policy(TENTH, selector={"matchLabels": {"app": "agent", "tier": "logs"}})
    becomes(space, True, False, "Shadowed")
    becomes(space, True, True, "NoPods", "first")


def test_unreachable_until_its_pods_or_its_namespace_opt_in(plane):
    space = Space(plane, {})
    space.start("p")
    space.set_policy(TENTH)
    becomes(space, True, False, "Unreachable")
    plane.patch("pods", "p", {"metadata": {"labels": ENABLED}}, space.name)
    becomes(space, True, True, "Applied")
    plane.patch("pods", "p", {"metadata": {"labels": dict.fromkeys(ENABLED)}}, space.name)
    becomes(space, True, False, "Unreachable")
    plane.patch("namespaces", space.name, {"metadata": {"labels": ENABLED}})
    becomes(space, True, True, "Applied")


def test_it_is_written_only_when_it_changes(plane):
    space = Space(plane)
    space.start("p")
    space.set_policy(TENTH)
    becomes(space, True, True, "Applied")

    def writes():
        return plane.metric("apiserver_request_total", resource="sizingpolicies", subresource="status")

    before = writes()
    space.start("another")
    space.report("p", ready=False)
    space.set_policy(TENTH, "unrelated", {"matchLabels": {"app": "other"}})
    becomes(space, True, True, "NoPods", "unrelated")
    assert eventually(lambda: writes() - before) == 1
