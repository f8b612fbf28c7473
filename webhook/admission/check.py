"""Warns about a workload or a policy as it is applied, where a person sees the warning."""

import logging
from collections.abc import Sequence

from webhook.admission.patch import warnings_of
from webhook.admission.wire import NotAReviewError, Reader, allow, read_envelope
from webhook.cluster.kinds import POLICIES
from webhook.model.objects import SizingPolicy, Workload
from webhook.model.state import ClusterState
from webhook.sizing import Note, Reason
from webhook.sizing.lint import policy_notes, workload_notes
from webhook.sizing.result import MAX_NOTES
from webhook.telemetry.metrics import CHECKS

log = logging.getLogger(__name__)

_read_workload, _read_policy = Reader(Workload), Reader(SizingPolicy)


def check(body: bytes, state: ClusterState) -> bytes:
    envelope = read_envelope(body)
    try:
        notes = _notes(body, envelope.kind.kind, state)
        outcome = "warned" if notes else "clean"
    except NotAReviewError as error:
        notes, outcome = [Note(Reason.UNREADABLE, f"cannot read the object: {error}")], "warned"
    except Exception:
        log.exception("internal error; the object is admitted unchecked")
        notes, outcome = [Note(Reason.INTERNAL_ERROR, "not checked: internal error; see our log")], "error"
    CHECKS.labels(outcome).inc()
    return allow(envelope.uid, warnings=warnings_of(notes[:MAX_NOTES]))


def _notes(body: bytes, kind: str, state: ClusterState) -> Sequence[Note]:
    if kind == POLICIES.name:
        policy = _read_policy(body).object
        return policy_notes(policy.spec) if policy else ()
    request = _read_workload(body)
    if request.object is None:
        return ()
    request.object.kind = kind or request.object.kind
    return workload_notes(request.object, request.namespace or request.object.metadata.namespace, state)
