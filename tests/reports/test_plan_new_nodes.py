"""`plan --node`."""

import pytest

from tests.reports.objects import node, policy, workload
from tests.reports.planning import GPU, TENTH, cpus
from webhook.cluster.files import Files
from webhook.reports.errors import ReportError
from webhook.reports.plan import new_node, planned_state

OS, ARCH = "kubernetes.io/os", "kubernetes.io/arch"
ARM = [node(f"arm-{number}", labels={OS: "linux", ARCH: "arm64"}) for number in range(3)]
WINDOWS = node("windows", labels={OS: "windows", ARCH: "amd64"})


def test_new_nodes(planned):
    new_nodes = [
        new_node("cpu=192, memory=768Gi", "any"),
        new_node("cpu=8,memory=1Gi,nvidia.com_gpu=4,label:pool=gpu,name=matching"),
        new_node("cpu=8,memory=1Gi,label:pool=web,name=other"),
    ]
    settings = {"request-cpu": f"10% + 1m per {GPU} + 1m per pods"}
    report = planned(workload("a", settings, nodeSelector={"pool": "gpu"}), new_nodes=new_nodes)

    assert cpus(report) == {"any": "19310m", "large": "3312m", "matching": "914m"}
    assert (report.cluster.after["cpu"], report.cluster.allocatable["cpu"]) == ("3312m", "34")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m5.large", "is not KEY=VALUE"),
        ("mem=4Gi", "'mem' is not a resource"),
        ("memory=768GB", "'768GB' is not a quantity"),
        ("memory=768", "give it a unit"),
        ("cpu=-1", "negative"),
    ],
)
def test_a_bad_new_node_is_named(text, message):
    with pytest.raises(ReportError, match=message):
        new_node(text)


@pytest.mark.parametrize(
    ("given", "selector"),
    [
        ("label:pool=new", {OS: "linux", ARCH: "arm64", "beta.kubernetes.io/arch": "arm64"}),
        ("label:pool=new", {"kubernetes.io/hostname": "new"}),
        (f"label:{OS}=windows", {OS: "windows", ARCH: "amd64"}),
        (f"label:{ARCH}=s390x", {OS: "linux", ARCH: "s390x"}),
    ],
)
def test_well_known_labels_come_from_the_commonest_node_that_agrees(planned, given, selector):
    new = new_node(f"cpu=8,memory=1Gi,name=new,{given}")

    report = planned(workload("a", TENTH, nodeSelector=selector), cluster=[*ARM, WINDOWS], new_nodes=[new])

    assert cpus(report)["new"] == "800m"


def test_with_no_other_node_it_is_linux_and_amd64():
    labels = planned_state(Files([]), None, [new_node("cpu=1", "new")]).nodes["new"].labels

    assert (labels[OS], labels[ARCH]) == ("linux", "amd64")


def test_overrides_see_the_well_known_labels_of_a_node_that_was_given_none(planned):
    overrides = [{"nodeSelector": {"matchLabels": {ARCH: "arm64"}}, "settings": {"request-cpu": "7m"}}]
    manifests = workload("a", nodeSelector={"pool": "gpu"}), policy("p", "a", TENTH, overrides=overrides)

    report = planned(*manifests, cluster=ARM, new_nodes=[new_node("cpu=8,memory=1Gi", "new")])

    assert cpus(report) == {"large": "3200m", "new": "7m"}
