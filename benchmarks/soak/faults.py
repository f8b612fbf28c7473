"""What goes on behind the replica: nodes come, change and go, and its watches fail."""

import time
from collections import Counter

from benchmarks import fleet
from benchmarks.load import Connection
from benchmarks.pods import pod_of
from benchmarks.reviews import Series
from benchmarks.table import progress
from benchmarks.workloads import NAMESPACE, USUAL
from tests import builders
from tests.e2e import tools
from tests.e2e.processes import eventually

CATCH_UP_SECONDS = 90  # a silent watch is given up after 35 s
_LIVING = 20


def reshape(cluster, node, shape):
    status = {"allocatable": fleet.node(shape)["status"]["allocatable"]}
    cluster.patch("nodes/status", fleet.node_name(node), {"status": status})


class Churn:
    """Node n comes with the shape n, takes the shape n + 1 halfway through its life, and goes."""

    def __init__(self, cluster):
        self._cluster = cluster
        self._first = self._newest = cluster.nodes + 2 * _LIVING

    def recent(self, number):
        """A node that is alive, or has just gone."""
        return self._newest - number % (2 * _LIVING)

    def run(self, clock):
        for turn in clock.turns(0.2):
            self._newest = self._first + turn
            self._cluster.create(fleet.node(self._newest))
            if turn >= _LIVING // 2:
                reshape(self._cluster, self._newest - _LIVING // 2, self._newest - _LIVING // 2 + 1)
            if turn >= _LIVING:
                self._cluster.delete("nodes", fleet.node_name(self._newest - _LIVING))
        return Counter({"nodes that came": self._newest - self._first + 1})


class WatchFaults:
    """During each fault one node changes its shape and another its room. The replica must learn both."""

    def __init__(self, cluster, proxy, replica, recorded):
        self._cluster, self._proxy, self._replica = cluster, proxy, replica
        self._node = self._shape = cluster.nodes - 2  # in the cache from the start, so no live read helps
        self._full_node, self._room = cluster.nodes - 1, None
        self._series = Series(recorded["DaemonSet"], 10**6)

    def run(self, clock):
        """Each fault happens once at least, even if the reviews end first."""
        counts = Counter()
        for _ in clock.turns(1):
            for name, fault in (("cuts", self._cut), ("silences", self._silence), ("410s", self._compact)):
                if clock.is_running() or not counts[name]:
                    progress(f"watch fault: {name}")
                    fault()
                    eventually(self._has_caught_up, CATCH_UP_SECONDS, 0.2, f"it catches up after the {name}")
                    self._change()
                    eventually(self._has_caught_up, CATCH_UP_SECONDS, 0.2, f"a watch after the {name}")
                    counts[name] += 1
        return counts

    def _cut(self):
        for _ in range(3):  # the later ones hit the resumed watch and the relist
            self._proxy.cut()
            time.sleep(0.4)
        self._change()

    def _silence(self):
        self._proxy.silence()
        self._change()

    def _compact(self):
        """The running watch ends by itself, and the next one waits until its version is compacted away."""

        def expired():
            return self._replica.log().count("too old")

        cluster, seen = self._cluster, expired()
        self._proxy.sending.clear()
        eventually(lambda: self._age() > 3, 60, 0.5, "the watch ends")
        self._change()
        revision = cluster.get("nodes", "", limit=1)["metadata"]["resourceVersion"]
        etcdctl = tools.tool("etcd").with_name("etcdctl")
        tools.run(etcdctl, f"--endpoints=127.0.0.1:{cluster.etcd_port}", "compact", revision)
        self._proxy.sending.set()
        eventually(lambda: expired() > seen, 60, 1, "a 410")

    def _change(self):
        self._shape += 1
        reshape(self._cluster, self._node, self._shape)
        if self._room:
            self._cluster.delete("pods", f"filler-{self._room:06}", NAMESPACE)
        self._room = (
            151 + self._shape % 40
        )  # millicores: between the agent's minimum and its share of that node
        cpu = f"cpu={fleet.allocatable(self._full_node)[0] - self._room}m"
        filler = builders.pod({}, builders.container("app", cpu), node=None, labels={})
        workload = builders.workload(filler, "ReplicaSet", "filler", namespace=NAMESPACE)
        self._cluster.create(pod_of(workload, self._room, self._full_node))

    def _has_caught_up(self):
        with Connection(self._replica.port) as connection:
            _, got = self._series.read(connection.ask(self._series.body(self._node)))
            _, fitted = self._series.read(connection.ask(self._series.body(self._full_node)))
        return (
            got == USUAL.sized(*fleet.allocatable(self._shape))
            and sum(each[0] for each in fitted) == self._room
        )

    def _age(self):
        return self._replica.metric("nodeshare_cache_age_seconds", resource="nodes")
