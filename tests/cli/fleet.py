"""A fleet as a cloud names it, with several agents."""

from tests.reports.objects import ENABLED, container, node, obj, pod, pod_metrics, policy, workload

TYPE = "node.kubernetes.io/instance-type"
TYPES = {"m7i-flex.large": 2, "m7i.4xlarge": 16, "Standard_D96ads_v5": 96}
AGENTS = {
    "kube-prometheus-stack-prometheus-node-exporter": {"request-cpu": "10m + 2m per cpu"},
    "fluent-bit": {"request-memory": "64Mi + 0.5%", "limit-memory": "2x request"},
    "cni": {"request-cpu": "1%", "limit-memory": "1%"},
}
CONTAINERS = [container("agent", {"cpu": "100m", "memory": "100Mi"}, {"memory": "1Gi"})]
NAMESPACE = "observability"


def node_name(number):
    return f"ip-10-128-{100 + number // 100}-{100 + number % 100}.ap-southeast-2.compute.internal"


def fleet(count):
    """Nodes of one type differ a little in memory. Karpenter launched all but the largest."""
    yield obj("Namespace", NAMESPACE, labels=ENABLED)
    for name in AGENTS:
        yield workload(name, namespace=NAMESPACE, labels={}, containers=CONTAINERS)
    for number in range(count):
        kind, cores = list(TYPES.items())[number % len(TYPES)]
        group = {"karpenter.sh/nodepool": "default"} if cores < 96 else {"eks.amazonaws.com/nodegroup": "gpu"}
        labels = {TYPE: kind, "zone": "ab"[number % 2], **group}
        more = {"nvidia.com/gpu": "8"} if cores == 96 else {}
        yield node(node_name(number), str(cores), f"{cores * 3900 + number % 2 * 200}Mi", more, labels)
        for name in AGENTS:
            where = {"namespace": NAMESPACE, "owner": f"DaemonSet/{name}", "labels": {"app": name}}
            yield pod(f"{name}-x{number:04}", node_name(number), containers=CONTAINERS, **where)
            usage = pod_metrics(f"{name}-x{number:04}", "20m", "90Mi", NAMESPACE)
            usage["containers"][0]["name"] = "agent"
            yield usage


POLICIES = [policy(name, name, settings, NAMESPACE) for name, settings in AGENTS.items()]
