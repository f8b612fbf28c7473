"""A part of the control plane that is a cluster to itself: nodes that only its own pods select."""

from tests import builders
from tests.e2e.processes import eventually

CRITICAL = "system-node-critical"
PATIENCE = 90


def is_running(pod):
    return pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]


def is_unschedulable(pod):
    return any(each.get("reason") == "Unschedulable" for each in pod["status"].get("conditions", []))


def resources_of(pod):
    return pod["spec"]["containers"][0]["resources"]


class Cluster:
    """Workloads go to the namespace `name`, which opts in if `sized`. Other teams' pods go to `others`."""

    def __init__(self, plane, sized=True):
        self.plane = plane
        self.name, self.others = plane.namespace(builders.ENABLED if sized else None), plane.namespace()

    def add_node(self, name, allocatable, **labels):
        self.plane.add_node(
            f"{self.name}.{name}", builders.amounts(allocatable), labels={"cluster": self.name, **labels}
        )

    def nodes(self):
        return self.plane.list("nodes", labelSelector=f"cluster={self.name}")

    def occupy(self, node, requests):
        """Another team's pod, which nothing creates again. Returns once it runs."""
        database = builders.pod({}, builders.container("db", requests), node=f"{self.name}.{node}", labels={})
        database["metadata"]["generateName"] = "database-"
        name = self.plane.create(database, self.others)["metadata"]["name"]
        eventually(lambda: is_running(self.plane.get("pods", name, self.others)), PATIENCE)

    def add_quota(self, hard, **scopes):
        spec = {"hard": builders.amounts(hard), **scopes}
        quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": spec}
        self.plane.create(quota, self.name)
        eventually(
            lambda: self.plane.get("resourcequotas", "team", self.name)["status"].get("used"), PATIENCE
        )

    def pod(self, settings, requests="", limits="", selector=None, **spec):
        """One that may run on any of these nodes."""
        container = builders.container("app", requests, limits)
        selector = {"cluster": self.name, **(selector or {})}
        return builders.pod(settings, container, node=None, labels={}, nodeSelector=selector, **spec)

    def deploy(self, pod, kind="DaemonSet", name="agent", **spec):
        workload = builders.workload(pod, kind, name)
        self.plane.create(workload | {"spec": workload["spec"] | spec}, self.name)

    def pods(self):
        return self.plane.list("pods", self.name)

    def running(self, count):
        """The workloads' pods, once there are that many and all run."""

        def all_run():
            found = self.pods()
            states = [(resources_of(each), each["status"].get("conditions")) for each in found]
            assert [is_running(each) for each in found] == [True] * count, states or self.refusals()
            return found

        return eventually(all_run, PATIENCE, interval=0.2)

    def refusals(self):
        events = self.plane.list("events", self.name, fieldSelector="reason=FailedCreate")
        return [each["message"] for each in events]
