"""Live reads, against a stand-in that is as slow or as broken as a test needs."""

import asyncio
import json

import msgspec
import pytest

from tests.builders import ENABLED, Admitted, Webhook, container, namespace, node, pod, review
from webhook.admission import lookups
from webhook.admission.mutate import Mutator
from webhook.cluster.errors import ApiError, UnreachableError

CPU = {"request-cpu": "50%"}


class Api:
    def __init__(self):
        self.objects = {"new": node("cpu=8", "new"), "apps": namespace(ENABLED)}
        self.reads = []
        self.hangs = False
        self.error = None

    async def get(self, kind, name):
        await self._call(name)
        if name not in self.objects:
            raise ApiError(404, "not found")
        return msgspec.convert(self.objects[name], kind.struct)

    async def _call(self, what):
        self.reads.append(what)
        await asyncio.sleep(3600 if self.hangs else 0)
        if self.error:
            raise self.error


@pytest.fixture
def api():
    return Api()


@pytest.fixture
def admit(api, monkeypatch):
    monkeypatch.setattr(lookups, "READS_PER_SECOND", 0)
    monkeypatch.setattr(lookups, "READ_BURST", 5)
    mutator = Mutator(Webhook(node()).state, lookups.LiveLookups(api), "nodeshare-system")
    mutator.synced = True

    async def admit(settings, **options):
        declared = pod(settings, container("a", "cpu=1m"), **options)
        return Admitted.of(declared, json.loads(await mutator.review(json.dumps(review(declared)).encode())))

    return admit


async def test_pods_that_arrive_before_their_node_share_one_read(admit, api):
    sized = await asyncio.gather(*(admit(CPU, node="new") for _ in range(20)))
    assert [each.requests("cpu") for each in sized] == [["4"]] * 20
    assert api.reads == ["new"]


async def test_reads_are_rate_limited(admit, api):
    admitted = await asyncio.gather(*(admit(CPU, node=f"gone-{i}") for i in range(20)))
    assert all("node is not known" in each.status for each in admitted)
    assert len(api.reads) == 5


async def test_a_namespace_that_was_labelled_a_moment_ago_counts(admit):
    assert (await admit(CPU, labels={})).requests("cpu") == ["2"]


async def test_a_review_of_a_known_node_makes_no_call(admit, api):
    assert (await admit(CPU)).requests("cpu") == ["2"]
    assert api.reads == []


@pytest.mark.parametrize("fault", [{"hangs": True}, {"error": UnreachableError("reset")}])
async def test_a_failed_or_late_read_still_gets_an_answer(admit, api, fault, monkeypatch):
    monkeypatch.setattr("webhook.admission.mutate.WAIT_SECONDS", 0.02)
    vars(api).update(fault)
    assert (await admit(CPU, node="new")).status == "skipped on new: its node is not known"
