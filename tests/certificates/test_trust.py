from datetime import UTC, datetime

from hypothesis import given, settings
from hypothesis import strategies as st

from webhook.controllers.certificates.issuing import Credentials, service_name
from webhook.controllers.certificates.trust import OVERLAP_SECONDS, SETTLE_SECONDS, Trust


def credentials():
    return Credentials.new([service_name("nodeshare-system")], datetime.now(UTC))


class Cluster:
    """A Secret, a registration with two hooks, and replicas that each take a turn every second."""

    def __init__(self, replicas=2):
        self.stored = credentials()
        self.bundles = {"a": (), "b": ()}
        self.replicas = [Trust() for _ in range(replicas)]
        self.now = 0
        self.writes = 0

    def run(self, seconds, replicas=None):
        for _ in range(seconds):
            self.now += 1
            for trust in replicas or self.replicas:
                trust.observe(self.bundles, self.stored, self.now)
                if trust.may_serve(self.stored, self.now):
                    trust.served = self.stored
                if wanted := trust.wanted(self.stored, self.now):
                    self.bundles = dict.fromkeys(self.bundles, tuple(wanted))
                    self.writes += 1
            assert self.trusts_every_replica()
        return self

    def trusts_every_replica(self):
        served = [trust.served.ca.certificate for trust in self.replicas if trust.served]
        return all(ca in bundle for ca in served for bundle in self.bundles.values())

    def serves(self, wanted):
        return all(trust.served is wanted for trust in self.replicas)


def test_a_first_start_serves_as_soon_as_the_bundle_is_written_and_then_writes_nothing():
    cluster = Cluster().run(2)
    assert cluster.serves(cluster.stored)
    assert cluster.run(2 * OVERLAP_SECONDS).writes == 1


def test_a_new_ca_settles_before_it_is_served_and_the_old_one_leaves_after_the_overlap():
    cluster = Cluster().run(2 * OVERLAP_SECONDS)
    old, new = cluster.stored, credentials()
    cluster.stored = new
    assert cluster.run(SETTLE_SECONDS).serves(old)
    assert cluster.run(2).serves(new)
    assert set(cluster.run(OVERLAP_SECONDS - 10).bundles["a"]) == {old.ca.certificate, new.ca.certificate}
    assert cluster.run(10).bundles == {"a": (new.ca.certificate,), "b": (new.ca.certificate,)}
    assert cluster.writes == 3


def test_a_replica_that_hears_nothing_for_minutes_is_still_trusted():
    cluster = Cluster().run(2)
    cluster.stored = credentials()
    cluster.run(OVERLAP_SECONDS - 1, cluster.replicas[:1])
    assert cluster.replicas[1].served is not cluster.stored
    assert cluster.run(SETTLE_SECONDS + 1).serves(cluster.stored)


def test_nothing_is_served_from_a_ca_that_one_hook_lacks():
    trust, stored = Trust(), credentials()
    trust.observe({"a": (stored.ca.certificate,), "b": ()}, stored, 0)
    assert not trust.may_serve(stored, 60)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.sampled_from(["rotate", "blank", "new hook", "restart"]), st.integers(1, 8))))
def test_whatever_happens_every_replica_is_trusted_within_a_turn_and_all_converge(events):
    cluster = Cluster().run(2)
    for event, seconds in events:
        match event:
            case "rotate":
                cluster.stored = credentials()
            case "blank":
                cluster.bundles = dict.fromkeys(cluster.bundles, ())
            case "new hook":
                cluster.bundles = {**cluster.bundles, f"hook-{cluster.now}": ()}
            case "restart":
                cluster.replicas = [*cluster.replicas[1:], Trust()]
        cluster.run(seconds)
    assert cluster.run(OVERLAP_SECONDS + 5).serves(cluster.stored)
    assert set(cluster.bundles.values()) == {(cluster.stored.ca.certificate,)}
