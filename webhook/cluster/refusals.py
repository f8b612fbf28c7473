"""Reads why the API server refused a request."""

from dataclasses import dataclass
from typing import Any

import aiohttp
import msgspec

from webhook.cluster.errors import ApiError, MissingPermissionError
from webhook.cluster.kinds import ApiKind
from webhook.model.objects import Fields, Object


@dataclass(frozen=True)
class ApiCall:
    """A request, as RBAC sees it."""

    verb: str
    kind: ApiKind[Any]
    namespace: str
    name: str | None = None
    subresource: str = ""

    @property
    def resource(self) -> str:
        return f"{self.kind.plural}/{self.subresource}".rstrip("/")

    def access_review(self) -> object:
        """The SelfSubjectAccessReview that asks whether RBAC allows it."""
        attributes = {
            "verb": self.verb,
            "group": self.kind.group,
            "resource": self.kind.plural,
            "subresource": self.subresource,
            "namespace": self.namespace,
            "name": self.name,
        }
        return {"spec": {"resourceAttributes": attributes}}


class _ReviewStatus(Fields):
    allowed: bool = True


class AccessReview(Object):
    status: _ReviewStatus = msgspec.field(default_factory=_ReviewStatus)


ACCESS_REVIEWS = ApiKind(
    "SelfSubjectAccessReview", "selfsubjectaccessreviews", "authorization.k8s.io/v1", AccessReview
)


class _StatusCause(Fields):
    reason: str = ""


class _StatusDetails(Fields):
    kind: str = ""
    causes: tuple[_StatusCause, ...] = ()


class ApiStatus(Fields):
    code: int = 0
    message: str = ""
    details: _StatusDetails = msgspec.field(default_factory=_StatusDetails)


def read_status(body: bytes | msgspec.Raw, response: aiohttp.ClientResponse) -> ApiStatus:
    """Its message is one line, without our credentials, which a gateway may repeat."""
    try:
        status = msgspec.json.decode(body, type=ApiStatus)
    except msgspec.DecodeError:  # a proxy's page, or the plain text of an unknown path
        status = ApiStatus()
    message = status.message or f"{response.status} {response.reason}"
    for header in ("Authorization", "Proxy-Authorization"):
        if secret := response.request_info.headers.get(header, "").partition(" ")[2]:
            message = message.replace(secret, "(hidden)")
    status.message = " ".join(message.split())
    return status


def missing_permission(call: ApiCall, status: ApiStatus) -> MissingPermissionError:
    kind = call.kind
    names = f'resourceNames: ["{kind.own_name}"], ' if kind.own_name else ""
    rule = f'{{apiGroups: ["{kind.group}"], resources: ["{call.resource}"], {names}verbs: ["{call.verb}"]}}'
    return MissingPermissionError(403, f"missing permission: add the RBAC rule {rule} ({status.message})")


def refusal(call: ApiCall, status: ApiStatus, response: aiohttp.ClientResponse) -> ApiError:
    message = status.message
    if response.status == 401:
        message = "the API server does not accept these credentials (401 Unauthorized)"
        if response.url.scheme == "http":
            message = "the server wants credentials (401 Unauthorized), and those are sent over https:// only"
    retry_after = response.headers.get("Retry-After", "")
    return ApiError(
        response.status,
        f"cannot {call.verb} {call.resource}: {message}",
        tuple(cause.reason for cause in status.details.causes),
        float(retry_after) if retry_after.isdecimal() else None,
    )
