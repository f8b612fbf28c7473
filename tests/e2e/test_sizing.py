"""Sizing through the real API server, the shipped registration and the real controllers."""

import math
from fractions import Fraction

import pytest
import yaml

from tests import shapes
from tests.builders import ENABLED, Admitted, container, node, pod, policy, topology, workload
from tests.e2e.processes import eventually
from tests.e2e.topology_crd import TOPOLOGY_CRD
from tests.recipes import RECIPES, cells_of
from webhook.resources import MEBI, MILLI, QuantityError, parse_quantity

SHARES = {
    ("requests", "cpu"): Fraction(5, 100),
    ("limits", "cpu"): Fraction(1, 2),
    ("requests", "memory"): Fraction(3, 100),
    ("limits", "memory"): Fraction(1, 3),
}
UNITS = {"cpu": MILLI, "memory": MEBI}


def pods_by_node(plane, namespace, count):
    pods = eventually(lambda: len(found := plane.list("pods", namespace)) == count and found, timeout=120)
    terms = "requiredDuringSchedulingIgnoredDuringExecution"
    return [
        (
            each["spec"]["affinity"]["nodeAffinity"][terms]["nodeSelectorTerms"][0]["matchFields"][0][
                "values"
            ][0],
            each,
        )
        for each in pods
    ]


def sized(plane, namespace, declared):
    return Admitted(plane.create(declared, namespace, dryRun="All"))


def expected_values(members, allocatable):
    """The rules for plain fractions, worked out apart from the code under test. No floor comes into play."""

    def declared(member, side, resource):
        held = member["resources"]
        text = held.get(side, {}).get(resource) or (
            side == "requests" and held.get("limits", {}).get(resource)
        )
        return parse_quantity(text or 0)

    values = {}
    for (side, resource), share in SHARES.items():
        other = "limits" if side == "requests" else "requests"
        weights = next(
            w for s in (side, other) if any(w := [declared(m, s, resource) for m in members]) or s == other
        )
        weights = weights if any(weights) else [1] * len(members)
        budget = math.floor(share * parse_quantity(allocatable[resource]) / UNITS[resource])
        quotas = [Fraction(budget * weight, sum(weights)) for weight in weights]
        lucky = sorted(range(len(members)), key=lambda i: (-(quotas[i] % 1), i))[
            : budget - sum(map(int, quotas))
        ]
        for index, member in enumerate(members):
            values[member["name"], side, resource] = (int(quotas[index]) + (index in lucky)) * UNITS[resource]
    return values


@pytest.fixture
def nodes(plane, replica):
    """Creates nodes that the replica knows of, and removes them afterwards."""

    def create(*objects):
        for each in objects:
            plane.create(each)
        eventually(
            lambda: replica.metric("nodeshare_cache_objects", resource="nodes") == len(plane.list("nodes"))
        )

    yield create
    plane.delete("daemonsets", namespace="default")
    plane.delete("nodes")


def test_kubectl_apply_of_the_example_gives_each_node_its_size(plane, controllers, nodes):
    plane.kubectl("apply", "-f", "manifests/examples/nodes.yaml")
    nodes()
    assert plane.kubectl("apply", "-f", "manifests/examples/node-agent.yaml").stderr == ""
    pods = {name: Admitted(each) for name, each in pods_by_node(plane, "default", 3)}
    assert {
        name: (each.status, each.requests("cpu"), each.limits("memory")) for name, each in pods.items()
    } == {
        "small": ("sized on small", ["100m", "10m"], ["512Mi", "64Mi"]),
        "medium": ("sized on medium", ["307m", "10m"], ["1144Mi", "64Mi"]),
        "large": ("sized on large", ["2", "10m"], ["8Gi", "64Mi"]),
    }


def test_the_recipes_give_their_tables(plane, controllers, replica, nodes):
    plane.kubectl("apply", "-f", "manifests/examples/nodes.yaml")
    nodes()
    for recipe in RECIPES:
        *others, daemon_set = yaml.safe_load_all(recipe.file.read_text())
        if others:
            plane.apply(*others)
            eventually(lambda: replica.metric("nodeshare_cache_objects", resource="sizingpolicies"))
        namespace = daemon_set["metadata"].get("namespace") or plane.namespace()
        assert plane.submit(daemon_set, namespace).warnings == []
        assert {
            name: cells_of(Admitted(each)) for name, each in pods_by_node(plane, namespace, 3)
        } == recipe.cells
        plane.delete("daemonsets", namespace=namespace)


def test_every_real_daemon_set_on_every_real_node(plane, controllers, nodes):
    nodes(*shapes.NODES)
    namespace = plane.namespace()
    settings = {f"{side[:-1]}-{resource}-fraction": str(share) for (side, resource), share in SHARES.items()}
    settings |= {"resize": "false", "fit": "false"}  # together they ask for more than a node has
    manifests = [
        workload(pod(settings, *containers, node=None, initContainers=inits), name=name)
        for name, (containers, inits) in shapes.DAEMON_SETS.items()
    ]
    plane.apply(*(each | {"metadata": each["metadata"] | {"namespace": namespace}} for each in manifests))
    allocatable = {each["metadata"]["name"]: each["status"]["allocatable"] for each in shapes.NODES}

    for name, created in pods_by_node(plane, namespace, len(manifests) * len(shapes.NODES)):
        containers, inits = shapes.DAEMON_SETS[created["metadata"]["labels"]["app"]]
        members = containers + [each for each in inits if "restartPolicy" in each]
        held, expected = Admitted(created).holders, expected_values(members, allocatable[name])
        actual = {key: parse_quantity(held[key[0]].get(key[1], {}).get(key[2], 0)) for key in expected}
        assert actual == expected, (name, created["metadata"])
        for init in (each for each in inits if each not in members):
            for side, values in init["resources"].items():
                assert list(map(parse_quantity, held[init["name"]][side].values())) == [
                    parse_quantity(values[resource]) for resource in held[init["name"]][side]
                ]
    plane.delete("daemonsets", namespace=namespace)


