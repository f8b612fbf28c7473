"""A workload with one pod on the guest, in a labelled namespace of its own."""

import itertools
import sys
from contextlib import ExitStack

from tests import builders
from tests.e2e import tools
from tests.e2e.render import NAMESPACE
from tests.e2e.watch import watching
from tests.node import pods
from tests.node.guest import until

REQUESTS, LIMITS = "cpu=50m memory=32Mi", "cpu=800m memory=200Mi"


def app(**fields):
    return pods.container("app", REQUESTS, LIMITS, **fields)


class Agent:
    """A context manager. `history` has the events of a watch on the namespace's pods."""

    def __init__(self, plane, guest):
        self.plane, self.guest = plane, guest
        self.namespace = plane.namespace(builders.ENABLED)
        self._stack = ExitStack()

    def __enter__(self):
        self.history = self._stack.enter_context(watching(self.plane, "pods", self.namespace))
        return self

    def __exit__(self, *_):
        self._stack.close()
        for resource in ("daemonsets", "deployments", "replicasets"):
            self.plane.delete(resource, namespace=self.namespace)
        # With a grace period, a pod stays until the kubelet has given its room back.
        self.plane.delete("pods", namespace=self.namespace, gracePeriodSeconds=1)
        until(lambda: self.plane.list("pods", self.namespace) == [], "the test's pods have ended")

    def deploy(self, container=None, kind="DaemonSet", **spec):
        template = pods.pod({}, container or app(), node=None, labels={}, **spec)
        self.plane.create(builders.workload(template, kind), self.namespace)
        until(self.pod, "the pod is created")

    def start(self, container=None, **spec):
        self.deploy(container, **spec)
        self.wait_ready()

    def pod(self):
        found = self.plane.list("pods", self.namespace, labelSelector="app=agent")
        staying = [each for each in found if "deletionTimestamp" not in each["metadata"]]
        assert len(staying) == 1, f"{len(staying)} pods"
        return staying[0]

    def status(self, container="app"):
        return pods.status_of(self.pod(), container)

    def resources(self):
        """In the pod's spec."""
        return self.pod()["spec"]["containers"][0]["resources"]

    def wait_ready(self):
        def is_ready():
            status = (pod := self.pod())["status"]
            if status["phase"] == "Failed":
                raise RuntimeError(f"the pod has failed: {status}")
            return pods.is_ready(pod)

        until(is_ready, "the pod is Ready")

    def set_policy(self, settings):
        """With a pause of one second."""
        selector = {"matchLabels": {"app": "agent"}}
        self.plane.apply(
            builders.policy({"resize-pause": "1s", **settings}, "sizes", self.namespace, selector)
        )

    def enforced(self):
        return pods.enforced(self.guest, self.pod())

    def wait_enforced(self, limits):
        """Until the pod's cgroup and the container's both have these limits."""

        def both_have_them():
            assert (enforced := self.enforced()) == {"pod": limits, "container": limits}, enforced
            return True

        until(both_have_them)

    def execute(self, script):
        pods.execute(self.guest, self.pod(), script)

    def events(self):
        """nodeshare's messages, as one text."""
        events = self.plane.list("events", self.namespace, fieldSelector="source=nodeshare")
        return "\n".join(each["message"] for each in events)

    def halts(self):
        return self.plane.list("configmaps", NAMESPACE, labelSelector=f"nodeshare.io/halt={self.namespace}")

    def audit(self):
        """The finished command. Its output is not wrapped."""
        flags = [f"--kubeconfig={self.plane.kubeconfig}", f"--namespace={self.namespace}", "--output=json"]
        done = tools.run(sys.executable, "-m", "webhook", "audit", *flags, check=False)
        assert done.returncode in (0, 1) and done.stdout, done.stderr
        return done

    def wait_audit_is_clean(self):
        def is_clean():
            assert (done := self.audit()).returncode == 0, done.stdout
            return True

        until(is_clean)


class Canary(Agent):
    """Shows that the resizer has had its chance, where a test expects it to do nothing."""

    def __enter__(self):
        super().__enter__()
        self._millicores = itertools.count(11)
        self.start(pods.container("app", "cpu=10m memory=8Mi"), kind="Deployment")
        return self

    def catch_up(self):
        """Returns once the resizer has raised this pod, after all that happened before the call."""
        wanted = f"{next(self._millicores)}m"
        self.set_policy({"request-cpu": wanted})
        until(lambda: self.resources()["requests"]["cpu"] == wanted, "the resizer is at work")
