import pytest

from tests.reports.objects import container, files, node, pod, pod_metrics
from webhook.reports.errors import ReportError
from webhook.reports.rank import COMPARATORS, rank

WHOLE = {"cpu": "1", "memory": "1Gi"}


def started(hour):
    return {"status": {"startTime": f"2026-03-01T{hour:02}:00:00Z"}}


# Of each pair the second gives way first, against the order of their names.
PAIRS = {
    "elastic-cpu": ({"limits": {"gocrane.io/memory": 1}}, {"limits": {"gocrane.io/cpu": 1}}),
    "elastic-memory": ({"limits": {"gocrane.io/cpu": 1}}, {"limits": {"gocrane.io/memory": 1}}),
    "priority": ({}, {"priority": -1}),
    "qos": ({"limits": WHOLE}, {"requests": WHOLE}),
    "cpu-usage": ({}, {"limits": {"cpu": "3"}}),
    "memory-usage": ({"limits": {"memory": "9Gi"}}, {}),
    "elastic-cpu-usage": ({"limits": {"gocrane.io/cpu": 4}}, {"limits": {"gocrane.io/cpu": 2}}),
    "elastic-memory-usage": ({}, {"limits": {"gocrane.io/memory": "2Gi"}}),
    "running-time": (started(9), started(10)),
}


@pytest.mark.parametrize("comparator", COMPARATORS)
def test_each_comparator(tmp_path, comparator):
    pods = [pod(name, "n", **spec) for name, spec in zip("ab", PAIRS[comparator], strict=True)]
    source = files(tmp_path, node("n", "4", "8Gi"), *pods, *(pod_metrics(name, "1", "1Gi") for name in "ab"))

    assert [(each.name, each.decided_by) for each in rank(source, "n", comparator)] == [
        ("b", comparator),
        ("a", None),
    ]


@pytest.fixture
def source(tmp_path):
    return files(
        tmp_path,
        node("n"),
        pod("critical", "n", priority=1000),
        pod("elastic", "n", None, {"gocrane.io/cpu": "1"}, priority=2000),
        pod("guaranteed", "n", None, WHOLE),
        pod("old-busy", "n", WHOLE, **started(1)),
        pod("young", "n", WHOLE, **started(2)),
        pod("z-not-started", "n", WHOLE),
        pod("done", "n", status={"phase": "Failed"}),
        pod("elsewhere", "m"),
        pod_metrics("old-busy", "2", "1Mi"),
        pod_metrics("young", "1", "1Gi"),
    )


@pytest.mark.parametrize(
    ("by", "order"),
    [
        ("general", "z-not-started young old-busy guaranteed critical elastic"),
        ("cpu", "elastic old-busy young z-not-started guaranteed critical"),
        ("memory", "young old-busy z-not-started guaranteed critical elastic"),
        ("QoS, priority", "critical elastic old-busy young z-not-started guaranteed"),
    ],
)
def test_presets_and_chains(source, by, order):
    assert [each.name for each in rank(source, "n", by)] == order.split()


def test_each_row_has_the_values_that_placed_it(source):
    first = rank(source, "n", "cpu-usage,qos,running-time")[0]

    assert first.values == {"cpu-usage": 0.5, "qos": "Burstable", "running-time": "2026-03-01T01:00:00Z"}


def test_a_pod_with_one_unlimited_container_has_no_limit(tmp_path):
    containers = [container("app"), container("proxy", None, {"cpu": "100m"})]
    source = files(tmp_path, node("n", "4"), pod("p", "n", containers=containers), pod_metrics("p", "1"))

    assert rank(source, "n", "cpu-usage")[0].values == {"cpu-usage": 0.25}


def test_without_metrics_the_usage_steps_are_skipped_and_ties_go_by_name(tmp_path, caplog):
    ranked = rank(files(tmp_path, node("n"), pod("b", "n"), pod("a", "n")), "n", "cpu")

    assert [(each.name, each.decided_by) for each in ranked] == [("a", None), ("b", None)]
    assert list(ranked[0].values) == ["elastic-cpu", "priority", "qos", "running-time"]
    assert "skipping cpu-usage, elastic-cpu-usage" in caplog.text


def test_an_unknown_comparator_lists_the_known_ones(source):
    with pytest.raises(ReportError, match=f"'age'.*general, cpu, memory.*{', '.join(COMPARATORS)}"):
        rank(source, "n", "qos,age")
