"""Credentials that change while we run."""

import asyncio
import os

import pytest
import uvloop

from tests.certificates.pki import write
from tests.cluster.logins import CLIENT, OTHER, credential, log_in, plugin, plugin_pair
from webhook.cluster.connection import connect
from webhook.cluster.errors import ApiError, ConfigError
from webhook.cluster.kinds import NODES
from webhook.cluster.login import credentials

PAST = "2020-01-01T00:00:00Z"


async def shown(server, client):
    await client.get(NODES, "n")
    return server.seen[-1]["authorization"], server.seen[-1]["certificate"]


async def test_an_expired_answer_is_renewed_once_for_all_and_its_certificate_is_used(server):
    first = credential(token="1", expirationTimestamp=PAST, **plugin_pair(CLIENT))
    async with connect(server.kubeconfig(plugin(), answer=first)) as client:
        assert await shown(server, client) == ("Bearer 1", "client")
        server.take()
        (server.folder / "answer").write_text(credential(token="2", **plugin_pair(OTHER)))
        await asyncio.gather(*(client.get(NODES, "n") for _ in range(3)))
        assert await shown(server, client) == ("Bearer 2", "other")
    assert len(server.take()[1]) == 1


async def test_an_answer_without_an_expiry_is_kept_until_a_401(server):
    async with connect(server.kubeconfig(plugin(), answer=credential(token="1"))) as client:
        (server.folder / "answer").write_text(credential(token="2"))
        assert await shown(server, client) == ("Bearer 1", None)
        server.answer = lambda request: (200 if request.headers["Authorization"] == "Bearer 2" else 401, {})
        with pytest.raises(ApiError, match="401"):
            await client.get(NODES, "n")
        assert await shown(server, client) == ("Bearer 2", None)


async def test_a_failed_renewal_is_an_error_and_is_tried_again(server):
    async with connect(
        server.kubeconfig(plugin(), answer=credential(token="1", expirationTimestamp=PAST))
    ) as client:
        (server.folder / "answer").write_text(credential())
        with pytest.raises(ConfigError, match="neither a token"):
            await client.get(NODES, "n")
        (server.folder / "answer").write_text(credential(token="2"))
        assert await shown(server, client) == ("Bearer 2", None)


@pytest.mark.timeout(60)
async def test_a_slow_plugin_outlives_a_caller_but_not_the_connection(server):
    path, done = (
        server.kubeconfig(plugin("ask"), answer=credential(token="1", expirationTimestamp=PAST)),
        server.folder / "done",
    )
    done.touch()
    async with connect(path) as client:
        done.unlink()
        os.mkfifo(done)
        server.take()
        caller = asyncio.create_task(client.get(NODES, "n"))
        with await asyncio.to_thread(done.open, "w"):  # it opens once the plugin waits
            caller.cancel()
            await asyncio.wait([caller])
            following = asyncio.create_task(client.get(NODES, "n"))
            await asyncio.sleep(0)
        await following
        assert len(server.take()[1]) == 1

        caller = asyncio.create_task(client.get(NODES, "n"))
        pipe = await asyncio.to_thread(done.open, "wb", 0)
        caller.cancel()
    with pipe, pytest.raises(BrokenPipeError):
        pipe.write(b"nobody reads this")


async def test_files_are_read_again_and_a_half_written_one_is_passed_over(server, monkeypatch):
    monkeypatch.setattr(credentials, "REREAD_SECONDS", 0)
    user = {"tokenFile": "token", "client-certificate": "client.crt", "client-key": "client.key"}
    async with connect(server.kubeconfig(user)) as client:
        (server.folder / "token").write_text("2\r\n", "utf-8-sig")
        assert await shown(server, client) == ("Bearer 2", "client")
        write(server.folder, (OTHER[0], CLIENT[1]), "client")
        assert await shown(server, client) == ("Bearer 2", "client")
        write(server.folder, OTHER, "client")
        assert await shown(server, client) == ("Bearer 2", "other")


def test_on_the_event_loop_of_serve(server):
    cluster = {"server": "https://127.0.0.1:{port}", "tls-server-name": "localhost"}
    uvloop.run(log_in(server.kubeconfig(plugin(), cluster, credential(token="1"))))
    assert [(each["authorization"], each["server name"]) for each in server.seen] == [
        ("Bearer 1", "localhost")
    ]
