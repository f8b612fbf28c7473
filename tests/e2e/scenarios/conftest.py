"""The real controllers and scheduler, two replicas behind one Service, and pods that run."""

from contextlib import ExitStack

import pytest

from tests.e2e.controlplane import ControlPlane
from tests.e2e.processes import eventually
from tests.e2e.proxy import Proxy
from tests.e2e.replica import Replica, install, is_called
from tests.e2e.scenarios.kubelets import kubelets

AUDIT_POLICY = """
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, resources: [{group: coordination.k8s.io}]}
  - level: Metadata
    users: ["system:serviceaccount:nodeshare-system:nodeshare"]
    verbs: [create, update, patch, delete]
"""


@pytest.fixture(scope="module")
def write_log(tmp_path_factory):
    """The API server's audit log: a line for each write by nodeshare, apart from its Lease."""
    return tmp_path_factory.mktemp("audit") / "writes.log"


@pytest.fixture(scope="module")
def plane(write_log):
    policy = write_log.with_name("policy.yaml")
    policy.write_text(AUDIT_POLICY)
    flags = [f"--audit-policy-file={policy}", f"--audit-log-path={write_log}"]
    with ControlPlane(controllers=True, scheduler=True, apiserver_flags=flags) as plane:
        yield plane


@pytest.fixture(scope="module")
def replicas(plane):
    with ExitStack() as stack:
        service = stack.enter_context(Proxy())
        install(plane, service.port)
        replicas = [stack.enter_context(Replica(plane)) for _ in range(2)]
        service.backends += [each.wait_ready().port for each in replicas]
        eventually(lambda: is_called(plane))
        yield replicas


@pytest.fixture(scope="module")
def pod_events(plane, replicas):
    with kubelets(plane, defers=True) as events:
        yield events
