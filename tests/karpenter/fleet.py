"""A catalogue of instance types from 2 to 192 cores, and eight agents that follow their node."""

from typing import NamedTuple

from tests.builders import container, pod, workload

CORES = "karpenter.k8s.aws/instance-cpu"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
NODE_POOL = "karpenter.sh/nodepool"

SIZES = (2, 4, 8, 16, 32, 48, 64, 96, 128, 192)
GIBIBYTES_A_CORE = {"compute": 2, "general": 4, "memory": 8}


class InstanceType(NamedTuple):
    family: str
    cores: int

    @property
    def name(self):
        return f"{self.family}-{self.cores}"

    @property
    def mebibytes(self):
        return self.cores * GIBIBYTES_A_CORE[self.family] * 1024

    @property
    def price(self):
        """A core costs as much as 8Gi."""
        return self.cores + self.mebibytes / 8192

    @property
    def labels(self):
        return {
            CORES: str(self.cores),
            INSTANCE_TYPE: self.name,
            NODE_POOL: "default",
            "kubernetes.io/os": "linux",
        }

    @property
    def allocatable(self):
        """The system keeps 70m of two cores, 2.5m of each further one, and 6% of the memory plus 400Mi."""
        return {
            "cpu": f"{self.cores * 1000 - 65 - self.cores * 5 // 2}m",
            "memory": f"{self.mebibytes * 94 // 100 - 400}Mi",
            "pods": "110",
        }

    def node(self, name=None):
        status = {"allocatable": self.allocatable, "capacity": self.allocatable}
        metadata = {"name": name or self.name, "labels": self.labels}
        return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}


CATALOGUE = [InstanceType(family, cores) for family in GIBIBYTES_A_CORE for cores in SIZES]

# Name, what it declares, and its formulas for CPU and memory. They total 0.5 CPU on 2 cores and 7.3 on 192.
_AGENTS = [
    ("cni", "cpu=100m memory=128Mi", "80m + 4m per cpu", "96Mi + 2Mi per cpu"),
    ("proxy", "cpu=100m memory=64Mi", "50m + 2m per cpu", "48Mi + 1Mi per cpu"),
    ("logs", "cpu=200m memory=128Mi", "70m + 8m per cpu", "64Mi + 4Mi per cpu"),
    ("security", "cpu=200m memory=256Mi", "80m + 10m per cpu", "128Mi + 4Mi per cpu"),
    ("metrics", "cpu=100m memory=64Mi", "40m + 3m per cpu", "32Mi + 1Mi per cpu"),
    ("traces", "cpu=200m memory=128Mi", "60m + 6m per cpu", "64Mi + 0.2%"),
    ("storage", "cpu=50m memory=48Mi", "25m + 1m per cpu", "32Mi + 512Ki per cpu"),
    ("dns", "cpu=50m memory=32Mi", "25m + 2m per cpu", "24Mi + 512Ki per cpu"),
]


def agents(**settings):
    return [
        workload(
            pod(
                {"request-cpu": cpu, "request-memory": memory, **settings}, container(name, declared), node=""
            ),
            name=name,
        )
        for name, declared, cpu, memory in _AGENTS
    ]
