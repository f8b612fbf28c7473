"""What is patched, the two annotations, and passes after the first."""

import copy
import json

import pytest
from prometheus_client import REGISTRY

from tests.builders import Webhook, admit, container, limit_range, node, pod, policy, resources, topology

CPU_10 = {"request-cpu-fraction": "10%"}
DECLARED = "nodeshare.io/declared"
AGENT = pod(CPU_10, container("a", "cpu=100m", "cpu=200m"))


def changed(declared, **annotations):
    declared = copy.deepcopy(declared)
    declared["metadata"]["annotations"] |= annotations
    return declared


def reviews(outcome, reason):
    return REGISTRY.get_sample_value("nodeshare_reviews_total", {"outcome": outcome, "reason": reason}) or 0


@pytest.mark.parametrize(
    ("declared", "request_fields"),
    [
        (AGENT, {"operation": "UPDATE"}),
        (AGENT, {"subResource": "eviction"}),
        (AGENT, {"namespace": "nodeshare-system"}),
        (AGENT | {"kind": "PodTemplate"}, {}),
        (changed(AGENT, **{"kubernetes.io/config.mirror": "x"}), {}),
        (pod({}, container("a")), {}),
        (pod({"status": "sized"}, container("a")), {}),
        (pod(CPU_10, container("a"), labels={}), {}),
    ],
)
def test_what_is_not_ours_gets_no_patch_and_no_warning(declared, request_fields):
    admitted = Webhook(node()).admit(declared, **request_fields)
    assert (admitted.patch, admitted.warnings) == (None, ())


def test_a_pod_of_the_vertical_pod_autoscaler_gets_a_note():
    admitted = admit(changed(AGENT, vpaUpdates="container 0: cpu request"))
    assert admitted.requests("cpu") == ["100m"] and "Vertical Pod Autoscaler" in admitted.status


def test_missing_maps_are_created_and_unknown_fields_survive():
    claims = {"name": "b", "resources": {"claims": [{"name": "gpu"}]}, "future": {"field": 1}}
    admitted = admit(pod({}, {"name": "a"}, claims), policy({"request-cpu": "2"}))
    assert admitted.pod["spec"]["containers"] == [
        {"name": "a", "resources": resources("cpu=1")},
        claims | {"resources": claims["resources"] | resources("cpu=1")},
    ]
    assert set(admitted.pod["metadata"]["annotations"]) == {"nodeshare.io/status", DECLARED}


def test_the_record_is_version_1():
    record = json.loads(admit(AGENT).pod["metadata"]["annotations"][DECLARED])
    entry = {"declared": resources("cpu=100m", "cpu=200m"), "written": resources("cpu=400m", "cpu=400m")}
    grounds = {"settings": "c30de03d", "nodeAmounts": {"cpu": "4"}}
    assert record == {"version": 1, "containers": {"a": entry}, **grounds}


def test_a_sidecar_injected_between_passes_gets_its_share():
    first = admit(AGENT).pod
    first["spec"]["containers"].insert(0, container("injected", "cpu=300m"))
    second = admit(first)
    assert (second.requests("cpu"), second.limits("cpu")) == (["300m", "100m"], [None, "200m"])


