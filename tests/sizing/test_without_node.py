import msgspec
import pytest

from tests.builders import NAMESPACE, Webhook, admit, container, node, pod, policy
from webhook.model.live import LivePod
from webhook.model.room import Room
from webhook.sizing import prepare, size_without_node

SHARE = {"request-cpu": "10%", "request-memory": "25%"}
TAINT = {"key": "dedicated", "value": "tiny", "effect": "NoSchedule"}
NODES = [
    node("cpu=1 memory=1Gi", "tiny", taints=[TAINT]),
    node("cpu=4 memory=64Gi", "deep", labels={"pool": "a", "generation": "3"}),
    node("cpu=16 memory=16Gi", "wide", labels={"pool": "b", "generation": "5"}),
    node("cpu=64 memory=256Gi nvidia.com/gpu=8", "gpu", labels={"pool": "gpu"}),
]


def affinity(*terms):
    required = {"nodeSelectorTerms": list(terms)}
    return {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}}


def named(*names):
    return {"matchFields": [{"key": "metadata.name", "operator": "In", "values": list(names)}]}


@pytest.mark.parametrize(
    ("spec", "cpu", "memory"),
    [
        ({}, "400m", "4Gi"),
        ({"tolerations": [{"operator": "Exists"}]}, "100m", "256Mi"),
        ({"tolerations": [{"key": "dedicated", "value": "tiny"}]}, "100m", "256Mi"),
        ({"tolerations": [{"key": "dedicated", "value": "other"}]}, "400m", "4Gi"),
        ({"nodeSelector": {"pool": "a"}}, "400m", "16Gi"),
        (
            affinity({"matchExpressions": [{"key": "generation", "operator": "Gt", "values": ["4"]}]}),
            "1600m",
            "4Gi",
        ),
        (affinity(named("wide"), named("gpu")), "1600m", "4Gi"),
    ],
)
def test_a_small_pod_starts_at_the_smallest_result_over_the_nodes_that_it_selects(spec, cpu, memory):
    sized = admit(pod(SHARE, container("a", "cpu=1m"), node=None, **spec), *NODES)
    assert sized.holders["a"]["requests"] == {"cpu": cpu, "memory": memory}
    assert sized.status == "sized on its candidate nodes"


def test_the_name_that_the_affinity_pins_is_the_node():
    sized = admit(
        pod(SHARE, container("a", "cpu=1"), node=None, **affinity(named("tiny"), named("tiny"))), *NODES
    )
    assert (sized.requests("cpu"), sized.status) == (["100m"], "sized on tiny")


def test_nodes_that_lack_what_the_pod_needs_do_not_count():
    job = container("a", "cpu=1 nvidia.com/gpu=2", "nvidia.com/gpu=2")
    assert admit(pod(SHARE, job, node=None), *NODES).requests("cpu") == ["6400m"]


def test_more_gpus_on_a_larger_node_can_mean_a_smaller_share():
    job = container("a", "cpu=1 nvidia.com/gpu=2", "nvidia.com/gpu=2")
    settings = {"basis": "share of nvidia.com/gpu", "request-cpu": "100%"}
    sized = admit(pod(settings, job, node=None), *NODES, node("cpu=48 nvidia.com/gpu=2", "pair"))
    assert sized.requests("cpu") == ["16"]


def test_an_override_on_a_large_node_can_be_the_smallest():
    overrides = [{"nodeSelector": {"matchLabels": {"pool": "gpu"}}, "settings": {"request-cpu": "5m"}}]
    sized = admit(pod({}, container("a", "cpu=1m"), node=None), *NODES, policy(SHARE, overrides=overrides))
    assert sized.holders["a"]["requests"] == {"cpu": "5m", "memory": "4Gi"}


@pytest.mark.parametrize(("minimum", "cpu"), [("8", "8"), ("100", "1")])
def test_a_minimum_rules_out_small_nodes_but_never_all(minimum, cpu):
    declared = pod({"request-cpu": "10%", "minimum-cpu": minimum}, container("a", "cpu=1"), node=None)
    assert admit(declared, *NODES).requests("cpu") == [cpu]


def test_no_limit_is_moved_down_to_the_largest_limit():
    declared = pod({"request-memory": "2Mi per pods", "limit-memory": "25%"}, container("a"), node=None)
    sized = admit(declared, node("memory=64Gi pods=17", "a"), node("memory=8Gi pods=110", "b"))
    assert (sized.requests("memory"), sized.limits("memory")) == (["34Mi"], ["16Gi"])


