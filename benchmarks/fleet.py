"""Nodes with all that a cloud's kubelet reports. Each is a function of its number."""

import hashlib

SHAPES = 600
_CORES = (2, 4, 8, 16, 32, 48, 64, 96, 128, 192)
_FAMILIES = {"compute": 2, "general": 4, "memory": 8}  # GiB a core
_TYPES = [(family, cores) for family in _FAMILIES for cores in _CORES]
TYPES = len(_TYPES)
_CONDITIONS = {
    "MemoryPressure": ("False", "KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
    "DiskPressure": ("False", "KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
    "PIDPressure": ("False", "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
    "Ready": ("True", "KubeletReady", "kubelet is posting ready status"),
}
BOOTED = "2026-01-05T08:00:00Z"


def digest(text):
    return hashlib.sha256(str(text).encode()).hexdigest()


def node_name(number):
    return f"node-{number:06}.region-1.compute.internal"


def allocatable(number):
    """Millicores and KiB. Nodes of one instance type differ a little in memory, as their kernels do."""
    kernel, index = divmod(number % SHAPES, TYPES)
    family, cores = _TYPES[index]
    return cores * 1000 - 60 - 5 * cores, cores * _FAMILIES[family] * 950_000 - 400_000 - 1028 * kernel


def conditions(heartbeat=BOOTED):
    times = {"lastHeartbeatTime": heartbeat, "lastTransitionTime": BOOTED}
    return [
        {"type": kind, "status": status, "reason": reason, "message": message, **times}
        for kind, (status, reason, message) in _CONDITIONS.items()
    ]


def node(number):
    name, identity, zone = node_name(number), digest(number), f"region-1{'abc'[number % 3]}"
    family, cores = _TYPES[number % TYPES]
    millicores, kib = allocatable(number)
    address = f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}"
    shared = {"hugepages-1Gi": "0", "hugepages-2Mi": "0", "pods": "110"}
    labels = {
        "beta.kubernetes.io/arch": "amd64",
        "beta.kubernetes.io/instance-type": f"{family}-{cores}",
        "beta.kubernetes.io/os": "linux",
        "cloud.example/capacity-type": "spot" if number % 4 else "on-demand",
        "cloud.example/image": f"image-{digest(number % 7)[:17]}",
        "cloud.example/instance-cpu": str(cores),
        "cloud.example/instance-family": family,
        "failure-domain.beta.kubernetes.io/region": "region-1",
        "failure-domain.beta.kubernetes.io/zone": zone,
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": f"{family}-{cores}",
        "pool": family,
        "topology.disk.csi.example/zone": zone,
        "topology.kubernetes.io/region": "region-1",
        "topology.kubernetes.io/zone": zone,
    }
    annotations = {
        "alpha.kubernetes.io/provided-node-ip": address,
        "csi.volume.kubernetes.io/nodeid": f'{{"disk.csi.example":"i-{identity[:17]}"}}',
        "node.alpha.kubernetes.io/ttl": "0",
        "volumes.kubernetes.io/controller-managed-attach-detach": "true",
    }
    status = {
        "capacity": {"cpu": str(cores), "memory": f"{kib + 900_000}Ki", "ephemeral-storage": "104845292Ki"}
        | shared,
        "allocatable": {"cpu": f"{millicores}m", "memory": f"{kib}Ki", "ephemeral-storage": "95551679124"}
        | shared,
        "conditions": conditions(),
        "addresses": [{"type": "InternalIP", "address": address}, {"type": "Hostname", "address": name}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
        "nodeInfo": {
            "machineID": identity[:32],
            "systemUUID": identity[16:48],
            "bootID": identity[32:],
            "kernelVersion": "6.12.40",
            "osImage": "Linux",
            "containerRuntimeVersion": "containerd://2.1.4",
            "kubeletVersion": "v1.34.3",
            "operatingSystem": "linux",
            "architecture": "amd64",
        },
        "images": [_image((number + 7 * each) % 400) for each in range(25)],
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels, "annotations": annotations},
        "spec": {"providerID": f"cloud:///{zone}/i-{identity[:17]}"},
        "status": status,
    }


def _image(number):
    repository = f"registry.example/team-{number % 20}/service-{number}"
    names = [f"{repository}@sha256:{digest(repository)}", f"{repository}:1.{number % 30}.0"]
    return {"names": names, "sizeBytes": 20_000_000 + 731_113 * number}
