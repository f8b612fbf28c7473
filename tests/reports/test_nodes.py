import pytest

from tests.reports.objects import container, files, node, obj, pod, pod_metrics
from webhook.cluster.files.documents import FileError
from webhook.reports.errors import ReportError
from webhook.reports.nodes import nodes, total


def test_only_pods_that_hold_room_count(tmp_path):
    phases = [
        pod(phase, "a", {"cpu": "1730m"}, status={"phase": phase})
        for phase in ("Running", "Succeeded", "Failed")
    ]
    elsewhere = [pod("unbound", None, {"cpu": "1"}), pod("orphan", "gone", {"cpu": "1"})]

    [report] = nodes(files(tmp_path, node("a", "1900m", "2Gi"), *phases, *elsewhere))

    assert (report.cpu_reqs, report.resources["cpu"].free, report.resources["pods"].requests) == (
        "1730m",
        "170m",
        "1",
    )
    assert (report.allocatable_cpu, report.allocatable_memory) == (1900, 2 << 30)
    assert (report.fraction_cpu_reqs, report.fraction_ephemeral_storage_reqs) == (1730 / 1900, 0)
    assert report.pods is None


def test_the_init_container_that_sets_a_request_is_named(tmp_path):
    inits = [
        container("small", {"cpu": "1"}),
        container("migrate", {"cpu": "2", "memory": "1Mi"}),
        container("last"),
    ]
    source = files(tmp_path, node("a"), pod("p", "a", {"cpu": "400m", "memory": "1Gi"}, initContainers=inits))

    [[held]] = [report.pods for report in nodes(source, "a")]

    assert held.requests == {"cpu": "2", "memory": "1Gi"}
    assert held.init_containers == {"cpu": "migrate"}


def test_sidecars_overhead_and_pod_level_resources(tmp_path):
    sidecar = container("proxy", {"cpu": "100m"}, restartPolicy="Always")
    pods = [
        pod("sidecar", "a", {"cpu": "1"}, initContainers=[sidecar], overhead={"cpu": "250m"}),
        pod("whole", "a", {"cpu": "1"}, resources={"requests": {"cpu": "2"}, "limits": {"cpu": "6"}}),
    ]
    [report] = nodes(files(tmp_path, node("a"), *pods))

    assert (report.cpu_reqs, report.cpu_limits, report.fraction_cpu_limits) == ("3350m", "6", 1.5)


def test_daemons_extended_resources_and_the_total(tmp_path):
    source = files(
        tmp_path,
        node("a", more={"nvidia.com/gpu": "2", "hugepages-1Gi": "0"}),
        node("b"),
        pod("job", "a", {"cpu": "1"}, {"nvidia.com/gpu": "1"}),
        *(pod(f"agent-{on}", on, {"cpu": "100m"}, owner="DaemonSet/agent") for on in "ab"),
    )
    totals = total(nodes(source))

    assert list(totals) == ["cpu", "memory", "ephemeral-storage", "pods", "nvidia.com/gpu"]
    assert (totals["cpu"].requests, totals["cpu"].daemon_requests, totals["cpu"].free) == (
        "1200m",
        "200m",
        "6800m",
    )
    assert totals["nvidia.com/gpu"].free == "1"


def test_usage_is_the_nodes_own_or_else_its_pods(tmp_path):
    objects = [node("a"), node("b"), pod("p", "a"), pod_metrics("p", "608u", "1Mi")]
    measured = obj("NodeMetrics", "a", api="metrics.k8s.io/v1beta1", usage={"cpu": "2"})

    assert [each.resources["cpu"].usage for each in nodes(files(tmp_path, *objects))] == ["608u", None]
    assert [each.resources["cpu"].usage for each in nodes(files(tmp_path, *objects, measured))] == ["2", None]


@pytest.fixture
def three(tmp_path):
    return files(
        tmp_path,
        node("c", "64", labels={"pool": "gpu", "cores": "64"}),
        node("b", "2", labels={"pool": "web", "cores": "2"}),
        node("a", "4"),
        pod("on-b", "b", {"cpu": "1"}),
        pod("on-c", "c", {"cpu": "2"}, {"cpu": "64"}),
    )


@pytest.mark.parametrize(
    ("selector", "names"),
    [
        ("pool=gpu", "c"),
        ("pool==gpu", "c"),
        ("pool != gpu", "ab"),
        ("pool in (gpu, web),cores>2", "c"),
        ("pool notin (web)", "ac"),
        ("pool", "bc"),
        ("!pool", "a"),
        ("pool=", ""),
    ],
)
def test_label_selectors(three, selector, names):
    assert "".join(each.name for each in nodes(three, selector=selector)) == names


@pytest.mark.parametrize(
    ("key", "names"),
    [("name", "abc"), ("cpu", "bca"), ("cpu-limits", "cab"), ("cpu-free", "cab"), ("memory", "abc")],
)
def test_sorting(three, key, names):
    assert "".join(each.name for each in nodes(three, sort_by=key)) == names


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "d"}, "node 'd' not found"),
        ({"selector": "pool:gpu"}, "bad label selector at 'pool:gpu'"),
        ({"sort_by": "size"}, "cannot sort by 'size': use name"),
    ],
)
def test_mistakes_are_named(three, options, message):
    with pytest.raises(ReportError, match=message):
        nodes(three, **options)


def test_a_snapshot_that_lacks_a_kind_says_so(tmp_path, caplog):
    with pytest.raises(ReportError, match="holds no Nodes"):
        nodes(files(tmp_path, pod("p", "a")))
    assert len(nodes(files(tmp_path, node("a")))) == 1
    assert "holds no Pods" in caplog.text


def test_an_owner_written_by_hand_is_the_controller(tmp_path):
    by_hand, dependent = pod("by-hand", "a", {"cpu": "1"}), pod("dependent", "a", {"cpu": "2"})
    by_hand["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "name": "agent"}]
    dependent["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "name": "agent", "uid": "1"}]

    [report] = nodes(files(tmp_path, node("a"), by_hand, dependent))

    assert report.resources["cpu"].daemon_requests == "1"


def test_containers_that_share_a_name_are_refused_not_miscounted(tmp_path):
    unnamed = [{"resources": {"requests": {"cpu": cpu}}} for cpu in (1, 2)]

    with pytest.raises(FileError, match=r"json:\d+: each container needs a name of its own"):
        nodes(files(tmp_path, node("a"), pod("p", "a", containers=unnamed)))


def test_an_extended_resource_that_the_node_does_not_list_has_no_negative_room(tmp_path):
    held = {"example.com/gpu-memory": "3000", "example.com/broken": "1"}
    reports = nodes(files(tmp_path, node("a", more={"example.com/broken": "0"}), pod("p", "a", None, held)))

    for resources in (reports[0].resources, total(reports)):
        assert [(resources[name].requests, resources[name].free) for name in held] == [
            ("3k", "0"),
            ("1", "-1"),
        ]