def test_a_policy_in_a_labelled_namespace_sizes_a_pod_that_names_nothing(plane, nodes):
    nodes(node(labels={"pool": "gpu"}))
    namespace = plane.namespace(ENABLED)
    plain = pod({}, container("a"), labels={"app": "add-on"})
    overrides = [
        {"nodeSelector": {"matchLabels": {"pool": "gpu"}}, "settings": {"request-cpu-fraction": 0.5}}
    ]
    selector = {"matchLabels": {"app": "add-on"}}
    plane.create(policy({"request-cpu": 1}, namespace=namespace, selector=selector, overrides=overrides))
    eventually(lambda: sized(plane, namespace, plain).requests("cpu") == ["2"])
    assert sized(plane, namespace, plain).status.startswith("sized on n1 by policy sizes")
    assert sized(plane, plane.namespace(ENABLED), plain).status is None

    plane.patch("nodes", "n1", {"metadata": {"labels": {"pool": "general"}}})
    eventually(lambda: sized(plane, namespace, plain).requests("cpu") == ["1"])
    plane.delete("sizingpolicies", "sizes", namespace)
    eventually(lambda: sized(plane, namespace, plain).status is None)


def test_fit_counts_the_nodes_pods(plane, nodes):
    nodes(node(name="busy"), node(name="other"))
    namespace = plane.namespace()
    plane.create(pod({}, container("app", "cpu=3"), node="busy"), namespace)
    fitting = {"request-cpu": "50%"}
    eventually(
        lambda: sized(plane, namespace, pod(fitting, container("a"), node="busy")).requests("cpu") == ["1"]
    )
    assert sized(plane, namespace, pod(fitting, container("a"), node="other")).requests("cpu") == ["2"]


def test_no_limit_is_removed_that_a_quota_needs(plane, controllers, nodes):
    nodes(node())
    namespace, declared = plane.namespace(), pod({"limit-cpu": "none"}, container("a", "cpu=1", "cpu=1"))
    assert sized(plane, namespace, declared).limits("cpu") == [None]
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "limits"}}
    plane.create(quota | {"spec": {"hard": {"limits.cpu": "10"}}}, namespace)
    eventually(lambda: sized(plane, namespace, declared).limits("cpu") == ["1"])


def test_the_topology_crd_can_arrive_later(plane, nodes):
    nodes(node("cpu=32 memory=64Gi"))
    namespace, declared = plane.namespace(), pod({"basis": "numa-zone", "request-cpu": "50%"}, container("a"))
    assert sized(plane, namespace, declared).requests("cpu") == ["16"]
    plane.create(TOPOLOGY_CRD)
    eventually(lambda: plane.create(topology("cpu=14", "cpu=16")))
    eventually(lambda: sized(plane, namespace, declared).requests("cpu") == ["7"])
    plane.delete("customresourcedefinitions", TOPOLOGY_CRD["metadata"]["name"])
    eventually(lambda: sized(plane, namespace, declared).requests("cpu") == ["16"])


def test_a_node_that_does_not_exist_costs_one_read_and_no_pod(plane, replica):
    def reads():
        return replica.metric("nodeshare_live_reads_total", resource="nodes", result="ok")

    before = reads()
    answer = plane.submit(
        pod({"request-cpu": "1%"}, container("a"), node="gone"), plane.namespace(), dryRun="All"
    )
    assert (answer.status, answer.warnings) == (201, ["nodeshare: its node is not known"])
    assert reads() > before


def test_our_quantity_parser_agrees_with_the_api_servers(plane):
    """An emptyDir's size is the one quantity in a pod that the API server does not round to milli."""
    numbers = [
        "0",
        "1",
        "+12",
        "007",
        "5.",
        ".5",
        "1.25",
        "0.0000000001",
        "123456789.123456789123",
        "1_0",
        "1,5",
        "0x10",
    ]
    suffixes = ["", "n", "u", "m", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]
    suffixes += [
        "e3",
        "E3",
        "e+2",
        "e-4",
        "e-12",
        "e",
        "K",
        "ki",
        "mi",
        "GB",
        "i",
        " Mi",
        "e1.5",
        "Mie3",
        "%",
    ]
    namespace = plane.namespace()
    for text in [number + suffix for number in numbers for suffix in suffixes] + ["NaN", "--1", "1.2.3"]:
        volumes = [{"name": "v", "emptyDir": {"sizeLimit": text}}]
        answer = plane.submit(pod({}, container("a"), labels={}, volumes=volumes), namespace, dryRun="All")
        try:
            ours = parse_quantity(text)
        except QuantityError:
            assert not answer.ok, text
        else:
            assert parse_quantity(answer.expect()["spec"]["volumes"][0]["emptyDir"]["sizeLimit"]) == ours, (
                text
            )
