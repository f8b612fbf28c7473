"""From settings to a pod's size. No I/O and no clock. Read `size.py` beside docs/sizing.md."""

from webhook.model.notes import Note, Reason
from webhook.settings.parse import Settings
from webhook.sizing.pod import PreparedPod, prepare
from webhook.sizing.result import Result
from webhook.sizing.size import size
from webhook.sizing.without_node.growth import size_without_node

__all__ = ["Note", "PreparedPod", "Reason", "Result", "Settings", "prepare", "size", "size_without_node"]
