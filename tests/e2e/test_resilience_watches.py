"""One replica whose way to the API server fails: by a restart, a bad watch or a missing permission."""

from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from tests.e2e import tools
from tests.e2e.api import MERGE, Api, url
from tests.e2e.controlplane import ControlPlane
from tests.e2e.processes import eventually
from tests.e2e.proxy import Proxy
from tests.e2e.render import NAMESPACE
from tests.e2e.replica import Replica, serving
from tests.e2e.stream import (
    NODE,
    NODE_SIZE,
    Stream,
    ca_bundle,
    cpu_of,
    quarter_pod,
    review,
    served_certificate,
    store,
    stored,
)
from webhook.controllers.certificates.issuing import Credentials, new_serving, service_name

AGE = "nodeshare_cache_age_seconds"


@pytest.fixture(scope="module")
def plane():
    # Without its watch cache, the API server passes etcd's compactions on to watchers.
    with ControlPlane(apiserver_flags=["--watch-cache-sizes=nodes#0"]) as plane:
        plane.add_node(NODE, NODE_SIZE)
        yield plane


@pytest.fixture(scope="module")
def network(plane):
    with Proxy(plane.port) as network:
        yield network


@pytest.fixture(scope="module")
def replica(plane, network):
    with serving(plane, api_port=network.port) as replica:
        yield replica


class Change:
    """A node that grows and one that goes. Both are cached, so no live read can stand in for the watch."""

    def __init__(self, plane, replica, name):
        self._plane, self._replica, self._ca = plane, replica, ca_bundle(plane)
        self._grows, self._goes = f"{name}-grows", f"{name}-goes"
        for node in (self._grows, self._goes):
            plane.add_node(node, NODE_SIZE)
        eventually(
            lambda: replica.metric("nodeshare_cache_objects", resource="nodes") == len(plane.list("nodes"))
        )

    def make(self):
        self._plane.patch("nodes/status", self._grows, {"status": {"allocatable": {"cpu": "8"}}})
        self._plane.delete("nodes", self._goes)

    def is_seen(self):
        return self._sizes() == ["2", "10m"]

    def is_unseen(self):
        return self._sizes() == ["1", "1"]

    def _sizes(self):
        return [
            cpu_of(review(self._replica, self._ca, quarter_pod(node))) for node in (self._grows, self._goes)
        ]


def test_an_api_server_restart(plane, network, replica):
    change = Change(plane, replica, "restart")
    plane.stop_apiserver()
    network.backends = []  # until the change is made
    eventually(lambda: replica.metric(AGE, resource="nodes") > 2)
    assert replica.is_ready()
    assert change.is_unseen()
    plane.start_apiserver()
    with Stream(plane) as stream:
        change.make()
        assert change.is_unseen()
        network.backends = [plane.port]
        eventually(change.is_seen)
    assert set(stream.counts) == {"sized"}


def test_a_compacted_watch(plane, network, replica):
    def ended_watches():
        return plane.metric("apiserver_request_total", resource="nodes", verb="WATCH")

    change = Change(plane, replica, "compacted")
    with Stream(plane) as stream:
        network.sending.clear()  # the running watch ends by itself, and the next one's request waits
        ended = ended_watches()
        eventually(lambda: ended_watches() > ended, timeout=60, interval=1)
        change.make()
        stream.more()
        revision = plane.get("nodes", "")["metadata"]["resourceVersion"]
        etcdctl = tools.tool("etcd").with_name("etcdctl")
        tools.run(etcdctl, f"--endpoints=127.0.0.1:{plane.etcd_port}", "compact", revision)
        assert change.is_unseen()
        network.sending.set()
        eventually(change.is_seen)
    assert set(stream.counts) == {"sized"}
    assert any(each.get("resource") == "nodes" and "too old" in each["message"] for each in replica.records())


def test_a_silent_watch(plane, network, replica):
    change = Change(plane, replica, "silent")
    with Stream(plane) as stream:
        network.silence()
        change.make()
        eventually(lambda: replica.metric(AGE, resource="nodes") > 10, interval=0.5)
        assert change.is_unseen()
        eventually(change.is_seen, timeout=60, interval=0.5)
        assert replica.metric(AGE, resource="nodes") < 10
    assert set(stream.counts) == {"sized"}


@contextmanager
def without(plane, role, resource, verb):
    """Takes one verb on one resource out of a shipped role, and yields the rule that had it."""
    kind, name = role.split("/")
    namespace = NAMESPACE if kind == "roles" else ""
    rules = plane.get(kind, name, namespace)["rules"]
    index = next(index for index, rule in enumerate(rules) if resource in rule["resources"])
    rule = rules[index]
    rest = [{**rule, "resources": [each]} for each in rule["resources"] if each != resource]
    reduced = {**rule, "resources": [resource], "verbs": [each for each in rule["verbs"] if each != verb]}
    plane.patch(kind, name, {"rules": [*rules[:index], *rest, reduced, *rules[index + 1 :]]}, namespace)
    try:
        yield rule
    finally:
        plane.patch(kind, name, {"rules": rules}, namespace)


def rule_to_add(replica):
    """The rule that the first error spells out."""
    [first, *_] = eventually(
        lambda: [each["message"] for each in replica.records() if each["level"] == "error"]
    )
    assert first.startswith("missing permission: add the RBAC rule {")
    return yaml.safe_load(first[first.index("{") : first.index("}") + 1])


@pytest.mark.parametrize(
    ("role", "resource", "verb"),
    [
        ("clusterroles/nodeshare", "limitranges", "list"),
        ("clusterroles/nodeshare", "limitranges", "watch"),
        ("clusterroles/nodeshare-certificates", "mutatingwebhookconfigurations", "list"),
        ("roles/nodeshare-certificates", "secrets", "list"),
    ],
)
def test_a_missing_permission_is_logged_with_the_rule_to_add(plane, replica, role, resource, verb):
    with ExitStack() as stack:
        with without(plane, role, resource, verb) as shipped:
            new = stack.enter_context(Replica(plane))
            rule = rule_to_add(new)
            assert (rule["apiGroups"], rule["resources"]) == (shipped["apiGroups"], [resource])
            assert (rule["verbs"], rule.get("resourceNames")) == ([verb], shipped.get("resourceNames"))
            if verb == "list":
                assert new.get("/readyz")[0] == 503
            assert new.get("/healthz")[0] == 200
        new.wait_ready()


def test_a_renewal_that_is_not_permitted_leaves_the_valid_certificate_in_use(plane, replica):
    name, now = service_name(NAMESPACE), datetime.now(UTC)
    ca = Credentials.read(stored(plane), name).ca
    due = Credentials(ca, new_serving(ca, [name], now - timedelta(days=9), now + timedelta(days=1)))
    with without(plane, "roles/nodeshare-certificates", "secrets", "patch"):
        account = Api(plane.port, plane.ca_file, plane.token_of("nodeshare", NAMESPACE))
        eventually(
            lambda: (
                account.request("PATCH", url("secrets", "nodeshare-tls", NAMESPACE), {}, MERGE).status == 403
            )
        )
        store(plane, due.data())
        with Replica(plane) as new:
            assert served_certificate(new.wait_ready(), ca_bundle(plane)) == due.serving.certificate
            assert rule_to_add(new)["verbs"] == ["patch"]
    eventually(lambda: served_certificate(replica, ca_bundle(plane)) != due.serving.certificate)
