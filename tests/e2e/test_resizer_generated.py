"""Whatever the decision calls a target, the real API server accepts, and the pod then comes to rest."""

from random import Random

from tests import generate
from tests.builders import ENABLED
from tests.e2e.processes import eventually
from tests.e2e.replica import Replica, install
from tests.resizer.pods import Cluster, kubelet_status
from webhook.resize.decision import Verdict

NAMESPACES, PODS = 16, 40


def fill(plane, cluster, index):
    """A namespace of bound pods that no webhook saw, half of them running."""
    rng, name = Random(index), plane.namespace(ENABLED)
    cluster.put(plane.get("namespaces", name))
    for obj in (*generate.random_limit_ranges(rng), *generate.random_policies(rng)):
        if (answer := plane.submit(obj | {"metadata": obj["metadata"] | {"namespace": name}})).ok:
            cluster.put(answer.body)
    for number in range(PODS):
        pod = generate.random_pod(rng)
        pod["spec"]["nodeName"] = rng.choice(generate.NODES)["metadata"]["name"]
        pod["metadata"] |= {"name": f"p{number}", "namespace": name}
        pod["metadata"].get("annotations", {}).pop("nodeshare.io/fit", None)  # `due` reads no room
        pod["metadata"].pop("ownerReferences", None)
        if (answer := plane.submit(pod)).ok and number % 2:
            plane.patch("pods/status", f"p{number}", {"status": kubelet_status(answer.body)}, name)


def test_every_target_is_accepted_and_needs_one_resize(plane):
    install(plane)
    cluster = Cluster()
    for node in generate.NODES:
        cluster.put(plane.create(node))
    for index in range(NAMESPACES):
        fill(plane, cluster, index)

    def due(pods):
        return sum(cluster.decide(pod).verdict is Verdict.RESIZE for pod in pods)

    def check(replica, expected):
        assert expected > NAMESPACES * PODS / 10
        applied.append(expected)
        eventually(lambda: replica.metric("nodeshare_resizes_total") >= sum(applied), timeout=60)
        assert [each for each in replica.records() if "pod" in each and each["level"] != "info"] == []
        assert due(plane.list("pods")) == 0
        assert replica.metric("nodeshare_resizes_total", result="applied") == sum(applied)

    applied, expected = [], due(plane.list("pods"))
    with Replica(plane) as replica:
        check(replica.wait_ready(), expected)
        for allocatable in ({"cpu": "96", "memory": "700Gi"}, {"cpu": "1500m", "memory": "3Gi"}):
            status = {"status": {"allocatable": allocatable, "capacity": allocatable}}
            pods = plane.list("pods")
            for node in generate.NODES:
                cluster.put(plane.patch("nodes/status", node["metadata"]["name"], status))
            check(replica, due(pods))
