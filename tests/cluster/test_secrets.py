"""Every way for a login to fail names its cause, and shows none of the planted secrets."""

import logging
import traceback

import pytest

from tests.cluster.logins import CLIENT, OTHER, REFUSED, SECRET, b64, log_in, pair, plugin
from tests.reports.objects import nodeshare
from webhook.cluster.connection import connect
from webhook.cluster.errors import ClusterError
from webhook.cluster.kinds import NODES
from webhook.cluster.login.credentials import Authenticator
from webhook.cluster.login.kubeconfig import find_login

KEYS = [CLIENT[1], OTHER[1]]
PLANTED = [
    SECRET,
    b64(f"u:{SECRET}".encode()),
    *map(b64, KEYS),
    *(key.decode().split("\n")[1] for key in KEYS),
]


@pytest.fixture
def fails(caplog, capfd):
    caplog.set_level(logging.DEBUG, "webhook")

    async def check(attempt, message):
        with pytest.raises(ClusterError, match=message) as failure:
            await attempt
        assert "\n" not in str(failure.value)
        shown = "".join([*traceback.format_exception(failure.value), caplog.text, *capfd.readouterr()])
        assert [secret for secret in PLANTED if secret in shown] == []

    return check


@pytest.mark.parametrize("message", REFUSED)
async def test_a_refused_login(server, fails, message):
    await fails(log_in(server.kubeconfig(**REFUSED[message])), message)
    assert server.seen == []


async def test_a_password_in_the_servers_url(server, fails):
    path = server.kubeconfig(cluster={"server": f"https://u:{SECRET}@localhost:1"})
    await fails(log_in(path), "server holds a user name or a password")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"users: [{{name: a, user: {{token: {SECRET}: x}}}}]", "at line 1"),
        (f"users:\n- user:\n    password: *{SECRET}", "at line 3"),
        (f'users:\n- user:\n    token: "{SECRET}', "at line 3"),
        (f"token: {SECRET}\x01", "at line 1"),
        (f"token: {SECRET}\udcff", "not UTF-8"),
        ("[" * 100_000 + SECRET, "at line 1"),
        (SECRET, "Expected `object`, got `str`"),
        (f"users: [{SECRET}]", r"users\[0\]"),
        (f"current-context: x\ncontexts: [{{name: x, context: {SECRET}}}]", "the context 'x'"),
    ],
    ids=lambda value: value[:20].encode("ascii", "replace").decode(),
)
async def test_a_malformed_file(tmp_path, fails, text, message):
    (tmp_path / "config").write_text(text, errors="surrogateescape")
    await fails(log_in(tmp_path / "config"), f"config.*{message}|{message}.*config")


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ("{login}\r\n\r\n", "its answer is broken"),
        ("HTTP/1.1 200 OK\r\n{login}\r\n\r\n", "its answer is broken"),
        ("HTTP/1.1 200 OK\r\nX-Echo: {login}\r\n", "the connection was closed"),
        ("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{login}\r\n", "its answer is broken"),
        ("HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n{login}", "its answer is broken"),
        ("HTTP/1.1 200 OK\r\n\r\n{login}", "JSON is malformed"),
        ("HTTP/1.1 302 Found\r\nLocation: /?{login}\r\n\r\n", "302 Found"),
        ("HTTP/1.1 502 {login}\r\n\r\n", r"502 \w+ \(hidden\)"),
        ('HTTP/1.1 401 No\r\n\r\n{"message": "{login}"}', "does not accept these credentials"),
        ('HTTP/1.1 403 No\r\n\r\n{"message": "bad {login}"}', r"bad \w+ \(hidden\)"),
    ],
)
@pytest.mark.parametrize("user", [None, {"username": "u", "password": SECRET}])
async def test_a_server_that_repeats_our_credentials(server, fails, answer, message, user):
    server.answer = lambda request: answer.replace("{login}", request.headers["Authorization"]).encode()
    await fails(log_in(server.kubeconfig(user)), message)


async def test_a_watch_that_repeats_our_credentials(server, fails):
    event = '{"type": "ERROR", "object": {"code": 500, "message": "%s"}}\n'
    server.answer = lambda request: (
        f"HTTP/1.1 200 OK\r\n\r\n{event % request.headers['Authorization']}".encode()
    )
    async with connect(server.kubeconfig()) as client:
        await fails(anext(client.watch(NODES, "1")), r"Bearer \(hidden\)")


async def test_what_an_error_tracker_would_print_of_a_login(server):
    login = find_login(server.kubeconfig({"token": SECRET} | pair() | plugin(SECRET)), None)
    shown = repr([login, login.user.exec, await Authenticator(login).current()])
    assert [secret for secret in PLANTED if secret in shown] == []


@pytest.mark.parametrize(
    "command", [["nodes"], ["serve", "--log-level=debug", "--port=0", "--metrics-port=0"]]
)
def test_a_command_prints_one_line(server, command):
    done = nodeshare(*command, "--kubeconfig", server.kubeconfig(plugin("fail", SECRET)))
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (2, "")
    assert line.startswith("error: cannot use the context 'x' of ") and line.endswith(
        "failed with exit code 3"
    )
    assert SECRET not in line
