"""Shared GPUs: cores are a part of one card, or whole cards. A part needs memory, all on that card."""

from typing import Final

from msgspec.structs import replace

from webhook.model.names import CARD, VCUDA_CORE, VCUDA_MEMORY
from webhook.model.notes import Note, Reason
from webhook.resources import ONE, REQUESTS, round_down
from webhook.sizing.inputs import Placement
from webhook.sizing.result import Result, with_sizes_and_notes
from webhook.sizing.rules.repairs import sized_to

_CORES: Final = (REQUESTS, VCUDA_CORE)
_BLOCKS: Final = (REQUESTS, VCUDA_MEMORY)
_ADJUSTED: Final = Note(
    Reason.SHARED_GPU,
    f"{VCUDA_MEMORY} is adjusted: a part of a card needs from 1 block to one card's",
    VCUDA_MEMORY,
)


def round_to_cards(placement: Placement, result: Result) -> Result:
    if VCUDA_CORE not in result.resources and VCUDA_MEMORY not in result.resources:
        return result
    capacity = placement.node.shape.capacity if placement.node else {}
    cards = capacity.get(VCUDA_CORE, 0) // CARD
    blocks_per_card = round_down(capacity.get(VCUDA_MEMORY, 0) // cards, ONE) if cards else 0
    sizes, adjusted = result.wanted.copy(), False
    for name in placement.containers:
        declared = placement.declared[name]
        cores, blocks = sizes[name].amount(_CORES), sizes[name].amount(_BLOCKS)
        if cores != declared.amount(_CORES) and cores > CARD:
            sizes[name] = sized_to(sizes[name], _CORES, round_down(cores, CARD))
        changed = cores != declared.amount(_CORES) or blocks != declared.amount(_BLOCKS)
        if changed and 0 < cores < CARD and blocks_per_card and not ONE <= blocks <= blocks_per_card:
            sizes[name] = sized_to(sizes[name], _BLOCKS, blocks_per_card if blocks > ONE else ONE)
            adjusted = True
    if not adjusted:
        return with_sizes_and_notes(result, sizes)
    return with_sizes_and_notes(
        replace(result, resources=result.resources | {VCUDA_MEMORY}), sizes, [_ADJUSTED]
    )
