"""While its owner is halted, a new pod gets nothing below what it declares."""

from typing import Final

from webhook.model.names import OVERCOMMITTED
from webhook.model.notes import Note, Reason
from webhook.resources import LIMITS, Key, ResourceProperties
from webhook.sizing.result import Result, with_sizes_and_notes

_HALTED: Final = Note(Reason.HALTED, "nothing is below declared: these settings harmed a pod of its owner")


def not_below_declared(result: Result) -> Result:
    sizes = {name: _at_least(size, result.declared[name]) for name, size in result.wanted.items()}
    return result if sizes == result.wanted else with_sizes_and_notes(result, sizes, [_HALTED])


def _at_least(size: ResourceProperties, declared: ResourceProperties) -> ResourceProperties:
    def is_below(key: Key) -> bool:
        if key[0] is LIMITS and key[1] in OVERCOMMITTED:  # no limit is above any limit
            return bool(size.amount(key)) and not 0 < declared.amount(key) <= size.amount(key)
        return size.amount(key) < declared.amount(key)

    below = [key for key in size.differing(declared) if is_below(key)]
    size = size.taking(below, declared)
    # A declared limit of 0 stands for none, yet the API server refuses a request above it.
    zeros = [key for key in below if key[0] is LIMITS and size.find(key) == 0]
    return size.taking(zeros, ResourceProperties())
