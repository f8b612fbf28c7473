import pytest

from tests.reports.objects import files, node, numa, zone
from webhook.reports.errors import ReportError
from webhook.reports.topology import topology, wait_for

GOOD = zone("node-0", cpu=(8, "7", "6500m"))


def test_zones_and_attributes_over_the_older_list(tmp_path):
    older = {"topologyPolicies": ["SingleNUMANodePodLevel"]}
    attributes = [{"name": "topologyManagerPolicy", "value": "restricted"}]
    socket = {"name": "socket-0", "type": "Socket"}
    objects = [
        numa("c", GOOD, **older, attributes=attributes),
        numa("b", GOOD, **older),
        numa("a", GOOD, socket),
    ]

    nodes = topology(files(tmp_path, *objects)).nodes

    assert [(each.node, each.policy, each.scope, each.valid) for each in nodes] == [
        ("a", "none", "container", True),
        ("b", "single-numa-node", "pod", True),
        ("c", "restricted", "pod", True),
    ]
    assert [(each.name, each.available, each.costs) for each in nodes[0].zones] == [
        ("node-0", {"cpu": "6500m"}, {"node-0": 10})
    ]


@pytest.mark.parametrize(
    ("zones", "problems"),
    [
        ([], ["there is no zone of type Node"]),
        ([GOOD, GOOD], ["zone node-0 is listed twice"]),
        ([zone("z", {}, memory=(1, 1, 1))], ["zone z: it has no costs", "zone z: it has no cpu"]),
        (
            [zone("z", {"": 1, "y": -1}, cpu=(1, 1, 1))],
            ["zone z: a cost has no name", "zone z: the cost to y is negative: -1"],
        ),
        ([zone("z", cpu=(8, 7, 8))], ["zone z: cpu available (8) is above allocatable (7)"]),
        ([zone("z", cpu=(8, 9, 0))], ["zone z: cpu allocatable (9) is above capacity (8)"]),
        ([zone("z", cpu=(8, 8, -1))], ["zone z: cpu available is negative: -1"]),
        (
            [zone("z", cpu=("many", None, 1))],
            ["zone z: cpu has no allocatable", "zone z: cpu capacity 'many' is not a quantity"],
        ),
    ],
)
def test_each_problem_is_named(tmp_path, zones, problems):
    [report] = topology(files(tmp_path, numa("a", *zones))).nodes

    assert (report.valid, report.problems) == (False, problems)


def test_comparison_with_a_snapshot(tmp_path):
    before = zone("z", cpu=(8, 8, 4), memory=("2Gi", "2Gi", "1024Mi"), gpu=(2, 2, 2), old=(1, 1, 1))
    after = zone("z", cpu=(8, 8, 6), memory=("2Gi", "2Gi", 2**30), gpu=(2, 2, 0), new=(1, 1, 0))
    earlier = files(tmp_path, numa("a", before, GOOD), numa("retired", GOOD))

    report = topology(files(tmp_path, numa("a", after), numa("b", GOOD)), against=earlier)

    a, b = report.nodes
    assert [(each.resource, each.before, each.after, each.direction) for each in a.changes + a.unchanged] == [
        ("cpu", "4", "6", "more"),
        ("gpu", "2", "0", "less"),
        ("memory", "1Gi", "1Gi", "equal"),
    ]
    assert a.not_comparable == ["new in zone z is new", "old in zone z is gone", "zone node-0 is gone"]
    assert b.not_comparable == ["the node is not in the earlier snapshot"]
    assert report.gone == ["retired"]


def test_what_is_absent(tmp_path):
    some, none = files(tmp_path, numa("a", GOOD)), files(tmp_path, node("a"))

    assert (wait_for(some, "cpu"), wait_for(some, "memory"), wait_for(some, "cpu", "b")) == (
        True,
        False,
        False,
    )
    for arguments, message in (
        ([none], "snapshot holds no"),
        ([some, "b"], "'b' has no"),
        ([some, None, none], "compare"),
    ):
        with pytest.raises(ReportError, match=message):
            topology(*arguments)


def test_a_zone_with_none_of_a_resource_does_not_count_for_it(tmp_path):
    none = (0, 0, 0)
    source = files(tmp_path, numa("a", zone("z0", cpu=(8, 8, 8), gpu=none), zone("z1", cpu=none, gpu=none)))

    [report] = topology(source).nodes
    assert (report.valid, [each.empty for each in report.zones]) == (True, [["gpu"], ["cpu", "gpu"]])
    assert (wait_for(source, "cpu"), wait_for(source, "gpu")) == (True, False)