def test_a_value_that_someone_changed_counts_as_newly_declared():
    first = admit(pod(CPU_10, container("a", "cpu=100m"), container("b", "cpu=100m"))).pod
    first["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "300m"
    assert admit(first).requests("cpu") == ["300m", "100m"]


def test_a_copy_of_a_sized_pod_that_cannot_be_sized_goes_back_to_what_was_declared():
    second = admit(changed(admit(AGENT).pod, **{"nodeshare.io/typo": "1"}))
    assert second.holders["a"] == resources("cpu=100m", "cpu=200m")
    assert DECLARED not in second.pod["metadata"]["annotations"]


def test_going_back_never_makes_the_pod_invalid():
    first = changed(admit(AGENT).pod, **{"nodeshare.io/typo": "1"})
    first["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "350m"
    assert admit(first).holders["a"] == resources("cpu=350m", "cpu=400m")


@pytest.mark.parametrize(
    "record",
    [
        "",
        "null",
        "[" * 100_000,
        '{"x":' + "[" * 100_000,
        '{"version":2,"containers":{"a":{"declared":{},"written":{"requests":{"cpu":"100m"}}}}}',
        '{"version":1,"containers":{"a":{"declared":{"requests":{"cpu":"-1"}},"written":{"requests":{"cpu":"100m"}}}}}',
        '{"version":1,"containers":{"a":{"declared":{"requests":{"cpu":"lots"}},"written":{}}}}',
    ],
    ids=lambda record: record[:20],
)
def test_a_record_that_does_not_parse_is_ignored(record):
    assert admit(changed(AGENT, **{DECLARED: record})).pod == admit(AGENT).pod


def test_with_no_room_for_our_annotations_there_is_only_a_warning():
    admitted = admit(changed(AGENT, filler="\u00e9" * (128 * 1024 - 50)))
    assert admitted.patch is None and "no room" in admitted.warnings[0]


@pytest.mark.parametrize(
    ("containers", "cause"),
    [
        ([container(f"c{i}") for i in range(5000)], "more than 512 containers"),
        (
            [container("a", " ".join(f"x.example/r{i}=1" for i in range(5000)))],
            "more than 4096 requests and limits",
        ),
        ([container("a", "cpu=1e999999999")], "too large"),
        ([container("a", "cpu=-1")], "negative"),
        ([container("a"), container("a")], "same name"),
        ([{"name": "a", "resources": []}], "$.request.object.spec.containers[0].resources"),
        ([], "no setting sizes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_odd_pod_is_admitted_as_declared(containers, cause):
    admitted = admit(pod(CPU_10, *containers))
    assert admitted.pod["spec"]["containers"] == containers
    assert (
        admitted.status.startswith("skipped") and cause in admitted.status and cause in admitted.warnings[0]
    )


def test_an_internal_error_admits_the_pod_with_a_status_a_warning_and_a_count(monkeypatch):
    monkeypatch.setattr("webhook.admission.lookups.SnapshotLookups.node", None)
    before = reviews("skipped", "internal-error")
    admitted = Webhook().once(AGENT)
    assert admitted.pod["spec"] == AGENT["spec"]
    assert "internal error" in admitted.status and "internal error" in admitted.warnings[0]
    assert reviews("skipped", "internal-error") == before + 1


def test_nothing_is_sized_from_half_filled_caches():
    webhook = Webhook(node())
    webhook.mutator.synced = False
    admitted = webhook.admit(AGENT)
    assert admitted.requests("cpu") == ["100m"] and "still reading the cluster" in admitted.status


def test_no_change_in_the_cluster_is_answered_from_a_remembered_result():
    webhook = Webhook(node(), policy({"limit-nvidia.com_gpu": "50%"}))
    declared = pod({}, container("a", "nvidia.com/gpu=1", "nvidia.com/gpu=1"))
    for change, expected in [
        (node("nvidia.com/gpu=8"), "4"),
        (node("nvidia.com/gpu=16"), "8"),
        (policy({"limit-nvidia.com_gpu": "75%"}), "12"),
        (limit_range(max="nvidia.com/gpu=10"), "10"),
        (topology("nvidia.com/gpu=6"), "6"),
    ]:
        webhook.admit(declared)
        webhook.put(change)
        assert webhook.admit(declared).limits("nvidia.com/gpu") == [expected]
    for table, key, expected in [
        (webhook.state.topologies, "n1", "10"),
        (webhook.state.limit_ranges, "apps/limits", "12"),
    ]:
        table.remove(key)
        assert webhook.admit(declared).limits("nvidia.com/gpu") == [expected]


def test_nodes_of_one_shape_share_an_answer_but_not_a_name():
    webhook = Webhook(node(), node(name="n2"))
    assert [
        webhook.admit(pod(CPU_10, container("a", "cpu=1"), node=name)).status for name in ("n1", "n2")
    ] == [
        "sized on n1",
        "sized on n2",
    ]
