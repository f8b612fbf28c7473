import pytest

from tests.builders import Webhook, admit, container, limit_range, node, pod, quota, sidecar
from tests.model.cluster import pinned

FIT = {"request-cpu": "50%", "limit-cpu": "2x request"}
OWNER = [{"kind": "DaemonSet", "name": "agent", "uid": "d-1", "controller": True}]


def tenant(cpu, phase="Running", **metadata):
    other = pod({}, container("app", f"cpu={cpu}")) | {"status": {"phase": phase}}
    other["metadata"] |= metadata
    return other


def agent(settings=FIT):
    declared = pod(settings, container("a", "cpu=300m", "cpu=1"), container("b", "cpu=100m", "cpu=1"))
    declared["metadata"]["ownerReferences"] = OWNER
    return declared


@pytest.mark.parametrize(
    ("taken", "more", "requests"),
    [
        ("1", {}, ["1500m", "500m"]),
        ("3", {}, ["750m", "250m"]),
        ("4", {}, ["300m", "100m"]),
        ("4", {"minimum-request-cpu": "200m"}, ["150m", "50m"]),
        ("3", {"fit": "false"}, ["1500m", "500m"]),
    ],
)
def test_requests_shrink_to_the_room_and_limits_do_not(taken, more, requests):
    sized = admit(agent(FIT | more), tenant(taken))
    assert (sized.requests("cpu"), sized.limits("cpu")) == (requests, ["3", "1"])
    assert ("shrunk" in sized.status) == (requests[0] != "1500m")
    assert ("still pass the room" in sized.status) == (taken == "4")


def test_finished_pods_and_the_owners_outgoing_pod_do_not_count():
    leaving = {"deletionTimestamp": "2027-01-01T00:00:00Z"}
    gone = [tenant("4", "Succeeded"), tenant("4", "Failed"), tenant("4", ownerReferences=OWNER, **leaving)]
    counted = [tenant("2", **leaving), tenant("1", ownerReferences=OWNER)]
    pinned_agent = agent()
    pinned_agent["spec"] |= {"nodeName": "", **pinned()}
    assert admit(pinned_agent, *gone, *counted).requests("cpu") == ["750m", "250m"]


def test_a_tenants_unreadable_limit_does_not_matter():
    assert admit(agent(), pod({}, container("app", "cpu=3", "cpu=1e31"))).requests("cpu") == ["750m", "250m"]


def test_an_init_containers_turn_has_to_fit_too():
    inits = [sidecar("side", "cpu=100m"), container("setup", "cpu=800m")]
    sized = admit(pod(FIT, container("a", "cpu=100m"), initContainers=inits), tenant("3"))
    assert sized.requests("cpu") == ["200m", "200m", "800m"]


def test_shrinking_stops_where_a_limit_ranges_ratio_would_break():
    sized = admit(
        agent(FIT | {"limit-cpu": "1x request"}), tenant("3500m"), limit_range(maxLimitRequestRatio="cpu=10")
    )
    assert (sized.requests("cpu"), sized.limits("cpu")) == (["375m", "125m"], ["1500m", "500m"])


def test_growth_that_a_ratio_keeps_and_that_has_no_room_is_dropped_whole():
    declared = pod(FIT, container("a", "cpu=300m", "cpu=1"))
    sized = admit(declared, tenant("3500m"), limit_range(maxLimitRequestRatio="cpu=4"))
    assert (sized.requests("cpu"), sized.limits("cpu")) == (["300m"], ["1"])
    assert "cpu stays as declared: it cannot grow, for lack of room" in sized.status


@pytest.mark.parametrize(("taken", "request_"), [("2500m", "1"), ("3500m", "100m")])
def test_fit_rounds_down_to_the_step_and_else_keeps_the_declared_request(taken, request_):
    sized = admit(pod(FIT | {"step-cpu": "1"}, container("a", "cpu=100m")), tenant(taken))
    assert (sized.requests("cpu"), sized.limits("cpu")) == ([request_], ["4"])


def test_a_minimum_overrides_the_room():
    sized = admit(pod(FIT | {"minimum-cpu": "1"}, container("a", "cpu=100m")), tenant("3500m"))
    assert sized.requests("cpu") == ["1"] and "still pass the room" in sized.status


