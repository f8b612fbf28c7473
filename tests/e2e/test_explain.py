"""`explain` on a real cluster agrees with what the webhook did there."""

import json

from tests.builders import container, pod, policy, workload
from tests.e2e.processes import eventually
from tests.reports.objects import nodeshare


def test_a_pod_and_its_daemon_set_come_to_the_size_that_the_pod_has(plane, controllers, replica):
    plane.add_node("n1", {"cpu": "4", "memory": "16Gi"})
    namespace = plane.namespace()
    plane.create(policy({"request-cpu": "10%", "maximum-cpu": "300m"}, namespace=namespace))
    declared = pod({}, container("agent", "cpu=30m"), container("proxy", "cpu=10m"), node="")
    eventually(
        lambda: "annotations" in plane.create(pod({}, container("a")), namespace, dryRun="All")["metadata"]
    )
    plane.create(workload(declared), namespace)
    [live] = eventually(
        lambda: [each for each in plane.list("pods", namespace) if "nodeName" in each["spec"]]
    )
    held = [each["resources"] for each in live["spec"]["containers"]]
    assert held == [{"requests": {"cpu": "225m"}}, {"requests": {"cpu": "75m"}}]

    for target in ([live["metadata"]["name"]], ["ds/agent", "--node", "n1"]):
        done = nodeshare("explain", *target, "-n", namespace, "--kubeconfig", plane.kubeconfig, "-o", "json")

        report = json.loads(done.stdout)
        assert [each["wanted"] for each in report["containers"]] == held
        assert {"text": "cut to the maximum", "quantity": "300m"} in report["calculations"][0]["terms"]
        assert not report["resizer"]