def test_many_nodes_that_cannot_size_one_resource_do_not_hide_the_smallest_of_another():
    crowd = [node(f"cpu=4 memory={16_000_000 + i}Ki", f"n{i}") for i in range(3000)]
    declared = pod(SHARE | {"step-cpu": "1"}, *map(container, "abcd"), node=None)
    assert admit(declared, *crowd, node("cpu=8 memory=8Gi", "last")).requests("memory") == ["512Mi"] * 4


def test_a_search_that_would_take_too_long_is_given_up_and_not_guessed():
    crossing = [node(f"cpu={100 + i} memory=1Ti pods={5000 - i}", f"n{i}") for i in range(300)]
    declared = pod({"request-cpu": "1% + 1m per pods"}, *(container(f"c{i}") for i in range(20)), node=None)
    assert "too many kinds of node" in admit(declared, *crossing).status


@pytest.mark.parametrize(("declared", "start"), [("100m", "400m"), ("1", "1"), ("3", "3"), ("10", "6400m")])
def test_the_declared_value_is_moved_into_the_range_of_results(declared, start):
    assert admit(pod(SHARE, container("a", f"cpu={declared}"), node=None), *NODES).requests("cpu") == [start]


def test_a_node_that_could_never_hold_the_pod_gives_it_no_limit():
    settings = {"request-memory": "1%", "limit-memory": "1.5%"}
    declared = pod(settings, container("a", "memory=4Gi", "memory=4Gi"), node=None)
    sized = admit(declared, node("cpu=2 memory=2Gi", "small"), node("cpu=64 memory=256Gi", "large"))
    assert (sized.requests("memory"), sized.limits("memory")) == (["2621Mi"], ["3932Mi"])


def test_where_no_node_holds_the_declared_pod_all_that_it_selects_count():
    assert admit(pod(SHARE, container("a", "cpu=200"), node=None), *NODES).requests("cpu") == ["6400m"]


def test_a_cordoned_node_is_a_candidate_but_offers_no_room():
    cordoned = node("cpu=10 memory=1Ti", "cordoned") | {"spec": {"unschedulable": True}}
    declared = pod({"request-cpu": "10%"}, container("a", "cpu=100m"), node=None)
    assert admit(declared, cordoned, node("cpu=40", "open")).requests("cpu") == ["1"]
    assert admit(declared, cordoned).requests("cpu") == ["100m"]


def test_a_resource_that_no_node_lists_rules_out_no_node():
    shared = "nvidia.com/gpu=1 nvidia.com/gpumem=3000"
    sized = admit(pod(SHARE, container("a", f"cpu=100m {shared}", shared), node=None), *NODES)
    assert sized.requests("cpu") == ["6400m"]


@pytest.mark.parametrize(
    ("taken", "start"), [(("8", "1"), "2"), (("9", "8500m"), "1500m"), (("10", "9950m"), "100m")]
)
def test_growth_is_dropped_as_far_as_that_lets_the_pod_be_scheduled(taken, start):
    cluster = [node("cpu=10", name) for name in "ab"]
    cluster += [
        pod({}, container("db", f"cpu={cpu}"), node=name) for name, cpu in zip("ab", taken, strict=True)
    ]
    declared = pod(
        {"request-cpu": "20%", "limit-cpu": "2x request"}, container("a", "cpu=100m", "cpu=1"), node=None
    )
    sized = admit(declared, *cluster)
    assert (sized.requests("cpu"), sized.limits("cpu")) == ([start], ["4"])
    assert ("shrunk" in sized.status) == (start != "2")


@pytest.mark.parametrize(
    "spec",
    [
        {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{}]}}},
        {"topologySpreadConstraints": [{"whenUnsatisfiable": "DoNotSchedule"}]},
        {"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]},
        {"containers": [container("a", "cpu=100m", ports=[{"containerPort": 80, "hostPort": 80}])]},
    ],
)
def test_a_pod_that_other_pods_or_a_volume_tie_down_grows_only_as_far_as_every_node_allows(spec):
    cluster = [node(name=name) for name in ("free", "busy", "full")]
    cluster += [
        pod({}, container("db", f"cpu={cpu}"), node=name) for name, cpu in (("busy", "3800m"), ("full", "4"))
    ]
    declared = pod({"request-cpu": "20%"}, container("a", "cpu=100m"), node=None)
    assert admit(declared, *cluster).requests("cpu") == ["800m"]
    declared["spec"] |= spec
    assert admit(declared, *cluster).requests("cpu") == ["200m"]


