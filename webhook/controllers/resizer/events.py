"""One Event for each cause on each pod."""

import zlib

from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError
from webhook.cluster.kinds import ApiKind
from webhook.controllers.pacing import is_transient, timestamp
from webhook.model.names import STATUS
from webhook.model.notes import one_line
from webhook.model.objects import Meta, Object
from webhook.resize.holds import Hold, Holds
from webhook.resize.pod import MANAGER

EVENTS = ApiKind("Event", "events", "v1", Object)
SKIPPED = "skipped"
MESSAGE_WIDTH = 1024
_PASSING = (Hold.NO_NODE, Hold.NOT_BOUND, Hold.IN_PROGRESS)


def news_of(meta: Meta, holds: Holds) -> dict[str, str]:
    """The messages that the pod's owner should see, by cause."""
    news: dict[str, str] = {}
    if Hold.OPTED_OUT not in holds:
        news = {
            hold: f"{hold}: {hold.explained(detail)}"
            for hold, detail in holds.items()
            if hold not in _PASSING
        }
    status = meta.annotations.get(STATUS, "")
    if status.startswith(SKIPPED):
        news.pop(Hold.BAD_SETTING, None)
        news[SKIPPED] = (
            f"the webhook left this pod as declared ({status}); remove that cause, then recreate the pod"
        )
    return news


async def tell(client: Client, meta: Meta, cause: str, message: str) -> None:
    """The name follows from the pod and the cause, so a second one is turned down, from any leader."""
    now, suffix = timestamp(), zlib.crc32(f"{meta.uid} {cause}".encode())
    event = {
        "metadata": {"name": f"{meta.name[:240].rstrip('.-')}.{suffix:08x}"},
        "involvedObject": {
            "apiVersion": "v1",
            "kind": "Pod",
            "namespace": meta.namespace,
            "name": meta.name,
            "uid": meta.uid,
        },
        "type": "Warning",
        "reason": "NotSized" if cause == SKIPPED else "NotResized",
        "message": one_line(message, MESSAGE_WIDTH),
        "source": {"component": MANAGER},
        "reportingComponent": MANAGER,
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        await client.create(EVENTS, event, meta.namespace)
    except ApiError as error:
        if error.status != 409 and is_transient(error):
            raise
