"""Settings to budget to split to result. No I/O and no clock; docs/sizing.md gives the rules."""

from webhook.sizing.notes import Note, Reason
from webhook.sizing.result import Result
from webhook.sizing.rules import size
from webhook.sizing.settings import Settings
from webhook.sizing.subject import Subject, prepare
from webhook.sizing.unpinned import size_unpinned

__all__ = ["Note", "Reason", "Result", "Settings", "Subject", "prepare", "size", "size_unpinned"]
