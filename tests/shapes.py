"""The resources of real DaemonSets and nodes. Each DaemonSet names the public repository that ships it."""

from tests.builders import container, node, sidecar

# Containers, then init containers.
DAEMON_SETS = {
    # prometheus-operator/kube-prometheus
    "node-exporter": (
        [
            container("node-exporter", "cpu=102m memory=180Mi", "cpu=250m memory=180Mi"),
            container("kube-rbac-proxy", "cpu=10m memory=20Mi", "cpu=20m memory=40Mi"),
        ],
        [],
    ),
    # kubernetes/kops
    "cilium": (
        [container("cilium-agent", "cpu=25m memory=128Mi")],
        [
            container("config"),
            container("mount-cgroup"),
            container("apply-sysctl-overwrites"),
            container("mount-bpf-fs"),
            container("clean-cilium-state"),
            container("install-cni-binaries", "cpu=100m memory=10Mi"),
        ],
    ),
    # projectcalico/calico
    "calico-node": (
        [container("calico-node", "cpu=250m")],
        [container("upgrade-ipam"), container("install-cni"), container("ebpf-bootstrap")],
    ),
    # flannel-io/flannel
    "kube-flannel-ds": (
        [container("kube-flannel", "cpu=100m memory=50Mi")],
        [container("install-cni-plugin"), container("install-cni")],
    ),
    # aws/amazon-vpc-cni-k8s
    "aws-node": (
        [container("aws-node", "cpu=25m"), container("aws-eks-nodeagent", "cpu=25m")],
        [container("aws-vpc-cni-init", "cpu=25m")],
    ),
    # kubernetes-sigs/azuredisk-csi-driver
    "csi-azuredisk-node": (
        [
            container("liveness-probe", "cpu=10m memory=20Mi", "memory=100Mi"),
            container("node-driver-registrar", "cpu=10m memory=20Mi", "memory=100Mi"),
            container("azuredisk", "cpu=10m memory=20Mi", "memory=1000Mi"),
        ],
        [],
    ),
    # kubernetes/kops
    "csi-gce-pd-node": ([container("csi-driver-registrar"), container("gce-pd-driver")], []),
    # aws-samples/amazon-cloudwatch-container-insights
    "fluent-bit": ([container("fluent-bit", "cpu=500m memory=100Mi", "memory=200Mi")], []),
    # fluent/fluentd-kubernetes-daemonset
    "fluentd": ([container("fluentd", "cpu=200m memory=0.5Gi", "cpu=1000m memory=1Gi")], []),
    # elastic/elastic-agent
    "elastic-agent": ([container("elastic-agent", "cpu=100m memory=500Mi", "memory=1200Mi")], []),
    # elastic/elastic-agent
    "elastic-agent-autopilot": ([container("elastic-agent", "", "memory=1Gi ephemeral-storage=500Mi")], []),
    # DataDog/helm-charts
    "datadog": (
        [container("agent"), container("trace-agent"), container("system-probe")],
        [container("init-volume"), container("init-config"), container("seccomp-setup")],
    ),
    # DataDog/helm-charts
    "datadog-autopilot": (
        [container("agent", "cpu=200m memory=256Mi", "cpu=200m memory=256Mi")],
        [
            container("init-volume", "cpu=100m memory=200Mi", "cpu=100m memory=200Mi"),
            container("init-config", "cpu=100m memory=200Mi", "cpu=100m memory=200Mi"),
        ],
    ),
    # NVIDIA/k8s-device-plugin
    "nvidia-device-plugin-daemonset": ([container("nvidia-device-plugin-ctr")], []),
    # NVIDIA/dcgm-exporter
    "dcgm-exporter": ([container("dcgm-exporter", "cpu=100m memory=128Mi", "cpu=200m memory=256Mi")], []),
    # kubernetes/node-problem-detector
    "node-problem-detector": (
        [container("node-problem-detector", "cpu=10m memory=80Mi", "cpu=10m memory=80Mi")],
        [],
    ),
    # metallb/metallb
    "metallb-speaker": ([container("speaker")], []),
    # cloudnativelabs/kube-router
    "kube-router": ([container("kube-router", "cpu=250m memory=250Mi")], [container("install-cni")]),
    # k8snetworkplumbingwg/multus-cni
    "kube-multus-ds": (
        [container("kube-multus", "cpu=100m memory=50Mi", "cpu=100m memory=50Mi")],
        [container("install-multus-binary", "cpu=10m memory=15Mi")],
    ),
    # longhorn/longhorn
    "longhorn-manager": ([container("longhorn-manager"), container("pre-pull-share-manager-image")], []),
    # google/cadvisor
    "cadvisor": ([container("cadvisor", "memory=400Mi cpu=400m", "memory=2000Mi cpu=800m")], []),
    # kubernetes-sigs/secrets-store-csi-driver
    "csi-secrets-store": (
        [
            container("node-driver-registrar", "cpu=10m memory=20Mi", "cpu=100m memory=100Mi"),
            container("secrets-store", "cpu=50m memory=100Mi", "cpu=200m memory=200Mi"),
            container("liveness-probe", "cpu=10m memory=20Mi", "cpu=100m memory=100Mi"),
        ],
        [],
    ),
    # GoogleCloudPlatform/container-engine-accelerators
    "nvidia-driver-installer-confidential": (
        [container("pause")],
        [container("nvidia-driver-installer", "cpu=150m"), sidecar("nvidia-persistenced-installer")],
    ),
    # kubernetes/kubernetes
    "nvidia-driver-installer": ([container("pause")], [container("nvidia-driver-installer", "cpu=0.15")]),
}

