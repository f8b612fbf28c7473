"""The policy beside what a cluster has already, and the steps that it needs."""

import pytest

from tests.reports.objects import ENABLED, container, files, node, obj, pod, policy, workload
from webhook.cluster.prometheus import ContainerUsage
from webhook.reports.recommend.inventory import read_inventory
from webhook.reports.recommend.readings import Readings
from webhook.reports.recommend.report import recommend
from webhook.reports.recommend.result import Origin

DAY = 86400
CORES = {f"n{cores}-{number}": cores for cores in (2, 8, 32, 64) for number in range(3)}
NODES = [
    node(name, str(cores), f"{4 * cores}Gi", labels={"pool": "big" if cores == 64 else "small"})
    for name, cores in CORES.items()
]
LABELLED = obj("Namespace", "default", labels=ENABLED)
REQUESTS = {"cpu": "100m", "memory": "100Mi"}


def usage(name="app", seconds=8 * DAY, scale=1, nodes=CORES):
    """Exactly 20m + 5m a core, and 100Mi + 10Mi a core."""
    return [
        ContainerUsage(
            f"agent-{n}-{seconds}",
            name,
            n,
            scale * (100 + 10 * c) * 2**20,
            scale * (20 + 5 * c) / 1000,
            seconds,
        )
        for n, c in nodes.items()
    ]


def agent(limits=None, settings=None, labels=None, name="agent", **spec):
    spec.setdefault("containers", [container("app", REQUESTS, limits)])
    return workload(name, settings, labels=labels or {}, **spec)


class Outcome:
    def __init__(self, folder, *objects, used=None, history=8 * DAY):
        inventory = read_inventory(files(folder, *NODES, *objects), ["ds/agent"], None)
        readings = Readings(Origin.PROMETHEUS, {inventory.daemon_sets[0].owner: used or usage()}, history)
        whole = recommend(inventory, readings)
        [self.report] = whole.daemon_sets
        self.name, self.spec = self.report.policy["metadata"]["name"], self.report.policy["spec"]
        self.reasons = {each.reason for each in self.report.caveats + whole.caveats}
        self.steps = "\n".join(
            "\n".join([x.text, *x.commands]) for x in whole.steps_before + whole.steps_after
        )

    def on(self, node, resource, name="app"):
        [formula] = (
            each for each in self.report.formulas if (each.container, each.resource) == (name, resource)
        )
        return next(each for each in formula.nodes if each.node == node)


def test_no_limit_is_added_and_the_namespace_needs_its_label(tmp_path):
    outcome = Outcome(tmp_path, agent())
    assert outcome.spec == {
        "selector": {"matchLabels": {"app": "agent"}},
        "containers": {"app": {"request-cpu": "20m + 5m per cpu", "request-memory": "100Mi + 10Mi per cpu"}},
    }
    assert "kubectl label namespace default nodeshare.io/enabled=true" in outcome.steps
    assert "restart" not in outcome.steps and not outcome.reasons
    total = outcome.report.totals["memory"]
    assert (total.reserved_now, total.used, total.reserved) == (1200, 4380, 4380)
    assert (total.short_now, total.short, total.shortfall_now, total.shortfall) == (12, 0, 3180, 0)


def test_a_memory_limit_covers_the_highest_peak_and_falls_only_with_new_pods(tmp_path):
    used = usage()
    used[0].memory *= 3
    outcome = Outcome(tmp_path, LABELLED, agent({"memory": "2Gi"}), used=used)
    assert 1.25 * 360 <= outcome.on("n2-0", "memory").limit < 1.35 * 360
    assert "kubectl rollout restart -n default ds/agent" in outcome.steps and "label" not in outcome.steps


@pytest.mark.parametrize(("declared", "minimum"), [("2Gi", "156Mi"), ("624Mi", None)])
def test_a_limit_far_below_the_declared_one_gets_the_lowest_as_its_minimum(tmp_path, declared, minimum):
    outcome = Outcome(tmp_path, LABELLED, agent({"memory": declared}))
    assert outcome.on("n2-0", "memory").limit == 156
    assert outcome.spec["containers"]["app"].get("minimum-limit-memory") == minimum


