"""The queries of `recommend`, on the series of a real kubelet."""

import time

from tests.e2e.kubelet_usage import usage_from_scrapes
from tests.node import pods
from tests.node.agent import Agent
from webhook.cluster.prometheus import PodOwner

# cAdvisor takes a new sample every 10 to 20 s.
SCRAPES, SECONDS_BETWEEN = 3, 12


def test_a_busy_container_is_measured_and_seen_as_throttled(plane, guest, tmp_path):
    with Agent(plane, guest) as agent:
        agent.start(pods.container("app", "cpu=50m", "cpu=100m memory=64Mi", "while :; do :; done"))
        scrapes = []
        for _ in range(SCRAPES):
            time.sleep(SECONDS_BETWEEN)
            scrapes.append(guest.cadvisor())
    [usage] = usage_from_scrapes(tmp_path, scrapes, PodOwner("DaemonSet", agent.namespace, "agent"))
    assert (usage.container, usage.throttled) == ("app", True)
    assert 0 < usage.memory < 64 * pods.MI
    assert 0 < usage.cpu <= 0.12
