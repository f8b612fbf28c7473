"""Turns a kubeconfig's user into headers and a TLS context, and renews them."""

import asyncio
import base64
import math
import re
import ssl
import time
from contextlib import suppress
from functools import lru_cache
from urllib.parse import quote

import msgspec

from webhook.cluster.errors import ConfigError
from webhook.cluster.login.fields import (
    AuthProvider,
    Confidential,
    UserEntry,
    as_text,
    file_or_data,
    read_file,
)
from webhook.cluster.login.kubeconfig import Login
from webhook.cluster.login.plugin import run_plugin
from webhook.cluster.tls import client_context

REREAD_SECONDS = 60  # as in client-go; the kubelet replaces a token two minutes or more before it expires

_CONTROL = re.compile(r"[\0-\x08\n-\x1f\x7f]")
_REPLACEMENTS = {"gcp": "gke-gcloud-auth-plugin", "azure": "kubelogin"}


class Identification(Confidential):
    """What a request shows to the API server."""

    authorization: str = ""
    tls: ssl.SSLContext | bool = True
    expires: float = math.inf
    """Unix time."""


class Authenticator:
    def __init__(self, login: Login) -> None:
        self._login = login
        self._last: Identification | None = None
        self._renewal: asyncio.Task[Identification] | None = None
        self._context = lru_cache(maxsize=1)(client_context)  # a new context means new connections

    async def current(self) -> Identification:
        if self._last and time.time() < self._last.expires:
            return self._last
        if not self._renewal or self._renewal.done():
            self._renewal = asyncio.create_task(self._renew())
        # A caller that times out must not end a plugin, which may be saving a new refresh token.
        return await asyncio.shield(self._renewal)

    async def close(self) -> None:
        if self._renewal:
            self._renewal.cancel()
            await asyncio.gather(self._renewal, return_exceptions=True)

    async def _renew(self) -> Identification:
        user = self._login.user
        try:
            self._last = await self._identify()
        except ConfigError as error:
            if not self._last or user.exec or user.auth_provider:
                raise ConfigError(f"cannot use {self._login.name}: {error}") from None
            # A file may be half written. What was last read serves until the next request reads it again.
        return self._last

    async def _identify(self) -> Identification:
        cluster, user = self._login.cluster, self._login.user
        if self._login.server.scheme != "https":  # kubectl sends no credentials in the clear
            return Identification()
        ca, verify = cluster.read_ca(), not cluster.insecure_skip_tls_verify
        if ca and not verify:
            raise ConfigError("certificate-authority and insecure-skip-tls-verify are both set: remove one")
        if cluster.certificate_authority and not ca:
            raise ConfigError("the file in certificate-authority is empty")
        if user.exec and user.auth_provider:
            raise ConfigError("exec and auth-provider are both set: remove one")

        expires = time.time() + REREAD_SECONDS
        authorization = _authorization(user)
        certificate = file_or_data(
            "client-certificate", user.client_certificate, user.client_certificate_data
        )
        key = certificate and file_or_data("client-key", user.client_key, user.client_key_data)
        if user.exec and not (authorization or certificate):
            status = await run_plugin(user.exec, cluster)
            authorization = _bearer("the credential plugin's token", status.token)
            certificate, key = status.client_certificate_data.encode(), status.client_key_data.encode()
            expires = status.expiration_timestamp.timestamp() if status.expiration_timestamp else math.inf
        tls = self._context(ca, certificate, key, cluster.tls_server_name, verify)
        if not (authorization or certificate):
            raise ConfigError("its user has no token, client-certificate, username, exec or auth-provider")
        return Identification(authorization, tls, expires)


def impersonation(user: UserEntry) -> list[tuple[str, str]]:
    """The headers for `as` and its relatives."""
    headers = [("Impersonate-Uid", user.as_uid)] if user.as_uid else []
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if user.as_user:
        headers.append(("Impersonate-User", user.as_user))
    elif headers:
        raise ConfigError("as-uid, as-groups and as-user-extra need a user in as")
    return [(name, _one_line("as, as-uid, as-groups or as-user-extra", value)) for name, value in headers]


def basic(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()


def _authorization(user: UserEntry) -> str:
    if (user.token or user.token_file) and (user.username or user.password):
        raise ConfigError("a token and a username or password are both set: remove one")
    if user.username:
        return basic(user.username, user.password)
    if user.token or user.token_file:
        return _bearer("the token", _token(user))
    return _bearer("id-token", _id_token(user.auth_provider)) if user.auth_provider else ""


def _token(user: UserEntry) -> str:
    """`tokenFile` wins while it can be read."""
    name = "the file in tokenFile"
    try:
        token = user.token_file and as_text(read_file(name, user.token_file), name).strip()
    except ConfigError:
        if user.token:
            return user.token
        raise
    if not (token or user.token):
        raise ConfigError(f"{name} is empty")
    return token or user.token


def _id_token(provider: AuthProvider) -> str:
    """Never refreshed: a refresh token may work only once, and kubectl must be the one to store the next."""
    if provider.name != "oidc":
        plugin = _REPLACEMENTS.get(provider.name, "a credential plugin")
        raise ConfigError(
            f"kubectl no longer has the auth-provider {provider.name!a}: use exec with {plugin}"
        )
    token = provider.config.get("id-token", "")
    with suppress(ValueError, msgspec.DecodeError):
        _, claims, _ = token.split(".")
        if msgspec.json.decode(base64.urlsafe_b64decode(claims + "=="), type=_Claims).exp > time.time():
            return token
    raise ConfigError(
        "the id-token of its auth-provider has expired, or is not valid: "
        "run 'kubectl auth whoami' with this context to renew it, then try again"
    )


class _Claims(Confidential):
    exp: float = 0


def _bearer(field: str, token: str) -> str:
    return token.strip() and f"Bearer {_one_line(field, token.strip())}"


def _one_line(field: str, value: str) -> str:
    if _CONTROL.search(value):
        raise ConfigError(f"{field} holds a line break or another control character")
    return value