def test_a_short_history_lowers_no_limit(tmp_path):
    outcome = Outcome(tmp_path, agent({"memory": "512Mi"}), history=3 * 3600)
    assert outcome.on("n2-0", "memory").limit == 512
    assert outcome.on("n64-0", "memory").limit >= 1.25 * 740
    assert "short-history" in outcome.reasons


@pytest.mark.parametrize("measured", [list(CORES)[::3], list(CORES)[:9]])
def test_few_nodes_or_a_node_type_without_usage_lower_no_limit(tmp_path, measured):
    outcome = Outcome(tmp_path, agent({"memory": "2Gi"}), used=usage(nodes={n: CORES[n] for n in measured}))
    assert outcome.on("n2-0", "memory").limit == 2048
    assert "limit-not-lowered" in outcome.reasons


@pytest.mark.parametrize(("limit", "small", "large"), [("200m", 200, 425), ("2", 2000, 2000)])
def test_a_cpu_limit_is_raised_only_where_the_request_reaches_it(tmp_path, limit, small, large):
    outcome = Outcome(tmp_path, agent({"cpu": limit}))
    assert (outcome.on("n2-0", "cpu").limit, outcome.on("n64-0", "cpu").limit) == (small, large)


def test_a_cpu_limit_that_follows_the_request_does_not_fall_with_it(tmp_path):
    old = policy("old", "agent", {"request-cpu": "1", "limit-cpu": "2x request"})
    small = Outcome(tmp_path, LABELLED, agent({"cpu": "1"}), old).on("n2-0", "cpu")
    assert (small.request_now, small.request, small.limit_now, small.limit) == (1000, 30, 2000, 2000)


def test_an_old_policy_keeps_its_name_and_its_bounds_and_overrides_still_act(tmp_path):
    overrides = [{"nodeSelector": {"matchLabels": {"pool": "big"}}, "settings": {"request-cpu": "2"}}]
    old = policy(
        "old", "agent", {"request-cpu-fraction": 0.05, "maximum-memory": "400Mi"}, overrides=overrides
    )
    old["metadata"]["labels"] = {"team": "logs"}
    outcome = Outcome(tmp_path, LABELLED, agent(), old)

    assert outcome.report.policy["metadata"] == old["metadata"]
    assert (
        list(outcome.spec["overrides"]) == overrides
        and "request-cpu-fraction" not in outcome.spec["settings"]
    )
    assert [outcome.on(name, "cpu").request for name in ("n8-0", "n64-0")] == [60, 2000]
    assert [outcome.on(name, "memory").request for name in ("n8-0", "n64-0")] == [180, 400]
    assert outcome.on("n8-0", "cpu").request_now == 400
    assert "overridden" in outcome.reasons


def test_under_a_bound_on_the_pod_each_container_still_gets_its_own_formula(tmp_path):
    containers = [container("app", REQUESTS), container("proxy", REQUESTS)]
    old = policy("old", "agent", {"maximum-memory": "8Gi"})
    outcome = Outcome(tmp_path, agent(containers=containers), old, used=usage(scale=2) + usage("proxy"))
    assert [outcome.on("n8-0", "memory", name).request for name in ("app", "proxy")] == [360, 180]


def test_an_old_maximum_does_not_pull_a_limit_below_the_peak(tmp_path):
    old = policy("old", "agent", {"request-memory": "1%", "maximum-memory": "500Mi"})
    outcome = Outcome(tmp_path, LABELLED, agent({"memory": "2Gi"}), old)
    assert outcome.on("n64-0", "memory").limit == 2048
    assert "limit-capped" in outcome.reasons


def test_a_policy_that_others_share_is_left_alone(tmp_path):
    team = {"team": "a"}
    old = policy("adaptive", "", {"maximum-cpu": "100m"}, selector={"matchLabels": team})
    outcome = Outcome(tmp_path, agent(labels=team), agent(labels=team, name="other"), old)
    assert (outcome.name, outcome.spec["selector"]) == ("0-agent", {"matchLabels": {"app": "agent"}})
    assert [outcome.on(name, "cpu").request for name in ("n8-0", "n64-0")] == [60, 100]


