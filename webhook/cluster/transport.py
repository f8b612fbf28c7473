"""HTTP to the API server, with a login's proxy, TLS and headers."""

import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import aiohttp
import aiohttp_socks
from yarl import URL

from webhook.cluster.errors import ConfigError
from webhook.cluster.login.credentials import Authenticator, basic, impersonation
from webhook.cluster.login.kubeconfig import Login
from webhook.cluster.login.proxy import proxy_for

SOCKS_PORT = 1080

NETWORK_ERRORS = (
    aiohttp.ClientError,
    aiohttp_socks.ProxyError,
    aiohttp_socks.ProxyConnectionError,
    aiohttp_socks.ProxyTimeoutError,
    EOFError,
    OSError,
)


class Transport:
    def __init__(self, login: Login) -> None:
        try:
            server = login.server
            proxy = proxy_for(server, login.cluster.proxy_url)
            self._headers = impersonation(login.user)
        except ConfigError as error:
            raise ConfigError(f"cannot use {login.name}: {error}") from None
        self.server = str(server).rstrip("/")
        self.authenticator = Authenticator(login)
        self._headers += [
            ("User-Agent", "nodeshare"),
            ("Accept-Encoding", "identity" if login.cluster.disable_compression else "gzip"),
        ]
        self._proxy: URL | None = None
        self._proxy_headers: dict[str, str] = {}
        connector = None
        if proxy and proxy.scheme.startswith("socks"):
            connector = aiohttp_socks.ProxyConnector(
                proxy.host or "",
                proxy.port or SOCKS_PORT,
                username=proxy.user,
                password=proxy.password,
                rdns=True,
            )
        elif proxy:
            self._proxy = proxy.with_user(None)  # aiohttp's errors quote this URL
            if proxy.user:
                self._proxy_headers["Proxy-Authorization"] = basic(proxy.user, proxy.password or "")
            if server.scheme == "http":  # there is no CONNECT to carry them
                self._headers += self._proxy_headers.items()
        self._session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())

    async def aclose(self) -> None:
        await self.authenticator.close()
        await self._session.close()

    @asynccontextmanager
    async def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, str],
        headers: Mapping[str, str],
        body: bytes | None,
        timeout: aiohttp.ClientTimeout,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """`path` is already quoted. Raises `NETWORK_ERRORS`, or a `ConfigError` if a renewal fails."""
        shown = await self.authenticator.current()
        authorization = [("Authorization", shown.authorization)] if shown.authorization else []
        async with self._session.request(
            method,
            URL(self.server + path, encoded=True).with_query(query),
            headers=[*self._headers, *authorization, *headers.items()],
            data=body,
            ssl=shown.tls,
            proxy=self._proxy,
            proxy_headers=self._proxy_headers,
            timeout=timeout,
            allow_redirects=False,  # credentials are for this server only
        ) as response:
            if response.status == 401:
                shown.expires = time.time()
            yield response


def describe(error: Exception) -> str:
    """One line on a failed request. It never quotes an answer, which may repeat our headers."""
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status}"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return f"its certificate is not trusted: {getattr(error.certificate_error, 'verify_message', '')}"
    if isinstance(error, aiohttp.ClientConnectorError):
        cause = "refused" if isinstance(error.os_error, ConnectionRefusedError) else error.strerror
        return f"cannot connect to {error.host}:{error.port}: {cause or 'the connection was closed'}"
    if isinstance(error, aiohttp.ServerDisconnectedError | EOFError):
        return "the connection was closed"
    if isinstance(error, aiohttp.ClientError) and not isinstance(error, OSError):
        return f"its answer is broken ({type(error).__name__})"
    return " ".join(str(error).split())