# From public listings in issue reports and manuals.
NODES = [
    node(
        "attachable-volumes-aws-ebs=25 cpu=4 ephemeral-storage=483172476948 hugepages-1Gi=0 "
        "hugepages-2Mi=0 memory=15848112Ki pods=58",
        "eks-4cpu",
        capacity="ephemeral-storage=524275692Ki memory=15950512Ki",
    ),
    node(
        "cpu=1930m ephemeral-storage=18242267924 hugepages-1Gi=0 hugepages-2Mi=0 memory=3388304Ki pods=17",
        "eks-2cpu",
        capacity="cpu=2 ephemeral-storage=20959212Ki memory=3943312Ki",
    ),
    node(
        "cpu=3920m ephemeral-storage=104638878617 hugepages-2Mi=0 memory=12700100Ki pods=110",
        "gke-4cpu",
        capacity="cpu=4 ephemeral-storage=202086868Ki memory=15399364Ki",
    ),
    node(
        "cpu=1900m ephemeral-storage=239585490957 hugepages-1Gi=0 hugepages-2Mi=0 memory=2209260Ki pods=100",
        "aks-4gb",
        capacity="cpu=2 ephemeral-storage=259966896Ki memory=4025836Ki",
    ),
    node(
        "cpu=4 ephemeral-storage=27987945017 memory=7896380Ki pods=110",
        "raspberry-pi-8gb",
        capacity="ephemeral-storage=30368864Ki memory=7998780Ki",
    ),
    node(
        "cpu=32 ephemeral-storage=929663708660 hugepages-1Gi=0 hugepages-2Mi=0 memory=65680500Ki "
        "pods=110 nvidia.com/gpu=2",
        "k3s-2gpu",
        capacity="ephemeral-storage=955657596Ki",
    ),
    node(
        "cpu=2 ephemeral-storage=36190907537 hugepages-1Gi=0 hugepages-2Mi=1Gi memory=1786368Ki pods=110",
        "hugepages-2cpu",
        capacity="ephemeral-storage=39269648Ki memory=2937344Ki",
    ),
    node(
        "cpu=96 ephemeral-storage=98551804561 hugepages-1Gi=0 hugepages-2Mi=0 memory=527320016Ki "
        "pods=110 nvidia.com/gpu=7",
        "gpu-96cpu-7gpu",
        capacity="ephemeral-storage=106935552Ki memory=527422416Ki",
    ),
    node(
        "cpu=223340m ephemeral-storage=1945966499486 hugepages-1Gi=0 hugepages-2Mi=0 "
        "memory=3617268336Ki pods=110 nvidia.com/gpu=8 rdma/fabric0=100",
        "huge-224cpu-8gpu",
        capacity="cpu=224 ephemeral-storage=2111508792Ki memory=3699199600Ki",
    ),
    node(
        "cpu=64 ephemeral-storage=530161274003 hugepages-1Gi=0 hugepages-2Mi=0 memory=263679048Ki "
        "pods=110 tencent.com/vcuda-core=400 tencent.com/vcuda-memory=236",
        "vcuda-4gpu",
        capacity="ephemeral-storage=575261800Ki memory=263781448Ki",
    ),
    node(
        "cpu=31800m memory=66271389184 pods=100", "memory-in-plain-bytes", capacity="cpu=32 memory=65694716Ki"
    ),
]
