"""How long a DaemonSet's pod waits while a tenant creates many different pods that have no node yet."""

import select
import time
from contextlib import ExitStack
from dataclasses import replace

from benchmarks.load import TIMEOUT_SECONDS, Connection
from benchmarks.table import require
from benchmarks.workloads import NAMESPACE, USUAL
from tests import builders
from tests.e2e.processes import eventually

PODS, OVERRIDES = 100, 64


def run(bench, rollout, replica):
    cluster = bench.cluster
    cluster.create(_policy())
    eventually(lambda: "status" in cluster.get("sizingpolicies", "overrides", NAMESPACE), 300, 1)
    crowd = replace(rollout, recorded=bench.recorded["Deployment"], declared_differ=True, by_policy=True)
    waits, sized = [], 0
    with ExitStack() as stack:
        agent, *others = (stack.enter_context(Connection(replica.port)) for _ in range(PODS + 1))
        for turn in range(bench.options.rounds):
            started, busy = time.monotonic(), set(others)
            for number, connection in enumerate(others, turn * PODS):
                connection.send(crowd.body(number))
            while busy:
                require(time.monotonic() < started + TIMEOUT_SECONDS, "pods with no node got no answer")
                body, asked = rollout.body(len(waits)), time.perf_counter()
                answer = agent.ask(body)
                waits.append(time.perf_counter() - asked)
                rollout.check(answer)
                for connection in select.select(busy, [], [], 0.005)[0]:
                    number, got = crowd.read(connection.answer())
                    sized += got != crowd.agent(number).declared
                    busy.remove(connection)
    seconds = time.monotonic() - started
    cluster.delete("sizingpolicies", "overrides", NAMESPACE)
    require(sized, "no pod without a node was sized")
    note = f"{sized} of their {PODS * bench.options.rounds} got new sizes; a round took {seconds:.1f} s"
    bench.table.row(
        f"longest wait beside {PODS} pods with no node", max(waits), "{:.3f} s", most=0.2, note=note
    )


def _policy():
    """Only the last overrides select nodes, so each node is tried against nearly all of them."""
    pools = [f"other-{number}" for number in range(OVERRIDES - 3)] + ["compute", "general", "memory"]
    overrides = [
        {"nodeSelector": {"matchLabels": {"pool": pool}}, "settings": {"maximum-cpu": f"{200 + number}m"}}
        for number, pool in enumerate(pools)
    ]
    selector = {"matchExpressions": [{"key": "pod-template-hash", "operator": "Exists"}]}
    return builders.policy(USUAL.settings(), "overrides", NAMESPACE, selector, overrides=overrides)
