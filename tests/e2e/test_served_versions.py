"""A cluster whose topology exporter installs only v1alpha1, and later only v1alpha2."""

import copy
import json

from tests.e2e.processes import eventually
from tests.e2e.topology_crd import TOPOLOGY_CRD
from tests.reports.objects import nodeshare

CRDS = "customresourcedefinitions"
OLD = "topology.node.k8s.io/v1alpha1"


def topology(version, cpus):
    cpu = {"name": "cpu", "capacity": cpus, "allocatable": cpus, "available": cpus}
    zones = [
        {"name": name, "type": "Node", "costs": [{"name": name, "value": 10}], "resources": [cpu]}
        for name in ("node-0", "node-1")
    ]
    head = {"apiVersion": version, "kind": "NodeResourceTopology", "metadata": {"name": "numa"}}
    return head | {"topologyPolicies": ["SingleNUMANodePodLevel"], "zones": zones}


def test_the_webhook_and_the_commands_read_the_version_that_is_served(plane, replica):
    annotations = {"nodeshare.io/request-cpu": "75%", "nodeshare.io/limit-cpu": "75%"}
    container = {"name": "a", "image": "a", "resources": {"limits": {"cpu": "2", "memory": "1Gi"}}}
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "p", "labels": {"nodeshare.io/enabled": "true"}, "annotations": annotations},
        "spec": {"nodeName": "numa", "containers": [container]},
    }

    def cpus():
        return plane.create(pod, "default", dryRun="All")["spec"]["containers"][0]["resources"]["limits"][
            "cpu"
        ]

    plane.add_node("numa", {"cpu": "32", "memory": "64Gi"})
    eventually(lambda: cpus() == "24")

    crd = copy.deepcopy(TOPOLOGY_CRD)
    [new] = crd["spec"]["versions"]
    crd["spec"]["versions"] = [old := new | {"name": "v1alpha1"}]
    plane.create(crd)
    path = f"/apis/{OLD}/noderesourcetopologies"
    eventually(lambda: plane.request("POST", path, topology(OLD, "16")).ok)
    eventually(lambda: cpus() == "16")
    [report] = json.loads(nodeshare("topology", "-o", "json", "--kubeconfig", plane.kubeconfig).stdout)[
        "nodes"
    ]
    assert [zone["name"] for zone in report["zones"]] == ["node-0", "node-1"]

    plane.request("PATCH", f"{path}/numa", topology(OLD, "12"), "application/merge-patch+json").expect()
    eventually(lambda: cpus() == "12")

    versions = [old | {"served": False, "storage": False}, new]
    plane.patch(CRDS, crd["metadata"]["name"], {"spec": {"versions": versions}})
    eventually(lambda: plane.patch("noderesourcetopologies", "numa", {"zones": topology(OLD, "8")["zones"]}))
    eventually(lambda: cpus() == "8")
