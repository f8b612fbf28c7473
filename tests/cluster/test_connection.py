import os
import subprocess
import sys

import pytest
from aiohttp import web

from webhook.cluster import connection
from webhook.cluster.connection import connect
from webhook.cluster.errors import ConfigError
from webhook.cluster.kinds import NODES

PLUGIN = """
import json, pathlib, sys
status = {"token": pathlib.Path(sys.argv[1]).read_text(), "expirationTimestamp": "2020-01-01T00:00:00Z"}
kind = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
print(json.dumps(kind | {"status": status}))
"""


def plugin(command, *args):
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": command, "args": args}}


async def test_of_several_files_the_first_current_context_wins(kubeconfig, monkeypatch, tmp_path):
    (tmp_path / "empty").touch()
    files = [tmp_path / "absent", tmp_path / "empty", kubeconfig("a", current=False)]
    files += [kubeconfig(name, namespace=name) for name in "bc"]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    async with connect() as default, connect(context="c") as chosen:
        assert (default.namespace, chosen.namespace) == ("b", "c")


def test_we_load_only_the_async_client_and_leave_the_package_whole_for_others():
    program = """
import sys, webhook.cluster.connection
assert "requests" not in sys.modules
import kubernetes, kubernetes.aio
assert kubernetes.client.CoreV1Api and kubernetes.aio.client.CoreV1Api
assert kubernetes.aio.config.load_kube_config
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


async def test_a_plugins_token_is_renewed(kubeconfig, aiohttp_raw_server, tmp_path, monkeypatch):
    async def echo(request):
        return web.json_response({"metadata": {"name": request.headers["Authorization"]}})

    monkeypatch.setattr(connection, "REFRESH_SECONDS", 0)
    server, token = await aiohttp_raw_server(echo), tmp_path / "token"
    token.write_text("first")
    user = plugin(sys.executable, "-c", PLUGIN, str(token))
    async with connect(kubeconfig("a", str(server.make_url("")), user)) as client:
        assert (await client.get(NODES, "n")).metadata.name == "Bearer first"
        token.write_text("second")
        assert (await client.get(NODES, "n")).metadata.name == "Bearer second"


async def test_an_unknown_context_is_named(kubeconfig):
    with pytest.raises(ConfigError, match="there is no context 'b' in "):
        await connect(kubeconfig("a"), "b").__aenter__()


async def test_a_missing_plugin_is_an_error(kubeconfig):
    with pytest.raises(ConfigError, match=r"credential plugin failed.*no-such-plugin"):
        await connect(kubeconfig("a", user=plugin("no-such-plugin"))).__aenter__()


@pytest.mark.parametrize(
    "text", ["users: [{name: a, user: {token: s3cret: x}}]\n\tbad", "just text", "clusters: 5"]
)
async def test_a_malformed_file_is_named_on_one_line_without_its_contents(tmp_path, text):
    (tmp_path / "config").write_text(text)
    with pytest.raises(ConfigError, match=r"^cannot use .*config: .*$") as failure:
        await connect(tmp_path / "config").__aenter__()
    assert "s3cret" not in str(failure.value)
