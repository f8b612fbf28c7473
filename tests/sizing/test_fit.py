import pytest

from tests.builders import admit, container, limit_range, pod, sidecar

FIT = {"fit": "true", "request-cpu": "50%", "limit-cpu": "2x request"}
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
    assert admit(agent(), *gone, *counted).requests("cpu") == ["750m", "250m"]


def test_a_tenants_unreadable_limit_does_not_matter():
    assert admit(agent(), pod({}, container("app", "cpu=3", "cpu=1e31"))).requests("cpu") == ["750m", "250m"]


def test_an_init_containers_turn_has_to_fit_too():
    inits = [sidecar("side", "cpu=100m"), container("setup", "cpu=800m")]
    sized = admit(pod(FIT, container("a", "cpu=100m"), initContainers=inits), tenant("3"))
    assert sized.requests("cpu") == ["200m", "200m", "800m"]


def test_shrinking_stops_where_a_limit_ranges_ratio_would_break():
    sized = admit(agent(), tenant("4"), limit_range(maxLimitRequestRatio="cpu=4"))
    assert sized.requests("cpu") == ["750m", "250m"]


def test_members_give_way_before_a_container_with_its_own_keys():
    settings = FIT | {"b/request-cpu": "1"}
    assert admit(agent(settings), tenant("2500m")).requests("cpu") == ["500m", "1"]
    assert admit(agent(settings), tenant("3")).requests("cpu") == ["300m", "700m"]
