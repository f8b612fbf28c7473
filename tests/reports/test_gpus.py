import pytest

from tests.reports.objects import container, files, node, pod
from webhook.reports.gpus import gpus

CORE, MEMORY = "tencent.com/vcuda-core", "tencent.com/vcuda-memory"
NODE = node("g", more={CORE: "400", MEMORY: "236"})


def holder(name, cores, memory, cards, assigned="true", on="g", **more):
    annotations = {"tencent.com/gpu-assigned": assigned, "tencent.com/predicate-node": "g"}
    if cards is not None:
        annotations["tencent.com/predicate-gpu-idx-0"] = cards
    return pod(name, on, None, {CORE: cores, MEMORY: memory}, annotations=annotations, **more)


def used(report):
    return [(card.cores_used, card.memory_used) for card in report.devices]


def test_parts_and_whole_cards_whatever_gpu_assigned_says(tmp_path):
    pods = [
        holder("a", 30, 10, "0"),
        holder("b", 50, 9, "0", assigned="false"),
        holder("reserved", 200, 0, "2,3", assigned="false", on=None),
        holder("done", 100, 0, "1", status={"phase": "Succeeded"}),
        holder("needs-none", 30, 0, None, assigned="false"),
    ]
    [report] = gpus(files(tmp_path, NODE, node("plain"), *pods))

    assert used(report) == [(80, 19), (0, 0), (100, 59), (100, 59)]
    first = report.devices[0]
    assert (first.cores_free, first.memory_free, first.memory_total) == (20, 40, 59)
    assert first.pods == ["default/a", "default/b"]
    assert report.unassigned == ["default/b", "default/reserved"]
    assert report.problems == []


def test_each_container_has_its_own_annotation(tmp_path):
    containers = [
        container("proxy"),
        container("a", None, {CORE: 10, MEMORY: 1}),
        container("b", None, {CORE: 100}),
    ]
    cards = {"tencent.com/predicate-gpu-idx-1": "3", "tencent.com/predicate-gpu-idx-2": "0"}
    [report] = gpus(files(tmp_path, NODE, pod("p", "g", containers=containers, annotations=cards)))

    assert used(report) == [(100, 59), (0, 0), (0, 0), (10, 1)]


@pytest.mark.parametrize(
    ("cards", "problem"),
    [
        ("x", "is malformed: 'x'"),
        ("", "is malformed: ''"),
        ("9" * 5000, "is malformed: '999"),
        ("1,1", "is malformed"),
        ("4", "is out of range: it names card 4, and the node has cards 0 to 3"),
        ("-1", "is out of range"),
        ("1,2", "names 2 of the cards, but 30 cores need 1"),
        (None, "marked as assigned, but has no"),
    ],
    ids=range(8),
)
def test_a_bad_index_is_named_and_the_rest_is_counted(tmp_path, cards, problem):
    [report] = gpus(files(tmp_path, NODE, holder("bad", 30, 1, cards), holder("good", 20, 2, "0")))

    [named] = report.problems
    assert named.startswith("default/bad: ")
    assert problem in named
    assert (used(report)[0], used(report)[3]) == ((20, 2), (0, 0))


def test_an_over_committed_card_is_named(tmp_path):
    [report] = gpus(files(tmp_path, NODE, holder("a", 100, 0, "1"), holder("b", 10, 1, "1")))

    assert report.problems == ["card 1 is over-committed: 110 of 100 cores, 60 of 59 memory blocks"]
    assert report.devices[1].cores_free == 0


def test_plain_counts_and_a_node_whose_cards_have_gone(tmp_path):
    nodes = [node("amd", more={"amd.com/gpu": "4"}), node("broken", more={"nvidia.com/gpu": "0"})]
    pods = [pod("a", "amd", None, {"amd.com/gpu": 3}), pod("b", "broken", None, {"nvidia.com/gpu": 1})]
    amd, broken = gpus(files(tmp_path, *nodes, *pods))

    assert [(each.used, each.free, each.pods) for each in amd.counts] == [(3, 1, {"default/a": 3})]
    assert broken.problems == ["nvidia.com/gpu is over-committed: 1 of 0"]


def test_an_absurd_capacity_is_not_laid_out(tmp_path):
    [report] = gpus(files(tmp_path, node("g", more={CORE: "1E"})))

    assert report.devices == []
    assert "at most 1024" in report.problems[0]
