"""A program's private counters, which reach the counts in global memory once, at its end.

If the bins are too many, a slot serves the first bin that claims it, and any other bin of that
slot gets global atomics. The side counters and the cells of right predictions hold theirs from the
start. Counters are (the address of the slots, the global counts, a mask for their indices).
"""

import triton
import triton.language as tl

from cmcore._core import spec
from cmcore_backends.kernels.triton import shared_memory
from cmcore_backends.kernels.triton.tiles import pointer_to

_SPARE = tl.constexpr(spec.SPARE)
_FIRST_INVALID = tl.constexpr(spec.INVALID_SIDES[0])


@triton.jit
def opened(counts: tl.tensor, tags: tl.tensor, fold: tl.tensor, FORM: tl.constexpr) -> tl.tuple:
    own, lanes = shared_memory.reserve(FORM.shared_bytes), tl.arange(0, FORM.tiles.threads)
    WORDS: tl.constexpr = FORM.private.tags_at // 4
    for first in range(0, WORDS, FORM.tiles.threads):
        shared_memory.store(own + 4 * tl.minimum(first + lanes, WORDS - 1), tl.zeros_like(lanes))
    if FORM.private.is_cache:
        for first in range(0, FORM.private.slots, FORM.tiles.threads):
            slot = tl.minimum(first + lanes, FORM.private.slots - 1)
            tag = tl.load(pointer_to(tags, tl.int32) + slot)
            shared_memory.store(own + FORM.private.tags_at + 4 * slot, tag)
    tl.debug_barrier()
    return own, pointer_to(counts, tl.float64 if FORM.is_weighted else tl.int64), fold.to(tl.int32)


@triton.jit
def add(counters: tl.tuple, index: tl.tensor, weight: tl.tensor, FORM: tl.constexpr) -> None:
    """`index` must not be repeated among threads. `weight` is None for plain counts."""
    own, counts, fold = counters
    slot, is_private = index, index != FORM.cells + _SPARE
    if FORM.private.is_cache:
        slot = (index.to(tl.uint32) % FORM.private.slots).to(tl.int32)
        is_cached = shared_memory.claim(own + FORM.private.tags_at + 4 * slot, index)
        shared_memory.add_globally(counts + (index & fold), weight, ~is_cached)
        is_private &= is_cached
    if FORM.is_weighted:
        copy = shared_memory.own_lane() % FORM.private.copies
        shared_memory.add(own + 8 * (slot * FORM.private.copies + copy), weight, is_private)
    elif FORM.private.is_cache:
        shared_memory.add(own + 4 * slot, None, is_cached)
    else:
        shared_memory.increment(own + 4 * slot)


@triton.jit
def add_reduced(
    counters: tl.tuple, index: tl.tensor, weight: tl.tensor, FORM: tl.constexpr
) -> None:
    """For samples that several threads have scanned, and so hold. Each goes to one of them."""
    SAMPLES: tl.constexpr = FORM.tiles.samples
    weights_at = counters[0] + FORM.private.size
    indices_at = weights_at + (8 * SAMPLES if FORM.is_weighted else 0)
    shared_memory.store(indices_at + 4 * tl.arange(0, SAMPLES), index)
    if FORM.is_weighted:
        shared_memory.store(weights_at + 8 * tl.arange(0, SAMPLES), weight)
    tl.debug_barrier()
    lanes = tl.arange(0, max(SAMPLES, FORM.tiles.threads))
    handed = shared_memory.load(indices_at + 4 * (lanes % SAMPLES), tl.int32)
    amount = None
    if FORM.is_weighted:
        amount = shared_memory.load(weights_at + 8 * (lanes % SAMPLES), tl.float64)
    tl.debug_barrier()
    add(counters, tl.where(lanes < SAMPLES, handed, FORM.cells + _SPARE), amount, FORM)


@triton.jit
def _amount_in(own: tl.tensor, slot: tl.tensor, FORM: tl.constexpr) -> tl.tensor:
    if FORM.is_weighted:
        amount = tl.zeros(slot.shape, tl.float64)
        for turn in range(FORM.private.copies):
            copy = (slot + turn) % FORM.private.copies  # neighbours start in different banks
            amount += shared_memory.load(own + 8 * (slot * FORM.private.copies + copy), tl.float64)
    else:
        amount = shared_memory.load(own + 4 * slot, tl.int32).to(tl.uint32).to(tl.int64)
    return amount


@triton.jit
def real_index(index: tl.tensor, unused: tl.tensor, FORM: tl.constexpr) -> tl.tensor:
    """The form may have room for more groups than the counts, whose side counters come earlier."""
    if FORM.group is not None:
        index = tl.where(index < FORM.cells, index, index - unused.to(index.dtype))
    return index


@triton.jit
def close(counters: tl.tuple, unused: tl.tensor, FORM: tl.constexpr) -> tl.tensor:
    """Adds them to the counts, and says whether a sample was invalid."""
    own, counts, fold = counters
    tl.debug_barrier()
    for first in range(0, FORM.private.slots, FORM.tiles.threads):
        lanes = first + tl.arange(0, FORM.tiles.threads)
        slot = tl.minimum(lanes, FORM.private.slots - 1)
        index, amount = slot, _amount_in(own, slot, FORM)
        if FORM.private.is_cache:
            index = shared_memory.load(own + FORM.private.tags_at + 4 * slot, tl.int32)
        is_used = (lanes == slot) & (amount != 0) & (index != FORM.cells + _SPARE)
        tl.atomic_add(
            counts + (real_index(index, unused, FORM) & fold), amount, is_used, sem="relaxed"
        )
    invalid = (FORM.cells + _FIRST_INVALID + tl.arange(0, 4)) % FORM.private.slots
    return tl.max(_amount_in(own, invalid, FORM)) > 0
