"""Two replicas never lead at once."""

import asyncio
import time
from asyncio import sleep
from contextlib import asynccontextmanager

import pytest

from tests.resizer.faulty_api import FaultyApi
from tests.resizer.virtual_time import in_virtual_time
from webhook.cluster.errors import ApiError, UnreachableError
from webhook.cluster.lease import Election


class Link:
    """One replica's way to the API server, which can fail by itself."""

    def __init__(self, api):
        self.replace, self.create, self._get = api.replace, api.create, api.get
        self.fault = None

    async def get(self, *arguments):
        if self.fault:
            await self.fault()
        return await self._get(*arguments)


async def refuse():
    raise UnreachableError("away")


async def hang():
    await sleep(3600)


@asynccontextmanager
async def two_replicas():
    """The first leads. Each term is listed as [replica, start, end]."""
    api, terms = FaultyApi(None), []
    links = [Link(api), Link(api)]

    async def work(index):
        terms.append(term := [index, time.monotonic(), None])
        try:
            await sleep(10**6)
        finally:
            term[2] = time.monotonic()

    tasks = [
        asyncio.create_task(Election(link, "system").lead(lambda index=index: work(index)))
        for index, link in enumerate(links)
    ]
    await sleep(60.5)
    assert [term[0] for term in terms] == [0]
    yield api, links[0], tasks[0], terms
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


@pytest.mark.parametrize("fault", [refuse, hang])
@in_virtual_time
async def test_a_leader_that_is_cut_off_stops_before_the_next_starts(fault):
    async with two_replicas() as (_, link, _, terms):
        link.fault, cut = fault, time.monotonic()
        await sleep(60)
        link.fault = None
        await sleep(60)
        (_, _, stopped), (successor, started, _) = terms
        assert successor == 1
        assert stopped <= cut + 10 < started <= cut + 19


@pytest.mark.parametrize("fault", [refuse, hang])
@in_virtual_time
async def test_one_failed_renewal_ends_no_term(fault):
    async with two_replicas() as (_, link, _, terms):
        link.fault = fault
        await sleep(2.5)
        link.fault = None
        await sleep(60)
        assert [term[2] for term in terms] == [None]


@in_virtual_time
async def test_a_leader_that_shuts_down_hands_over_at_once():
    async with two_replicas() as (_, _, task, terms):
        task.cancel()
        await sleep(2.1)
        assert [term[0] for term in terms] == [0, 1]
        assert terms[0][2] < terms[1][1]


@in_virtual_time
async def test_a_deleted_lease_makes_no_second_leader():
    async with two_replicas() as (api, link, _, terms):
        api.lease, link.fault = None, refuse
        await sleep(4)
        link.fault = None
        await sleep(60)
        assert len(terms) == 1


@in_virtual_time
async def test_work_that_fails_gives_up_the_lease():
    async def work():
        raise RuntimeError("a bug")

    api = FaultyApi(None)
    with pytest.raises(ExceptionGroup):
        await Election(api, "system").lead(work)
    assert api.lease.spec.holder_identity == ""


@in_virtual_time
async def test_a_missing_namespace_is_told_once_with_the_way_out(caplog):
    async def create(*_):
        raise ApiError(404, 'cannot create leases: namespaces "system" not found')

    api = FaultyApi(None)
    api.create = create
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(Election(api, "system").lead(hang), 60)
    [message] = caplog.messages
    assert "no pod is resized" in message
    assert "--namespace" in message