def test_a_pod_that_would_be_guaranteed_stays_guaranteed():
    held = "cpu=100m memory=1Gi"
    sized = admit(pod(FIT | {"limit-cpu": "1x request"}, container("a", held, held)), tenant("3"))
    assert sized.holders["a"] == {side: {"cpu": "1", "memory": "1Gi"} for side in ("requests", "limits")}


def test_a_limit_that_no_setting_names_never_follows_a_request_down():
    declared = pod({"request-memory": "10%"}, container("a", "cpu=100m memory=100Mi", "cpu=100m memory=1Gi"))
    sized = admit(declared, pod({}, container("db", "memory=16250Mi")))
    assert (sized.requests("memory"), sized.limits("memory")) == (["134Mi"], ["1638Mi"])


def test_a_pod_that_declares_nothing_asks_nothing_of_a_full_node():
    assert admit(pod({"request-cpu": "50%"}, container("a")), tenant("4")).requests("cpu") == [None]


@pytest.mark.parametrize(
    ("used", "more", "request_"),
    [
        ("0", {}, "2"),
        ("7", {}, "1"),
        ("9500m", {}, "100m"),
        ("7", {"fit": "false"}, "2"),
        ("7", {"minimum-cpu": "1500m"}, "1500m"),
    ],
)
def test_growth_leaves_the_last_fifth_of_a_quota(used, more, request_):
    sized = admit(
        pod(FIT | more, container("a", "cpu=100m")), quota("requests.cpu=10", f"requests.cpu={used}")
    )
    assert (sized.requests("cpu"), sized.limits("cpu")) == ([request_], ["4"])
    assert ("ResourceQuota team" in sized.status) == (request_ != "2")


@pytest.mark.parametrize(
    ("limit", "hard", "expected"),
    [
        ("keep-ratio", "8Gi", ("2621Mi", "6553Mi")),
        ("keep-ratio", "2Gi", ("1048Mi", "1048Mi")),
        ("none", "2Gi", ("1048Mi", "1048Mi")),
    ],
)
def test_a_quota_on_limits_bounds_the_limit_and_the_request_below_it(limit, hard, expected):
    declared = pod(
        {"request-memory": "1%", "limit-memory": limit}, container("a", "memory=100Mi", "memory=1000Mi")
    )
    sized = admit(declared, node("cpu=64 memory=256Gi"), quota(f"limits.memory={hard}"))
    assert (*sized.requests("memory"), *sized.limits("memory")) == expected
    assert "ResourceQuota team" in sized.status


@pytest.mark.parametrize(
    ("hard", "request_"), [("pods=0", None), ("limits.memory=1Gi", None), ("pods=10 requests.cpu=1", "800m")]
)
def test_a_pod_is_not_moved_into_a_scope_whose_quota_refuses_it(hard, request_):
    sized = admit(pod({"request-cpu": "50%"}, container("a")), quota(hard, scopes=["NotBestEffort"]))
    assert sized.requests("cpu") == [request_] and "ResourceQuota team" in sized.status


def test_an_optional_kind_that_cannot_be_listed_gets_a_note_where_it_matters():
    webhook = Webhook(node())
    by_zone = pod(FIT | {"basis": "numa-zone"}, container("a", "cpu=100m"))
    assert webhook.admit(by_zone).warnings == ()
    webhook.state.topologies.whole = False
    assert "NodeResourceTopologies cannot be listed" in webhook.admit(by_zone).status
    assert webhook.admit(agent()).warnings == ()
    webhook.state.policies.whole = False
    assert "SizingPolicies cannot be listed" in webhook.admit(agent()).status


def test_members_give_way_before_a_container_with_its_own_keys():
    settings = FIT | {"b/request-cpu": "1"}
    assert admit(agent(settings), tenant("2500m")).requests("cpu") == ["500m", "1"]
    assert admit(agent(settings), tenant("3")).requests("cpu") == ["300m", "700m"]


def test_a_full_quota_on_limits_lets_a_request_grow_within_the_declared_limit():
    declared = pod({"request-cpu": "50%"}, container("a", "cpu=100m", "cpu=1"))
    sized = admit(declared, quota("limits.cpu=10", "limits.cpu=9"))
    assert (sized.requests("cpu"), sized.limits("cpu")) == (["1"], ["1"])
