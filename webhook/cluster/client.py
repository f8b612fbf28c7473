"""One small client for every kind: get, list, watch, create, replace and patch."""

import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, Generic, TypeVar

import aiohttp
import msgspec

from webhook.cluster.errors import ApiError, MissingPermissionError, UnreachableError
from webhook.cluster.kinds import ApiKind
from webhook.model.objects import Fields, Object

log = logging.getLogger(__name__)
T = TypeVar("T", bound=Object)

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
JSON_PATCH = "application/json-patch+json"

PAGE_SIZE = 500
WATCH_SECONDS = 30  # the API server ends a watch after this long, so a longer silence is a dead stream
_TIMEOUT = aiohttp.ClientTimeout(total=70, connect=10)  # the API server itself gives up at 60 s
_WATCH_TIMEOUT = aiohttp.ClientTimeout(connect=10, sock_read=WATCH_SECONDS + 5)
_METHODS = {"create": "POST", "update": "PUT", "patch": "PATCH"}

Query = Mapping[str, str]
"""Query parameters, such as `labelSelector`, `fieldSelector` or `dryRun`."""


class ListMeta(Fields):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")
    remaining_item_count: int | None = None


class Page(Fields, Generic[T]):
    metadata: ListMeta
    items: list[T]


class _RawPage(Fields):
    metadata: ListMeta = msgspec.field(default_factory=ListMeta)
    items: list[msgspec.Raw] | None = None


class _Event(Fields):
    type: str
    object: msgspec.Raw


class _Cause(Fields):
    reason: str = ""


class _Details(Fields):
    causes: tuple[_Cause, ...] = ()


class _Status(Fields):
    code: int = 0
    message: str = ""
    details: _Details = msgspec.field(default_factory=_Details)


