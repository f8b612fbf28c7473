"""Whatever the decision calls a target, the real API server accepts, and the pod then comes to rest."""

from random import Random

from tests import generate
from tests.builders import ENABLED
from tests.e2e.processes import eventually
from tests.e2e.replica import Replica, install
from tests.e2e.scenarios.kubelets import kubelets
from tests.resizer.pods import Cluster
from webhook.resize.decision import Verdict

NAMESPACES, PODS = 8, 40
AT_ONCE = {"nodeshare.io/fit": "false", "nodeshare.io/resize-pause": "0s"}


def fill(plane, cluster, index):
    """A namespace of running pods that no webhook saw. They take no turns, and need no room."""
    rng, name = Random(index), plane.namespace(ENABLED)
    cluster.put(plane.get("namespaces", name))
    for obj in (*generate.random_limit_ranges(rng), *generate.random_policies(rng)):
        if (answer := plane.submit(obj | {"metadata": obj["metadata"] | {"namespace": name}})).ok:
            cluster.put(answer.body)
    for number in range(PODS):
        pod = generate.random_pod(rng)
        pod["spec"]["nodeName"] = rng.choice(generate.NODES)["metadata"]["name"]
        annotations = pod["metadata"].get("annotations", {}) | AT_ONCE
        pod["metadata"] |= {"name": f"p{number}", "namespace": name, "annotations": annotations}
        pod["metadata"].pop("ownerReferences", None)
        plane.submit(pod)


def test_every_target_is_accepted_and_the_pods_come_to_rest(plane):
    install(plane)
    cluster = Cluster()
    for node in generate.NODES:
        cluster.put(plane.create(node))

    def due():
        return sum(cluster.decide(pod).verdict is Verdict.RESIZE for pod in plane.list("pods"))

    def check(replica, before):
        eventually(lambda: not due(), timeout=120, interval=1)
        assert [each for each in replica.records() if "pod" in each and each["level"] != "info"] == []
        applied = replica.metric("nodeshare_resizes_total", result="applied")
        # A pod needs a raise and a cut at most.
        assert NAMESPACES * PODS / 10 < applied - before <= 2 * NAMESPACES * PODS
        return applied

    with kubelets(plane):
        for index in range(NAMESPACES):
            fill(plane, cluster, index)
        eventually(lambda: {each["status"]["phase"] for each in plane.list("pods")} == {"Running"})
        with Replica(plane) as replica:
            applied = check(replica.wait_ready(), 0)
            for allocatable in ({"cpu": "96", "memory": "700Gi"}, {"cpu": "1500m", "memory": "3Gi"}):
                status = {"status": {"allocatable": allocatable, "capacity": allocatable}}
                for node in generate.NODES:
                    cluster.put(plane.patch("nodes/status", node["metadata"]["name"], status))
                applied = check(replica, applied)
