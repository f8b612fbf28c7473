"""A proxy must get the same from us as from the real kubectl. It connects to loopback for any name."""

import select
import socket
import socketserver
import ssl
from http.client import parse_headers

import pytest

from tests.cluster.logins import SECRET, Server, b64, log_in, plugin, running
from webhook.cluster.errors import UnreachableError

PASSWORD, IN_URL = f"{SECRET}@/", f"{SECRET}%40%2F"
BEHIND = {"server": "https://api.localhost:{port}", "tls-server-name": "localhost"}


class Tunnel(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        port = self.socks() if self.server.scheme == "socks5" else self.http()
        if port:
            with socket.create_connection(("127.0.0.1", port)) as far:
                while data := (ready := select.select([self.request, far], [], [])[0][0]).recv(1 << 16):
                    (far if ready is self.request else self.request).sendall(data)

    def http(self):
        method, target, _ = self.rfile.readline().decode().split()
        login = parse_headers(self.rfile)["Proxy-Authorization"]
        host, _, port = target.removeprefix("http://").partition("/")[0].partition(":")
        self.server.seen.append((method, host, login))
        if self.server.refuses:
            self.wfile.write(f"HTTP/1.1 407 {login}\r\nContent-Length: 0\r\n\r\n".encode())
        elif method == "GET":
            self.wfile.write(b'HTTP/1.0 200 OK\r\n\r\n{"gitVersion": "v1.34.0"}')
        else:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            return int(port)
        return None

    def socks(self):
        read, login = self.rfile.read, None

        def field():
            return read(read(1)[0])

        read(1)
        has_login = 2 in field()
        self.wfile.write(bytes([5, 2 * has_login]))
        if has_login:
            read(1)
            login = field().decode(), field().decode()
            self.wfile.write(bytes([1, self.server.refuses]))
        if self.server.refuses:
            return None
        assert read(4)[3] == 3, "the proxy must be the one to look the name up"
        self.server.seen.append(("SOCKS", field().decode(), login))
        port = int.from_bytes(read(2))
        self.wfile.write(bytes([5, 0, 0, 1, 127, 0, 0, 1, 0, 0]))
        return port


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, scheme, folder, login="", refuses=False):
        super().__init__(("127.0.0.1", 0), Tunnel)
        self.scheme, self.seen, self.refuses = scheme, [], refuses
        self.url = f"{scheme}://{login}localhost:{self.server_address[1]}"
        if scheme == "https":
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(folder / "serving.crt", folder / "serving.key")
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def handle_error(self, *_):
        """Clients hang up as they like."""


BASIC = f"Basic {b64(f'u:{PASSWORD}'.encode())}"


@pytest.mark.parametrize(
    ("scheme", "login", "asked"),
    [
        ("socks5", "", ("SOCKS", "api.localhost", None)),
        ("socks5", f"u:{IN_URL}@", ("SOCKS", "api.localhost", ("u", PASSWORD))),
        ("http", "", ("CONNECT", "api.localhost", None)),
        ("http", f"u:{IN_URL}@", ("CONNECT", "api.localhost", BASIC)),
        ("https", f"u:{IN_URL}@", ("CONNECT", "api.localhost", BASIC)),
    ],
)
@pytest.mark.parametrize("where", ["proxy-url", "HTTPS_PROXY"])
async def test_through_a_proxy(server, both, monkeypatch, scheme, login, asked, where):
    with running(Proxy(scheme, server.folder, login)) as proxy:
        if where == "proxy-url":
            monkeypatch.setenv("NO_PROXY", "*")
        monkeypatch.setenv("HTTPS_PROXY", proxy.url if where == "HTTPS_PROXY" else "http://127.0.0.1:1")
        cluster = BEHIND | {"proxy-url": proxy.url if where == "proxy-url" else None}
        request, _ = await both(server, server.kubeconfig(plugin(provideClusterInfo=True), cluster))
    assert (proxy.seen, request["server name"]) == ([asked] * 2, "localhost")


async def test_a_plain_server_is_asked_for_without_a_tunnel(tmp_path, clean_environment, kubectl):
    with running(Server(tmp_path, tls=False)) as plain, running(Proxy("http", None, f"u:{IN_URL}@")) as proxy:
        path = plain.kubeconfig(cluster={"proxy-url": proxy.url})
        kubectl(path)
        await log_in(path)
    assert proxy.seen == [("GET", "localhost", BASIC)] * 2


async def test_loopback_is_never_reached_through_the_environments_proxy(server, both, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:1")
    request, _ = await both(server, server.kubeconfig())
    assert request["authorization"]


@pytest.mark.parametrize(
    ("scheme", "message"), [("http", "the proxy answered 407"), ("socks5", "authentication")]
)
async def test_a_proxy_that_refuses_is_named_without_its_password(server, scheme, message):
    with (
        running(Proxy(scheme, server.folder, f"u:{IN_URL}@", refuses=True)) as proxy,
        pytest.raises(UnreachableError, match=message) as failure,
    ):
        await log_in(server.kubeconfig(cluster={"proxy-url": proxy.url}))
    assert SECRET not in str(failure.value) and BASIC not in str(failure.value)
