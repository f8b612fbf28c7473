"""Real pods that come and go: each revision has a new owner, while a quota fills and a policy changes."""

from collections import Counter

from benchmarks import fleet
from benchmarks.pods import pod_of, running
from benchmarks.table import require
from benchmarks.workloads import USUAL, agent_workload, sizes_of
from tests import builders

NAMESPACE = "rollouts"
PODS = 20
_HARD = {"requests.cpu": "100"}


def run_rollouts(clock, cluster, nodes):
    """Nothing else plays the controllers here, so this also writes the pods' and the quota's status."""
    cluster.add_namespace(NAMESPACE)
    quota = {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": "cpu"},
        "spec": {"hard": _HARD},
    }
    cluster.create(quota, NAMESPACE)
    counts, old = Counter(), {}
    for turn in clock.turns(0.1):
        revision, slot = divmod(turn, PODS)
        if slot == 0:
            _change_the_rules(cluster, revision)
            counts["rollouts"] += 1
        # Past four fifths, the quota leaves nothing for growth. The pods as declared still fit.
        used = {"requests.cpu": "85" if revision % 3 == 2 else "0"}
        cluster.patch("resourcequotas/status", "cpu", {"status": {"hard": _HARD, "used": used}}, NAMESPACE)
        if slot in old:
            cluster.delete("pods", old[slot], NAMESPACE)
        workload = agent_workload(name=f"agent-{revision}")
        workload["metadata"]["namespace"] = NAMESPACE
        node = turn % nodes
        pod = cluster.create(pod_of(workload, slot, node))
        old[slot] = pod["metadata"]["name"]
        cluster.patch("pods/status", old[slot], {"status": running(pod)}, NAMESPACE)
        counts["pods of rollouts" + _outcome(pod, node)] += 1
    return counts


def _outcome(pod, node):
    """While watches fail, the replica may go by an older state of the quota."""
    got, wanted = sizes_of(pod["spec"]["containers"]), USUAL.sized(*fleet.allocatable(node))
    if got == wanted:
        return ""
    cpu, most = (sum(each[0] for each in sizes) for sizes in (got, wanted))
    require(cpu < most and [each[1] for each in got] == [each[1] for each in wanted], f"{got}, not {wanted}")
    return ", held by the quota"


def _change_the_rules(cluster, revision):
    """The label lets the resizer in, and with a policy it makes the replica list the namespace's pods."""
    labels = builders.ENABLED if revision % 2 else dict.fromkeys(builders.ENABLED)
    cluster.patch("namespaces", NAMESPACE, {"metadata": {"labels": labels}})
    if revision % 4 == 0:
        cluster.create(builders.policy({"resize-pause": "0s"}, f"sizes-{revision}", NAMESPACE))
    elif revision % 4 == 2:
        cluster.delete("sizingpolicies", f"sizes-{revision - 2}", NAMESPACE)
