"""A small cluster with something for every report, and names as long as clouds make them."""

from tests.reports.objects import container, node, numa, pod, pod_metrics, workload, zone

LONG = "gke-production-europe-west4-highmem-pool-5f3c9a1e-x7kq"
CARDS = {"tencent.com/vcuda-core": "200", "tencent.com/vcuda-memory": "128"}
SHARE = {"tencent.com/vcuda-core": "30", "tencent.com/vcuda-memory": "8"}
STARTED = {"startTime": "2026-03-01T10:00:00Z"}

NODES = [
    node("small", "1900m", "3388304Ki", {"ephemeral-storage": "18242267924"}),
    node("medium", "3920m", "15056884Ki", conditions={"Ready": "False", "MemoryPressure": "True"}),
    node("shared", "64", "263679048Ki", CARDS),
    node(LONG, "223340m", "3617268336Ki", {"nvidia.com/gpu": "8"}, {"pool": "gpu"}, unschedulable=True),
]
PODS = [
    pod("web-7d4b9c8f6d-abcde", "small", {"cpu": "1630m", "memory": "2Gi"}, {"cpu": "2"}, status=STARTED),
    pod("agent-x1", "small", {"cpu": "100m", "memory": "100Mi"}, owner="DaemonSet/agent", status=STARTED),
    pod(
        "kube-prometheus-stack-prometheus-node-exporter-zzzzz",
        "small",
        namespace="monitoring",
        initContainers=[container("warm-up", {"memory": "512Mi"})],
    ),
    pod("train", LONG, {"cpu": "100", "memory": "1Ti"}, {"nvidia.com/gpu": "6"}),
    pod("infer-0", "shared", None, SHARE, annotations={"tencent.com/predicate-gpu-idx-0": "1"}),
    pod("infer-1", "shared", None, SHARE, annotations={"tencent.com/predicate-gpu-idx-0": "7"}),
]
METRICS = [
    pod_metrics("web-7d4b9c8f6d-abcde", "1200000123n", "1500123Ki"),
    pod_metrics("agent-x1", "608u", "9Mi"),
]
TOPOLOGY = numa(
    "shared",
    *(
        zone(name, {"node-0": 10, "node-1": 21}, cpu=("32", "31", "30"), memory=("135006560256",) * 3)
        for name in ("node-0", "node-1")
    ),
    topologyPolicies=["SingleNUMANodePodLevel"],
)
AGENT = workload("agent", {"request-cpu-fraction": "5%", "request-memory": "64Mi + 1%"})
EVERYTHING = [*NODES, *PODS, *METRICS, TOPOLOGY, AGENT]
