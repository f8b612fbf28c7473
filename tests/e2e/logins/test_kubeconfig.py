"""Each field of a kubeconfig: a server must see the same from us as from the real kubectl."""

import base64
import json
import os

import pytest
import yaml

from tests.cluster.logins import (
    CLIENT,
    NO_CA,
    OTHER,
    REFUSED,
    SECRET,
    SERVING,
    TOKEN,
    Server,
    b64,
    jwt,
    log_in,
    oidc,
    pair,
    plugin,
    running,
)
from webhook.cluster.errors import ClusterError, ConfigError

BEARER, FROM_FILE, VALID = f"Bearer {SECRET}", f"Bearer {SECRET}-file", jwt(3600)
BASIC = {"username": "ü", "password": "p:w"}


@pytest.mark.parametrize(
    ("user", "authorization", "certificate"),
    [
        (TOKEN, BEARER, None),
        (TOKEN | {"client-certificate-data": None, "client-key-data": "", "exec": None}, BEARER, None),
        (TOKEN | {"client-key": "absent", "unknown": 1, "extensions": [{"name": "a"}]}, BEARER, None),
        ({"tokenFile": "token"}, FROM_FILE, None),
        (TOKEN | {"tokenFile": "token"}, FROM_FILE, None),
        (TOKEN | {"tokenFile": "absent"}, BEARER, None),
        (TOKEN | {"tokenFile": "empty"}, BEARER, None),
        (BASIC, f"Basic {b64('ü:p:w'.encode())}", None),
        (pair(), None, "client"),
        (pair() | {"client-key-data": base64.encodebytes(CLIENT[1]).decode()}, None, "client"),
        ({"client-certificate": "client.crt", "client-key": "./absent/../client.key"}, None, "client"),
        ({"client-certificate": "client.crt", "client-key-data": b64(CLIENT[1])} | TOKEN, BEARER, "client"),
        (pair(CLIENT[1] + CLIENT[0], CLIENT[0] + CLIENT[1]), None, "client"),
        (oidc(VALID), f"Bearer {VALID}", None),
        (oidc(VALID) | pair(), f"Bearer {VALID}", "client"),
        (oidc(jwt(-5)) | TOKEN, BEARER, None),
        (plugin("fail") | TOKEN, BEARER, None),
        (plugin("fail") | {"tokenFile": "token"}, FROM_FILE, None),
        (plugin("fail") | BASIC, f"Basic {b64('ü:p:w'.encode())}", None),
        (plugin("fail") | pair(), None, "client"),
    ],
)
async def test_credentials(server, both, user, authorization, certificate):
    request, calls = await both(server, server.kubeconfig(user))
    assert (request["authorization"], request["certificate"], calls) == (authorization, certificate, [])


async def test_impersonation(server, both):
    extra = {"acme.com/pro ject%": ["a", "b"], "scopes": ["view"]}
    user = TOKEN | {"as": "zoë", "as-uid": "7", "as-groups": ["g1", "g2"], "as-user-extra": extra}
    request, _ = await both(server, server.kubeconfig(user))
    assert len(request["impersonate"]) == 7


@pytest.mark.parametrize(
    ("cluster", "seen"),
    [
        ({}, {"path": "", "gzip": True, "server name": "localhost"}),
        ({"server": "https://localhost:{port}/"}, {"path": ""}),
        ({"server": "https://localhost:{port}/k8s/clusters/c-1/?a=b#c"}, {"path": "/k8s/clusters/c-1"}),
        (
            {"server": "https://127.0.0.1:{port}", "tls-server-name": "localhost"},
            {"server name": "localhost"},
        ),
        (NO_CA | {"insecure-skip-tls-verify": True, "tls-server-name": "other"}, {"server name": "other"}),
        (NO_CA | {"certificate-authority": "serving.crt"}, {}),
        ({"certificate-authority-data": b64("# Tübitak\n".encode() + OTHER[0] + SERVING[0])}, {}),
        ({"disable-compression": True}, {"gzip": False}),
    ],
)
async def test_the_cluster(server, both, cluster, seen):
    request, _ = await both(server, server.kubeconfig(cluster=cluster))
    assert request.items() >= (seen | {"authorization": BEARER}).items()


