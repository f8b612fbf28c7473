"""A log agent as people deploy one, and its sizes worked out without nodeshare's code."""

from typing import NamedTuple

from tests import builders

NAMESPACE, SERVICES = "agents", "services"
SERVICE_MILLICORES = 100
MEBI = 2**20
VALUES = [(side, resource) for side in ("requests", "limits") for resource in ("cpu", "memory")]
"""The order of the four numbers in each tuple here. They count millicores and Mi."""
_SUFFIX = {"cpu": "m", "memory": "Mi"}
_BOUNDS = {"cpu": (150, 6000), "memory": (256, 24576)}


class Agent(NamedTuple):
    declared: tuple = ((90, 300, 270, 900), (30, 100, 90, 300))
    """For each of the two containers."""
    millionths: tuple = (50_000, 50_000, 100_000, 120_000)
    """The shares of the node."""

    def settings(self):
        keys = [f"{side[:-1]}-{resource}-fraction" for side, resource in VALUES]
        settings = {key: f"0.{share:06}" for key, share in zip(keys, self.millionths, strict=True)}
        for resource, (low, high) in _BOUNDS.items():
            settings[f"minimum-{resource}"] = f"{low}{_SUFFIX[resource]}"
            settings[f"maximum-{resource}"] = f"{high}{_SUFFIX[resource]}"
        return settings

    def quantities(self):
        """Both containers' declared values, spelled."""
        return [
            f"{n}{_SUFFIX[key[1]]}" for each in self.declared for key, n in zip(VALUES, each, strict=True)
        ]

    def sized(self, millicores, kib):
        """Like `declared`, on a node with this much allocatable. docs/sizing.md has the rules."""
        first, second = [], []
        for index, (_, resource) in enumerate(VALUES):
            share, (low, high) = self.millionths[index], _BOUNDS[resource]
            budget = share * millicores // 10**6 if resource == "cpu" else share * kib // (1024 * 10**6)
            budget = min(max(budget, low), high)
            weight, other = (each[index] for each in self.declared)
            # Between two, the largest remainder is the nearer whole, and a tie goes to the first.
            part = (2 * budget * weight + weight + other) // (2 * (weight + other))
            if index >= 2:  # a limit is at least its request, and the other container pays
                part = min(max(part, first[index - 2]), budget - second[index - 2])
            first.append(part)
            second.append(budget - part)
        return tuple(first), tuple(second)


USUAL = Agent()


def units(quantity, resource):
    """Millicores or Mi, from any spelling of a whole number of them."""
    number = quantity.rstrip("mkKMGTi")
    suffix = quantity[len(number) :]
    if resource == "cpu":
        return int(number) * {"m": 1, "": 1000}[suffix]
    scale = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "Ki": 2**10, "Mi": MEBI, "Gi": 2**30, "Ti": 2**40}
    return int(number) * scale[suffix] / MEBI


def sizes_of(containers):
    """Like `Agent.declared`, from a pod's or a report's containers."""
    return tuple(
        tuple(units(each["resources"][side][resource], resource) for side, resource in VALUES)
        for each in containers
    )


def service_workload(name, kind="ReplicaSet", small=False):
    """One that is not ours. It requests `SERVICE_MILLICORES`, unless it is small."""
    env = [{"name": f"OPTION_{number}", "value": f"value-{number}"} for number in range(6)]
    probe = {"httpGet": {"path": "/ready", "port": 8080}}
    requests = "cpu=10m memory=16Mi" if small else f"cpu={SERVICE_MILLICORES}m memory=128Mi"
    container = builders.container("app", requests, "memory=256Mi", env=env, readinessProbe=probe)
    template = builders.pod({}, container, node=None, labels={"team": name[-1]})
    return builders.workload(template, kind, name, namespace=SERVICES)


def agent_workload(kind="DaemonSet", agent=USUAL, name="log-agent"):
    spelled = iter(agent.quantities())
    host_paths = {
        "logs": "/var/log",
        "containers": "/var/lib/containerd",
        "state": "/var/lib/log-agent",
        "machine-id": "/etc/machine-id",
    }
    fields = {"NODE_NAME": "spec.nodeName", "POD_NAME": "metadata.name", "HOST_IP": "status.hostIP"}
    downward = [{"name": key, "valueFrom": {"fieldRef": {"fieldPath": path}}} for key, path in fields.items()]
    output = {"HOST": "logs.example", "PORT": "4317", "BUFFER": "32MB", "RETRIES": "8", "FORMAT": "json"}

    def container(name, port, **more):
        sides = [f"cpu={next(spelled)} memory={next(spelled)}" for _ in range(2)]
        probe = {"httpGet": {"path": "/healthz", "port": port}, "periodSeconds": 10}
        security = {"readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}}
        ports = [{"name": name, "containerPort": port}]
        usual = {"livenessProbe": probe, "readinessProbe": probe, "securityContext": security, "ports": ports}
        return builders.container(name, *sides, args=["--config=/etc/agent/agent.yaml"], **usual, **more)

    config = [{"name": "config", "mountPath": "/etc/agent"}]
    template = builders.pod(
        agent.settings() | {"prometheus.io/scrape": "true", "prometheus.io/port": "2020"},
        container(
            "agent",
            2020,
            env=downward + [{"name": f"OUTPUT_{key}", "value": value} for key, value in output.items()],
            volumeMounts=config + [{"name": key, "mountPath": path} for key, path in host_paths.items()],
        ),
        container("reloader", 2021, env=downward, volumeMounts=config),
        node=None,
        labels=builders.ENABLED | {"app.kubernetes.io/name": name, "app.kubernetes.io/version": "4.1.0"},
        nodeSelector={"kubernetes.io/os": "linux"},
        tolerations=[{"key": "dedicated", "operator": "Exists"}],
        volumes=[{"name": "config", "configMap": {"name": name}}]
        + [{"name": key, "hostPath": {"path": path}} for key, path in host_paths.items()],
    )
    return builders.workload(template, kind, name, namespace=NAMESPACE)