def test_a_node_without_a_free_pod_slot_offers_no_room():
    cluster = [node("cpu=4 pods=1", "slotless"), node("cpu=4 pods=9", "busy")]
    cluster += [pod({}, container("a"), node="slotless"), pod({}, container("db", "cpu=3800m"), node="busy")]
    declared = pod({"request-cpu": "20%"}, container("a", "cpu=100m"), node=None)
    assert admit(declared, *cluster).requests("cpu") == ["200m"]


def test_a_pod_that_the_scheduler_found_unschedulable_loses_all_growth():
    webhook = Webhook(node())
    stored = webhook.admit(pod({"request-cpu": "20%"}, container("a", "cpu=100m"), node=None)).pod
    stored["status"] = {
        "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]
    }
    prepared = prepare(msgspec.convert(stored, LivePod), NAMESPACE, webhook.state)
    assert str(prepared.current["a"]) == "requests.cpu=800m"
    assert str(size_without_node(prepared, webhook.state, Room()).wanted["a"]) == "requests.cpu=100m"


def test_a_pod_that_is_burstable_on_every_node_starts_burstable():
    held = "cpu=1 memory=1Gi"
    sized = admit(
        pod({"request-cpu": "10%", "limit-cpu": "20%"}, container("a", held, held), node=None), *NODES
    )
    assert (sized.requests("cpu"), sized.limits("cpu")) == (["1"], ["1001m"])


def test_a_pod_that_turns_guaranteed_keeps_its_declared_memory_limit():
    settings = {
        f"{side}-{resource}": "10%" for side in ("request", "limit") for resource in ("cpu", "memory")
    }
    declared = pod(settings, container("a", "memory=100Mi", "memory=1Gi"), node=None)
    sized = admit(declared, node("cpu=2 memory=2Gi", "small"), node("cpu=32 memory=128Gi", "large"))
    assert (sized.requests("memory"), sized.limits("memory")) == (["1Gi"], ["1Gi"])


def test_a_pod_that_is_guaranteed_on_every_node_starts_guaranteed():
    settings = SHARE | {"limit-cpu": "1x request", "limit-memory": "1x request"}
    sized = admit(pod(settings, container("a", "cpu=1 memory=8Gi", "cpu=2"), node=None), *NODES)
    assert sized.holders["a"] == {side: {"cpu": "1", "memory": "8Gi"} for side in ("requests", "limits")}


def test_with_no_eligible_node_the_pod_stays_as_declared():
    sized = admit(pod(SHARE, container("a", "cpu=1"), node=None, nodeSelector={"pool": "none"}), *NODES)
    assert (sized.requests("cpu"), sized.status) == (["1"], "skipped: no node can run it")


def test_a_pod_level_request_that_our_huge_pages_would_default_follows_an_injected_sidecar():
    level, host = {"requests": {"cpu": "1"}}, node("cpu=4 memory=8Gi hugepages-2Mi=1Gi")
    first = admit(
        pod({"limit-hugepages-2Mi": "4Mi"}, container("a", "memory=1Mi"), node=None, resources=level), host
    )
    assert first.requests("memory") == ["1Mi", "1Mi"]
    first.pod["spec"]["containers"].append(container("istio-proxy", "memory=100Mi"))
    assert admit(first.pod, host).requests("memory") == ["1Mi", "100Mi", "101Mi"]


def test_a_huge_affinity_is_not_tried_on_every_node():
    sized = admit(
        pod(SHARE, container("a"), node=None, **affinity(*(named(f"n{i}") for i in range(65)))), *NODES
    )
    assert "more than 64 requirements" in sized.status


def test_a_new_smaller_node_changes_the_next_answer():
    webhook, declared = Webhook(*NODES), pod(SHARE, container("a"), node=None)
    assert webhook.admit(declared).requests("cpu") == ["400m"]
    webhook.put(node("cpu=2 memory=64Gi", "new"))
    assert webhook.admit(declared).requests("cpu") == ["200m"]
