"""What single values say: a label's position, and how many cuts a score reaches."""

import triton
import triton.language as tl

from cmcore_backends.kernels.triton.tiles import pointer_to


@triton.constexpr_function
def _bit_length(number: int) -> int:
    return number.bit_length()


@triton.jit
def _reached(ascending: tl.tensor, x: tl.tensor, LENGTH: tl.constexpr) -> tl.tensor:
    """How many of `ascending` are at most `x`."""
    STEPS: tl.constexpr = _bit_length(LENGTH)
    reached = tl.zeros(x.shape, tl.int32)
    for step in tl.static_range(STEPS):
        further = tl.minimum(reached + (1 << (STEPS - 1 - step)), LENGTH)
        reached = tl.where(tl.load(ascending + (further - 1)) <= x, further, reached)
    return reached


@triton.jit
def widened(raw: tl.tensor) -> tl.tensor:
    if raw.dtype.is_floating() and raw.dtype != tl.float64:
        raw = raw.to(tl.float32)
    return raw


@triton.jit
def _as_integer(raw: tl.tensor, LABELS: tl.constexpr) -> tl.tuple:
    """A label as an integer, and whether it is one."""
    if raw.dtype.is_floating():
        END: tl.constexpr = 2.0 ** (LABELS.bits - 1)
        real = widened(raw)
        is_whole = (tl.floor(real) == real) & (real >= -END) & (real < END)
        number = tl.where(is_whole, real, 0.0).to(LABELS.integer)
    else:
        number = raw.to(LABELS.integer)
        is_whole = number >= 0 if raw.dtype == tl.uint64 else tl.full(raw.shape, 1, tl.int1)
    return number, is_whole


@triton.jit
def read_label(raw: tl.tensor, table: tl.tensor, LABELS: tl.constexpr) -> tl.tuple:
    """Its position, whether it has one, and whether it is ignored."""
    number, is_whole = _as_integer(raw, LABELS)
    is_valid = is_whole & (number >= LABELS.lowest) & (number <= LABELS.highest)
    position = (number - LABELS.lowest).to(tl.int32) + LABELS.first
    if LABELS.searched:
        keys = pointer_to(table, tl.int64)
        place = tl.maximum(_reached(keys, number, LABELS.searched) - 1, 0)
        position = tl.load(keys + LABELS.searched + place).to(tl.int32)
        is_valid &= tl.load(keys + place) == number
    elif LABELS.has_table:
        position = tl.load(pointer_to(table, tl.int32) + tl.where(is_valid, position, 0))
        is_valid &= position >= 0
    is_ignored = tl.zeros(raw.shape, tl.int1)
    for i in tl.static_range(len(LABELS.ignored)):
        is_ignored |= is_whole & (number == LABELS.ignored[i])
    if LABELS.ignores_nan:
        is_ignored |= widened(raw) != widened(raw)
    return position, is_valid, is_ignored


@triton.jit
def cuts_reached(
    score: tl.tensor, table: tl.tensor, label: tl.tensor, CUTS: tl.constexpr
) -> tl.tensor:
    """`score` is in the type of the cuts."""
    cuts = pointer_to(table, CUTS.real)
    if CUTS.kind == "one":
        reached = (score >= tl.load(cuts)).to(tl.int32)
    elif CUTS.kind == "by label":
        reached = (score >= tl.load(cuts + label)).to(tl.int32)
    elif CUTS.kind == "even":  # their density follows them, and finds the nearest
        place = (score - tl.load(cuts)) * tl.load(cuts + CUTS.number) + 0.5
        nearest = tl.minimum(tl.where(place > 0, place, 0.0), CUTS.number - 1).to(tl.int32)
        reached = nearest + (score >= tl.load(cuts + nearest)).to(tl.int32)
    else:
        reached = _reached(cuts, score, CUTS.number)
    return 1 - reached if CUTS.is_flipped else reached
