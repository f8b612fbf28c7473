"""The ExecCredential protocol: a plugin must get the same from us as from the real kubectl."""

import os
import pty
import subprocess
import sys

import pytest

from tests.cluster.logins import CLIENT, NO_CA, SECRET, V1, V1BETA1, credential, plugin, plugin_pair
from tests.e2e import tools

FROM_PLUGIN = f"Bearer {SECRET}-plugin"
EXTENSION = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": [1, "a"], "b": None}}


def commands(kubeconfig):
    flag = f"--kubeconfig={kubeconfig}"
    return [tools.kubernetes("kubectl"), "version", flag], [sys.executable, "-m", "webhook", "gpus", flag]


@pytest.mark.parametrize(
    ("fields", "answer", "authorization", "certificate"),
    [
        ({"args": None, "env": None}, None, FROM_PLUGIN, None),
        ({"apiVersion": V1BETA1, "interactiveMode": None}, credential(V1BETA1, token="t"), "Bearer t", None),
        ({"interactiveMode": "IfAvailable"}, credential(**plugin_pair(CLIENT)), None, "client"),
        ({}, credential(token="t", **plugin_pair(CLIENT)), "Bearer t", "client"),
        (
            {},
            credential(token="t", expirationTimestamp="2099-01-01T00:00:00.123456789+02:00"),
            "Bearer t",
            None,
        ),
        ({}, credential(token="t", expirationTimestamp=None, unknown=1), "Bearer t", None),
        ({}, f"apiVersion: {V1}\nkind: ExecCredential\nstatus: {{token: t}}", "Bearer t", None),
    ],
)
async def test_what_a_plugin_may_answer(server, both, fields, answer, authorization, certificate):
    request, [_] = await both(server, server.kubeconfig(plugin(**fields), answer=answer))
    assert (request["authorization"], request["certificate"]) == (authorization, certificate)


async def test_arguments_and_environment_and_a_command_in_our_path(server, both, monkeypatch):
    monkeypatch.setenv("GIVEN", "outside")
    monkeypatch.setenv("PATH", f"{server.folder}{os.pathsep}{os.environ['PATH']}")
    env = {"GIVEN": "inside", "PATH": "/absent", "KUBERNETES_EXEC_INFO": "forged"}
    user = plugin("a b", "$HOME", command="plugin", env=[{"name": k, "value": v} for k, v in env.items()])
    _, [call] = await both(server, server.kubeconfig(user))
    assert (call["args"], call["env"]) == (["a b", "$HOME"], "inside")
    assert call["info"]["spec"] == {"interactive": False}


@pytest.mark.parametrize(
    "cluster",
    [
        {},
        NO_CA | {"certificate-authority": "serving.crt", "extensions": [{"name": "other"}, EXTENSION]},
        NO_CA | {"insecure-skip-tls-verify": True, "tls-server-name": "a", "disable-compression": True},
    ],
)
async def test_provide_cluster_info(server, both, cluster):
    _, [call] = await both(server, server.kubeconfig(plugin(provideClusterInfo=True), cluster))
    assert call["info"]["spec"]["cluster"]["server"] == server.url


@pytest.mark.parametrize(("mode", "interactive"), [("Never", False), ("IfAvailable", True), ("Always", True)])
def test_on_a_terminal(server, mode, interactive):
    terminal = pty.openpty()
    for command in commands(server.kubeconfig(plugin(interactiveMode=mode))):
        tools.run(*command, stdin=terminal[1], check=False)
        _, [call] = server.take()
        assert (call["terminal"], call["info"]["spec"]["interactive"]) == (interactive, interactive)
    for each in terminal:
        os.close(each)


def test_a_prompt_shows_while_the_plugin_waits(server):
    os.mkfifo(server.folder / "done")
    for command in commands(server.kubeconfig(plugin("ask"))):
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
            assert process.stderr.readline() == b"Enter the code ABCD\n"
            (server.folder / "done").write_text("")
            process.communicate()
        assert server.take()[0][0]["authorization"] == FROM_PLUGIN
