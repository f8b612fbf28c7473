"""What a real API server cannot be made to send, from a stub."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from tests.builders import node
from webhook.cluster.connection import connect
from webhook.cluster.errors import ClusterError
from webhook.cluster.informer import Informer
from webhook.cluster.kinds import NODES
from webhook.model.state import ClusterState

BROKEN = b"<html>\n"


def event(kind, obj):
    return json.dumps({"type": kind, "object": obj}).encode() + b"\n"


async def until(check):
    async with asyncio.timeout(20):
        while not check():
            await asyncio.sleep(0.01)


@pytest.fixture
def mirrored(kubeconfig, aiohttp_raw_server):
    """Mirrors nodes from a stub. Each list takes the next of `lists`; a watch sends what is in the queue."""

    @asynccontextmanager
    async def run(*lists):
        answers, chunks = list(lists), asyncio.Queue()

        async def handle(request):
            if "watch" not in request.query:
                answer = answers.pop(0)
                return web.json_response({"items": answer}) if isinstance(answer, list) else answer
            response = web.StreamResponse()
            await response.prepare(request)
            while chunk := await chunks.get():
                await response.write(chunk)
                if chunk == BROKEN:
                    break
            return response

        server, nodes = await aiohttp_raw_server(handle), ClusterState().nodes
        async with connect(kubeconfig("stub", str(server.make_url("")))) as client:
            informer = Informer(client, NODES, nodes)
            task = asyncio.create_task(informer.run())
            await until(informer.synced.is_set)
            yield nodes, chunks.put_nowait
            assert not task.done()
            task.cancel()
            await asyncio.wait([task])

    return run


async def test_an_event_of_any_length_arrives_whole(mirrored):
    async with mirrored([]) as (nodes, send):
        line = event("ADDED", node(name="big") | {"padding": "x" * 5_000_000})
        send(line[:100])
        send(line[100:] + event("ADDED", node(name="next")))
        await until(lambda: list(nodes) == ["big", "next"])


async def test_an_odd_object_costs_only_itself(mirrored):
    async with mirrored([node(name="a"), node(name="b") | {"spec": 5}, node("cpu=lots", "c")]) as (
        nodes,
        send,
    ):
        assert list(nodes) == ["a"]
        send(event("MODIFIED", node(name="a") | {"spec": 5}) + event("ADDED", node(name="d")))
        await until(lambda: list(nodes) == ["d"])


@pytest.mark.parametrize("fault", [[BROKEN, BROKEN], [event("ERROR", {"code": 410, "message": "too old"})]])
async def test_a_broken_stream_leads_to_a_relist_that_drops_what_is_gone(mirrored, fault):
    proxy_page = web.Response(status=502, text="<html>")
    async with mirrored([node(name="a"), node(name="b")], proxy_page, [node(name="b")]) as (nodes, send):
        for chunk in fault:
            send(chunk)
        await until(lambda: list(nodes) == ["b"])


async def test_a_stream_that_breaks_once_is_resumed_without_a_list(mirrored):
    async with mirrored([node(name="a")]) as (nodes, send):
        for version, name in enumerate("bc", 1):
            send(BROKEN)
            send(event("ADDED", node() | {"metadata": {"name": name, "resourceVersion": str(version)}}))
        await until(lambda: list(nodes) == ["a", "b", "c"])


async def test_a_heartbeat_is_no_change(mirrored):
    async with mirrored([node()]) as (nodes, send):
        beat = node()
        beat["status"]["conditions"] = [{"type": "Ready", "lastHeartbeatTime": "2027-01-01T00:00:00Z"}]
        send(event("MODIFIED", beat) + event("ADDED", node(name="n2")))
        await until(lambda: "n2" in nodes)
        assert nodes.version == 2 and nodes["n1"].shape is nodes["n2"].shape


def test_a_name_stays_one_segment_of_the_url():
    assert NODES.path(name="../secrets?x#y") == "/api/v1/nodes/..%2Fsecrets%3Fx%23y"
    with pytest.raises(ClusterError, match="no Node can be named"):
        NODES.path(name="..")
