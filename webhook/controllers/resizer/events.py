"""One Event for each owner, cause and settings, however many pods it concerns."""

import zlib

import msgspec

from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError
from webhook.cluster.kinds import ApiKind
from webhook.cluster.retry import is_transient
from webhook.controllers.pacing import timestamp
from webhook.model.halts import owner_of
from webhook.model.live import MANAGER
from webhook.model.notes import one_line
from webhook.model.objects import Meta, Object
from webhook.resize.decision import Decision, Verdict
from webhook.resize.goal import Goal
from webhook.resize.holds import Hold, replace_command

EVENTS = ApiKind("Event", "events", "v1", Object)
MESSAGE_WIDTH = 1024
# These pass by themselves, or have an Event of their own.
_UNTOLD = {
    Hold.NO_NODE,
    Hold.NOT_BOUND,
    Hold.NOT_RUNNING,
    Hold.IN_PROGRESS,
    Hold.NO_ROOM,
    Hold.QUOTA,
    Hold.HALTED,
}
_REASONS = {Hold.HARMED: "Harmed", Hold.OOM_KILLED: "OOMKilled"}


class Notice(msgspec.Struct, frozen=True, gc=False):
    cause: str
    """Equal for notices that are one Event."""
    reason: str
    message: str


def notices_of(decision: Decision, goal: Goal) -> list[Notice]:
    """What the pod's owner should hear, once no more can be done for the pod."""
    meta, result, settings = goal.pod.metadata, goal.result, goal.grounds.settings
    holds = {} if decision.verdict is Verdict.RESIZE or Hold.OPTED_OUT in decision.holds else decision.holds
    notices = []
    if not goal.record.containers:
        causes = [note.message for note in result.notes] if result and not result.sized else []
        if cause := holds.get(Hold.BAD_SETTING) or "; ".join(causes):
            message = f"skipped: pods such as {meta.name} stay as declared: {cause}"
            return [Notice(f"skipped {settings} {cause}", "NotSized", message)]
    for hold, detail in holds.items():
        if hold not in _UNTOLD:
            message = f"{hold}: pod {meta.name}, and perhaps others: {hold.explained(detail)}"
            if hold in _REASONS:
                message += f": {replace_command(meta)}"
            cause = f"{hold} {detail if hold is Hold.BAD_SETTING else settings}"
            notices.append(Notice(cause, _REASONS.get(hold, "NotResized"), message))
    return notices


async def tell(client: Client, pod: Meta, notice: Notice) -> None:
    """The name follows from the owner and the cause, so a second Event is turned down, from any leader."""
    owner, now = owner_of(pod), timestamp()
    suffix = zlib.crc32(f"{owner.uid} {notice.cause}".encode())
    event = {
        "metadata": {"name": f"{owner.name[:240].rstrip('.-')}.{suffix:08x}"},
        "involvedObject": {
            "apiVersion": owner.api_version,
            "kind": owner.kind,
            "namespace": pod.namespace,
            "name": owner.name,
            "uid": owner.uid,
        },
        "type": "Warning",
        "reason": notice.reason,
        "message": one_line(notice.message, MESSAGE_WIDTH),
        "source": {"component": MANAGER},
        "reportingComponent": MANAGER,
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        await client.create(EVENTS, event, pod.namespace)
    except ApiError as error:
        if error.status != 409 and is_transient(error):
            raise
