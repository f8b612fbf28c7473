"""Settings to budget to split to result. No I/O and no clock; docs/sizing.md gives the rules."""

from webhook.model.notes import Note, Reason
from webhook.settings.parse import Settings
from webhook.sizing.pod import PreparedPod, prepare
from webhook.sizing.result import Result
from webhook.sizing.rules import size
from webhook.sizing.unpinned import size_without_node

__all__ = ["Note", "PreparedPod", "Reason", "Result", "Settings", "prepare", "size", "size_without_node"]
