import pytest

from tests.builders import admit, container, node, pod, topology

HOST = node("cpu=32 memory=128Gi ephemeral-storage=100Gi nvidia.com/gpu=8")
ZONES = ("cpu=14 memory=60Gi nvidia.com/gpu=4", "cpu=16 memory=64Gi nvidia.com/gpu=4")
CARDS = node("cpu=64 memory=256Gi tencent.com/vcuda-core=400 tencent.com/vcuda-memory=236")
CORE, BLOCKS = "tencent.com/vcuda-core", "tencent.com/vcuda-memory"
PINNED = {"request-cpu": "75%", "limit-cpu": "1x request", "step-cpu": "1"}


def guaranteed(name):
    return container(name, "cpu=1 memory=1Gi", "cpu=1 memory=1Gi")


def test_numa_zone_is_the_smallest_zone_or_else_the_node():
    settings = {"basis": "numa-zone", "request-cpu": "50%", "request-ephemeral-storage": "1%"}
    sized = admit(pod(settings, container("a")), HOST, topology(*ZONES, policy="none"))
    assert (sized.requests("cpu"), sized.requests("ephemeral-storage")) == (["7"], ["1Gi"])
    assert admit(pod(settings, container("a")), HOST).requests("cpu") == ["16"]


@pytest.mark.parametrize(
    ("names", "numa", "cores"),
    [
        ("a", topology(*ZONES), ["16"]),
        ("ab", topology(*ZONES), ["12", "12"]),
        ("ab", topology(*ZONES, scope="pod"), ["8", "8"]),
        ("a", topology(*ZONES, policy="restricted"), ["24"]),
        ("a", topology("cpu=15500m"), ["15"]),
        (
            "a",
            topology(*ZONES) | {"attributes": [], "topologyPolicies": ["SingleNUMANodeContainerLevel"]},
            ["16"],
        ),
    ],
)
def test_pinned_cores_are_capped_to_the_largest_zone(names, numa, cores):
    sized = admit(pod(PINNED, *map(guaranteed, names)), HOST, numa)
    assert sized.requests("cpu") == sized.limits("cpu") == cores


def test_under_pod_scope_an_init_containers_turn_has_to_fit_the_zone_too():
    inits = [guaranteed("side") | {"restartPolicy": "Always"}, container("setup", *["cpu=10 memory=1Gi"] * 2)]
    declared = pod(PINNED | {"request-cpu": "14"}, guaranteed("a"), initContainers=inits)
    assert admit(declared, HOST, topology(*ZONES, scope="pod")).requests("cpu") == ["6", "6", "10"]


def test_only_what_the_kubelet_aligns_is_capped():
    settings = {"request-cpu": "75%", "request-memory": "75%", "limit-nvidia.com_gpu": "75%"}
    burstable = admit(pod(settings, container("a")), HOST, topology(*ZONES))
    assert burstable.holders["a"]["requests"] == {"cpu": "24", "memory": "96Gi", "nvidia.com/gpu": "4"}
    shared = admit(pod(settings | {"request-cpu": "24500m"}, guaranteed("a")), HOST, topology(*ZONES))
    assert shared.holders["a"]["limits"] == {"cpu": "24500m", "memory": "64Gi", "nvidia.com/gpu": "4"}
    assert "one NUMA zone" in shared.status


def test_a_share_of_the_gpus():
    settings = {"basis": "share of nvidia.com/gpu", "request-cpu-fraction": "0.9"}
    job = container("a", "nvidia.com/gpu=2", "nvidia.com/gpu=2")
    assert admit(pod(settings, job), HOST).requests("cpu") == ["7200m"]
    assert admit(pod(settings, container("a")), HOST).status.endswith("the pod declares none")
    assert admit(pod(settings, job)).status.endswith("the node has none")


def test_a_share_of_a_shared_card():
    settings = {"basis": f"share of {CORE}", "request-cpu": "100%", "limit-tencent.com_vcuda-memory": "100%"}
    sized = admit(pod(settings, container("a", f"{CORE}=50", f"{CORE}=50")), CARDS)
    assert (sized.requests("cpu"), sized.limits(BLOCKS)) == (["8"], ["29"])


@pytest.mark.parametrize(
    ("core", "memory", "expected"),
    [
        ({"limit": "10%"}, {"limit": "10%"}, ("40", "23")),
        ({"limit": "70%"}, {"limit": "70%"}, ("200", "165")),
        ({"limit": "10%"}, {"limit": "50%"}, ("40", "59")),
        ({"limit": "10%"}, {"limit": "0.1%"}, ("40", "1")),
        ({"limit": "10%"}, {}, ("40", "1")),
        ({"limit": "10%", "minimum": "150"}, {}, ("200", None)),
    ],
)
def test_shared_gpus_are_a_part_of_a_card_or_whole_cards(core, memory, expected):
    settings = {f"{verb}-tencent.com_vcuda-core": value for verb, value in core.items()}
    settings |= {f"{verb}-tencent.com_vcuda-memory": value for verb, value in memory.items()}
    sized = admit(pod(settings, container("a")), CARDS)
    assert (
        (*sized.limits(CORE), *sized.limits(BLOCKS))
        == (*sized.requests(CORE), *sized.requests(BLOCKS))
        == expected
    )
