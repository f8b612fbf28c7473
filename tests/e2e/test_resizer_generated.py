"""Whatever the decision calls a target, the real API server accepts, and the pod then comes to rest."""

from random import Random

import msgspec

from tests import generate
from tests.builders import ENABLED
from tests.e2e.processes import eventually
from tests.e2e.replica import Replica, install
from tests.resizer.pods import Cluster, kubelet_status
from webhook.sizing.resize import Verdict, decide
from webhook.sizing.resize_pod import LivePod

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

    def due():
        pods = msgspec.convert(plane.list("pods"), list[LivePod])
        return [pod.metadata.key for pod in pods if decide(pod, cluster.state).verdict is Verdict.RESIZE]

    expected = len(due())
    assert expected > NAMESPACES * PODS / 10
    with Replica(plane) as replica:
        replica.wait_ready()
        eventually(lambda: replica.metric("nodeshare_resizes_total") >= expected, timeout=60)
        assert [each for each in replica.records() if "pod" in each and each["level"] != "info"] == []
        assert due() == []
        assert replica.metric("nodeshare_resizes_total", result="applied") == expected
