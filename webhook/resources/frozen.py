"""The base of the values that the pure layers pass around."""

from typing import dataclass_transform

import msgspec


@dataclass_transform(frozen_default=True)
class Frozen(msgspec.Struct, frozen=True, cache_hash=True, gc=False):
    """mypyc drops the keywords of a class that it compiles, so compiled modules inherit them from here."""