def test_an_unrelated_policy_with_the_daemonsets_name_is_not_replaced(tmp_path):
    assert Outcome(tmp_path, agent(), policy("agent", "web", {"request-cpu": "1"})).name == "0-agent"


@pytest.mark.parametrize(
    ("ours", "theirs", "selector"),
    [
        ({"chart": "1", "os": "linux"}, {"os": "windows"}, {"matchLabels": {"app": "agent", "os": "linux"}}),
        (
            {},
            {"os": "windows"},
            {
                "matchLabels": {"app": "agent"},
                "matchExpressions": ({"key": "os", "operator": "NotIn", "values": ("windows",)},),
            },
        ),
        ({}, {}, {"matchLabels": {"sizing-policy": "agent"}}),
    ],
)
def test_a_windows_twin_is_not_selected(tmp_path, ours, theirs, selector):
    outcome = Outcome(tmp_path, agent(labels=ours), agent(labels={"app": "agent", **theirs}, name="windows"))
    assert outcome.spec["selector"] == selector
    assert ("add the label sizing-policy: agent" in outcome.steps) == (not theirs)
    assert outcome.on("n8-0", "cpu").request == 60


def test_an_operators_pod_with_the_same_label_is_not_selected(tmp_path):
    operator = pod("operator", "n2-0", labels={"app": "agent", "role": "operator"})
    assert Outcome(tmp_path, agent(), operator).spec["selector"]["matchExpressions"][0]["key"] == "role"


def test_an_annotation_that_would_beat_the_policy_is_named(tmp_path):
    outcome = Outcome(tmp_path, agent(settings={"request-cpu-fraction": "10%"}, labels=ENABLED))
    assert "remove the annotation nodeshare.io/request-cpu-fraction" in outcome.steps
    assert (outcome.on("n8-0", "cpu").request_now, outcome.on("n8-0", "cpu").request) == (800, 60)


def test_best_effort_pods_need_a_restart(tmp_path):
    assert "from BestEffort to Burstable" in Outcome(tmp_path, agent(containers=[container()])).steps


def test_a_live_pod_gives_todays_size_and_a_kill_that_no_scrape_saw(tmp_path):
    status = {"containerStatuses": [{"name": "app", "lastState": {"terminated": {"reason": "OOMKilled"}}}]}
    live = pod(
        "agent-x", "n64-0", {"memory": "300Mi"}, {"memory": "900Mi"}, owner="DaemonSet/agent", status=status
    )
    used = [each for each in usage() if each.node != "n64-0"]
    killed = Outcome(tmp_path, agent({"memory": "1Gi"}), live, used=used).on("n64-0", "memory")
    assert (killed.request_now, killed.used, killed.lower_bound) == (300, 900, True)
    assert killed.limit >= 1125


def test_the_start_of_a_short_lived_pod_does_not_set_the_percentile(tmp_path):
    outcome = Outcome(tmp_path, agent(), used=usage() + usage(seconds=600, scale=10)[:6])
    assert (outcome.on("n2-0", "cpu").used, outcome.on("n2-0", "memory").used) == (30, 1200)


def test_an_init_container_that_holds_the_reservation_up_is_named(tmp_path):
    outcome = Outcome(tmp_path, agent(initContainers=[container("setup", {"cpu": "1"})]))
    assert outcome.report.totals["cpu"].reserved == 12 * 1000 and "init-container" in outcome.reasons


def test_a_limit_range_that_moves_a_value_is_named(tmp_path):
    limits = obj("LimitRange", "least", spec={"limits": [{"type": "Container", "min": {"cpu": "50m"}}]})
    outcome = Outcome(tmp_path, agent(), limits)
    assert outcome.on("n2-0", "cpu").request == 50 and "limit-range" in outcome.reasons