async def test_without_a_ca_the_systems_are_trusted(server, both, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(server.folder / "serving.crt"))
    request, _ = await both(server, server.kubeconfig(cluster=NO_CA))
    assert request["authorization"] == BEARER


@pytest.mark.parametrize("address", ["http://localhost:{port}", "localhost:{port}"])
@pytest.mark.parametrize("user", [TOKEN, BASIC, plugin()])
async def test_no_credentials_are_sent_in_the_clear(tmp_path, clean_environment, both, address, user):
    with running(Server(tmp_path, tls=False)) as plain:
        request, _ = await both(plain, plain.kubeconfig(user | {"as": "a"}, {"server": address}))
    assert (request["authorization"], request["impersonate"]) == (None, [("impersonate-user", "a")])


@pytest.mark.parametrize("case", REFUSED)
def test_kubectl_also_refuses_what_we_refuse(server, kubectl, case):
    assert kubectl(server.kubeconfig(**REFUSED[case])).returncode
    assert server.seen == []


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
async def test_a_file_as_editors_save_it(server, both, encoding, newline):
    path = server.kubeconfig()
    config = json.loads(path.read_text()) | {"preferences": {"colors": True}, "extensions": None}
    path.write_text(f"# é\n---\n{yaml.safe_dump(config)}---\n", encoding, newline=newline)
    request, _ = await both(server, path)
    assert request["authorization"] == BEARER


async def test_of_several_files_the_first_gives_an_entry_whole(server, both, tmp_path, monkeypatch):
    last = server.kubeconfig(TOKEN | {"as": "admin"})
    (tmp_path / "first").mkdir()
    (tmp_path / "first/token").write_text("first")
    first = {
        "users": [{"name": "u", "user": {"tokenFile": "token"}}],
        "clusters": None,
        "current-context": "",
    }
    (tmp_path / "first/config").write_text(json.dumps(first))
    files = [tmp_path / "absent", "", tmp_path / "empty", tmp_path / "first/config", last, last]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    request, _ = await both(server, None)
    assert (request["authorization"], request["impersonate"]) == ("Bearer first", [])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kind": "Secret"}, "'Secret'.*kind"),
        ({"users": [{"name": "u", "user": TOKEN}] * 2}, "more than one user named 'u'"),
        ({"users": None}, "there is no user 'u'"),
        ({"current-context": "y"}, "there is no context 'y'"),
    ],
)
async def test_a_file_that_both_refuse(server, kubectl, change, message):
    path = server.kubeconfig()
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert kubectl(path).returncode
    with pytest.raises(ConfigError, match=message):
        await log_in(path)


async def test_an_expired_oidc_login_is_left_for_kubectl_to_renew(server, kubectl):
    tokens = {"access_token": "a", "id_token": VALID, "refresh_token": "next"}
    server.answer = lambda _: (
        200,
        {"gitVersion": "v1.34.0", "token_endpoint": f"{server.url}/token", **tokens},
    )
    more = {"refresh-token": SECRET, "idp-certificate-authority-data": b64(SERVING[0])}
    path = server.kubeconfig(oidc(jwt(-5), server.url, **more))
    before = path.read_bytes()
    with pytest.raises(ClusterError, match="run 'kubectl auth whoami'"):
        await log_in(path)
    assert (server.seen, path.read_bytes()) == ([], before)

    kubectl(path, "auth", "whoami")
    assert "/token" in [request["path"] for request in server.take()[0]]
    await log_in(path)
    assert [request["authorization"] for request in server.seen] == [f"Bearer {VALID}"]
