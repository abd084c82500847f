"""How large a tile is. The numbers follow the estimates for an H100, and only change the speed."""

from __future__ import annotations

from collections.abc import Sequence

from cmcore_backends.kernels.triton.form import VECTOR_BYTES, Access, Tiles

LARGEST_TILE = 2**14


def tiles_for(operands: Sequence[Access], records: bool) -> Tiles:
    scanned = [x for x in operands if x.classes]
    widest = max(x.item_size for x in scanned or operands)
    if not scanned:
        each = 4 if records else {1: 32, 2: 16, 4: 8, 8: 4}[widest]
        return Tiles(512 * each, 1, 1, 16)
    classes, vector = scanned[0].classes, max(x.vector for x in scanned)
    if not any(x.classes_adjoin for x in scanned):
        if classes > 256:
            return Tiles(128, 16, 4, 16)
        return Tiles(512 * min(VECTOR_BYTES // widest, 4), 1, 4, 16)
    each = min(VECTOR_BYTES // widest, 8)
    if classes >= 16_384:
        return Tiles(1, 1024 * each, 4, 32)
    lanes = min(_power_of_two(classes // vector) // 4, 32)
    width = max(lanes, 1) * vector
    return Tiles(max(min(512 * each // width, 512), 512 // max(lanes, 1)), width, 4, 16)


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()