class Client:
    """Every failure is a `ClusterError`."""

    def __init__(self, api: Any, namespace: str) -> None:
        self._api = api
        self.namespace = namespace
        """The default namespace of the kubeconfig's context."""

    async def get(self, kind: ApiKind[T], name: str, namespace: str = "") -> T:
        return await self._object("get", kind, kind.path(namespace, name))

    async def create(self, kind: ApiKind[T], body: object, namespace: str = "") -> T:
        return await self._object("create", kind, kind.path(namespace), body=body)

    async def replace(self, kind: ApiKind[T], name: str, body: object, namespace: str = "") -> T:
        return await self._object("update", kind, kind.path(namespace, name), body=body)

    async def patch(
        self,
        kind: ApiKind[T],
        name: str,
        body: object,
        namespace: str = "",
        *,
        subresource: str = "",
        content_type: str = MERGE_PATCH,
        query: Query | None = None,
    ) -> T:
        path = kind.path(namespace, name, subresource)
        options = {"subresource": subresource, "content_type": content_type, "query": query}
        return await self._object("patch", kind, path, body=body, **options)

    async def pages(
        self, kind: ApiKind[T], namespace: str = "", query: Query | None = None
    ) -> AsyncIterator[Page[T]]:
        query = {"limit": str(PAGE_SIZE), **(query or {})}
        while True:
            async with self._call("list", kind, kind.path(namespace), query=query) as response:
                raw = msgspec.json.decode(await response.read(), type=_RawPage)
            page = Page(raw.metadata, [obj for item in raw.items or () if (obj := _readable(kind, item))])
            del raw, response  # or the next page would be fetched with this one's bytes still held
            yield page
            if not page.metadata.next_page:
                return
            query = {**query, "continue": page.metadata.next_page}

    async def list(self, kind: ApiKind[T], namespace: str = "", query: Query | None = None) -> list[T]:
        return [item async for page in self.pages(kind, namespace, query) for item in page.items]

    async def watch(
        self, kind: ApiKind[T], version: str, namespace: str = "", query: Query | None = None
    ) -> AsyncIterator[tuple[str, T]]:
        """The events of one request. A bookmark's object has only a resource version."""
        watching = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": str(WATCH_SECONDS)}
        query = {**(query or {}), **watching, "resourceVersion": version}
        async with self._call("watch", kind, kind.path(namespace), query=query) as response:
            rest = b""
            async for chunk in response.content.iter_any():  # an event can be longer than `readline` allows
                *lines, rest = (rest + chunk).split(b"\n")
                for line in filter(None, lines):
                    event = msgspec.json.decode(line, type=_Event)
                    if event.type == "ERROR":
                        status = msgspec.json.decode(event.object, type=_Status)
                        raise ApiError(status.code, status.message)
                    if event.type == "BOOKMARK":  # its other fields are null
                        yield event.type, _identity(kind, event.object)
                    elif obj := _readable(kind, event.object):
                        yield event.type, obj
                    else:  # what we held of it is out of date now
                        yield "DELETED", _identity(kind, event.object)

    async def _object(self, verb: str, kind: ApiKind[T], path: str, **options: Any) -> T:
        async with self._call(verb, kind, path, **options) as response:
            return msgspec.json.decode(await response.read(), type=kind.struct)

    @asynccontextmanager
    async def _call(
        self,
        verb: str,
        kind: ApiKind[T],
        path: str,
        *,
        query: Query | None = None,
        body: object = None,
        subresource: str = "",
        content_type: str = "application/json",
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        method, url, headers, _, _ = await self._api.param_serialize(
            _METHODS.get(verb, "GET"),
            path,
            query_params=[*(query or {}).items()],
            header_params={"Accept": "application/json", "Content-Type": content_type},
            auth_settings=["BearerToken"],
        )
        timeout = _WATCH_TIMEOUT if verb == "watch" else _TIMEOUT
        resource = f"{kind.plural}/{subresource}".rstrip("/")
        try:
            answer = await self._api.call_api(
                method, url, headers, msgspec.to_builtins(body), _request_timeout=timeout
            )
            async with answer.response as response:
                if response.status >= 300:
                    raise _refusal(verb, kind, resource, response, await response.read())
                yield response
        except (aiohttp.ClientError, OSError, msgspec.DecodeError) as error:
            cause = "no answer in time" if isinstance(error, TimeoutError) else " ".join(str(error).split())
            raise UnreachableError(
                f"cannot {verb} {resource} at {self._api.configuration.host}: {cause}"
            ) from error


def _readable(kind: ApiKind[T], raw: msgspec.Raw) -> T | None:
    """One odd object, which a lax CRD allows, must not cost us the rest of its kind."""
    try:
        return msgspec.json.decode(raw, type=kind.struct)
    except msgspec.ValidationError as error:
        log.warning("ignoring %s %s: %s", kind.name, _identity(kind, raw).metadata.key, error)
        return None


def _identity(kind: ApiKind[T], raw: msgspec.Raw) -> T:
    return kind.struct(metadata=msgspec.json.decode(raw, type=Object).metadata)


def _refusal(
    verb: str, kind: ApiKind[T], resource: str, response: aiohttp.ClientResponse, body: bytes
) -> ApiError:
    try:
        status = msgspec.json.decode(body, type=_Status)
    except msgspec.DecodeError:  # a proxy's page, or the plain text of an unknown path
        status = _Status()
    message = " ".join((status.message or f"{response.status} {response.reason}").split())
    if response.status == 403 and f"cannot {verb} resource" in message:
        names = f'resourceNames: ["{kind.own_name}"], ' if kind.own_name else ""
        rule = f'{{apiGroups: ["{kind.group}"], resources: ["{resource}"], {names}verbs: ["{verb}"]}}'
        return MissingPermissionError(403, f"missing permission: add the RBAC rule {rule} ({message})")
    if response.status == 401:
        message = "the API server does not accept these credentials (401 Unauthorized)"
    retry_after = response.headers.get("Retry-After", "")
    return ApiError(
        response.status,
        f"cannot {verb} {resource}: {message}",
        tuple(cause.reason for cause in status.details.causes),
        float(retry_after) if retry_after.isdecimal() else None,
    )
