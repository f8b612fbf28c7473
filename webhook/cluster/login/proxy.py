"""Chooses the proxy as kubectl does. Python's own rules differ: they know no address ranges."""

import os
from ipaddress import ip_address, ip_network

from yarl import URL

from webhook.cluster.errors import ConfigError
from webhook.cluster.login.kubeconfig import parse_url

SCHEMES = ("http", "https", "socks5", "socks5h")


def proxy_for(server: URL, proxy_url: str) -> URL | None:
    if proxy_url:
        return _parse("proxy-url", proxy_url)
    variable = f"{server.scheme}_proxy".upper()
    exceptions = ["127.0.0.0/8", "::1", *_environ("NO_PROXY").lower().split(",")]
    if server.host == "localhost" or any(_covers(each.strip(), server) for each in exceptions):
        return None
    if not _environ(variable):
        return None
    return _parse(variable, _environ(variable))


def _parse(field: str, text: str) -> URL:
    url = parse_url(field, text, SCHEMES)
    parts = url.user or "", url.password or ""
    if url.scheme.startswith("socks") and not all(part.isascii() and len(part) < 256 for part in parts):
        raise ConfigError(f"the user name and password in {field} must each be under 256 ASCII characters")
    return url


def _environ(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _covers(entry: str, server: URL) -> bool:
    """An entry is `*`, an address, a range, or a domain. With `.` or `*.` before it, only its subdomains."""
    has_port = entry.count(":") == 1 or "]:" in entry
    name = (entry.removesuffix(f":{server.port}") if has_port else entry).strip("[]")
    host = server.raw_host or ""
    try:
        return ip_address(host) in ip_network(name, strict=False)
    except ValueError:
        suffix = "." + name.removeprefix("*").removeprefix(".")
        return name in ("*", host) or (suffix != "." and host.endswith(suffix))
