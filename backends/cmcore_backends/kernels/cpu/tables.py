"""What the C code looks labels and scores up in. Each is made once for a spec."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from cmcore._core.arrays import HostArray
from cmcore._core.spec import BAD_GROUP, BAD_PRED, BAD_TARGET, IGNORED, SPARE, Spec
from cmcore._engine.shapes import GROUP, PREDS, TARGETS
from cmcore._engine.values import label_rules
from cmcore_backends.kernels.layout import dense_table, even_density, rounded_cuts

# These mirror csrc/plan.h.
NO_CUTS, _ONE_CUT, _LABEL_CUTS, _EVEN_CUTS, _ANY_CUTS, _GUIDED_CUTS = range(6)
BAD_CODES = {TARGETS: BAD_TARGET - SPARE, PREDS: BAD_PRED - SPARE, GROUP: BAD_GROUP - SPARE}
_NEGATIVE_CODES = np.arange(-SPARE, 0, dtype=np.int32)

_BLOCK = 1024
_MOST_HASH_BITS = 18
_GUIDED_SIZES, _LONGEST_GUIDE = range(8, 2**15), 2**20
_WIDEST_PAIRS = 256  # values from the lowest to the highest


class Span(NamedTuple):
    """The values that hold an operand's classes, and how to get from there to positions."""

    lowest: int
    highest: int
    lookup_start: int = 0
    hash: int = 0
    hash_shift: int = 0


def label_tables(spec: Spec) -> tuple[dict[int, Span], bytes]:
    """A span for each operand whose labels the kernel can read, and the lookup of them all."""
    spans, parts, length = {}, [], 0
    for operand, bad in BAD_CODES.items():
        classes = label_rules(spec, operand)[0]
        if not classes.is_whole or (operand == GROUP and spec.groups is None):
            continue
        values = np.arange(1) if classes.values is None else np.array(classes.values)
        lowest = int(values.min())
        if (np.diff(values) == 1).all():
            spans[operand] = Span(lowest, lowest + classes.size - 1)
            continue
        highest = int(values.max())
        if (dense := dense_table(classes)) is not None:
            parts += [_NEGATIVE_CODES, np.where(dense[1] < 0, np.int32(bad), dense[1])]
            spans[operand] = Span(lowest, highest, length + SPARE)
        elif highest - lowest < 2**31 and (hashed := _hashed(values - lowest, bad)) is not None:
            parts += [_NEGATIVE_CODES, hashed[0]]
            spans[operand] = Span(lowest, highest, length + SPARE, *hashed[1:])
        length = sum(part.size for part in parts)
    return spans, b"".join(part.tobytes() for part in parts)


def whole_lookup(spec: Spec) -> tuple[bytes, int, int]:
    """The lookup, where its last table starts, and how wide that is if it is one of pairs."""
    (spans, lookup), size = spec.derived(label_tables), spec.classes.size
    if spec.is_multilabel:
        positions = np.arange(spec.tables + _BLOCK, dtype=np.int32) % spec.tables
        return lookup + positions.tobytes(), len(lookup) // 4, 0
    span = spans.get(TARGETS)
    is_plain = spec.shape == (1, size, size) and spec.thresholds is None and spec.streams == 1
    if not (is_plain and span and span.lookup_start and span.highest - span.lowest < _WIDEST_PAIRS):
        return lookup, 0, 0
    places = np.full(span.highest - span.lowest + 1, -1)
    places[np.array(spec.classes.values) - span.lowest] = np.arange(size)
    pairs = np.where(places[:, None] < 0, spec.cells + BAD_PRED, places[:, None] * size + places)
    pairs[:, places < 0] = spec.cells + BAD_TARGET
    table = np.append(pairs, spec.cells + IGNORED).astype(np.int32)
    return lookup + table.tobytes(), len(lookup) // 4, places.size


def _hashed(offsets: HostArray, bad: int) -> tuple[HostArray, int, int] | None:
    """Pairs of (offset, position), under a multiplier that gives each a place of its own."""
    keys = np.concatenate([_NEGATIVE_CODES, offsets.astype(np.int32)])
    positions = np.arange(-SPARE, offsets.size)
    bits = min(2 * keys.size.bit_length(), _MOST_HASH_BITS)
    if keys.size**2 > 4 << bits:
        return None
    for multiplier in np.random.default_rng(0).integers(2**32, size=200, dtype=np.uint32) | 1:
        places = keys.view(np.uint32) * multiplier >> (32 - bits)
        if np.unique(places).size == keys.size:
            pairs = np.full((1 << bits, 2), bad, np.int32)
            pairs[places] = np.stack([keys, positions], 1)
            return pairs.ravel(), int(multiplier), 32 - bits
    return None


def cut_table(spec: Spec, fits_float: bool) -> tuple[int, bytes]:
    """The kind of cuts, and the cuts as csrc/cuts.h wants them."""
    if spec.score_thresholds is None:
        return NO_CUTS, b""
    cuts = rounded_cuts(spec.score_thresholds, fits_float)
    if cuts.size == 1 or spec.has_threshold_for_each_label:
        return _ONE_CUT if cuts.size == 1 else _LABEL_CUTS, cuts.tobytes()
    if (density := even_density(cuts)) is not None:
        return _EVEN_CUTS, cuts.tobytes() + density.tobytes()
    if fits_float and cuts.size in _GUIDED_SIZES and (guide := _guide(cuts.tobytes())) is not None:
        return _GUIDED_CUTS, np.append(cuts, np.float32(np.nan)).tobytes() + guide.tobytes()
    padding = np.full((1 << cuts.size.bit_length()) - 1 - cuts.size, np.nan, cuts.dtype)
    return _ANY_CUTS, cuts.tobytes() + padding.tobytes()


@functools.lru_cache(maxsize=8)  # for a loop that makes a new sweep for each epoch
def _guide(packed: bytes) -> HostArray | None:
    """Splits the float32 values into ranges, in each of which at most one cut is in doubt.

    The entry at a float's top 16 bits is `start << 5 | shift`. The one at `start` plus its low
    bits, so shifted, is how many cuts all of its range reach. None if that would be too long.
    """
    cuts, heads, tails = np.frombuffer(packed, np.float32), np.zeros(2**16, np.uint32), []
    waiting, length = np.arange(2**16, dtype=np.uint32), 2**16
    for shift in range(16, -1, -1):
        if length + (waiting.size << 16 - shift) > _LONGEST_GUIDE:
            return None
        firsts = (waiting << 16)[:, None] + np.arange(0, 2**16, 1 << shift, dtype=np.uint32)
        ends = np.stack([firsts, firsts + ((1 << shift) - 1)]).view(np.float32)
        ends[np.isnan(ends)] = np.copysign(np.inf, ends[np.isnan(ends)])
        least, most = np.searchsorted(cuts, [ends.min(0), ends.max(0)], "right")
        is_fine = (most - least <= 1).all(axis=1)
        starts = length + (np.arange(is_fine.sum()) << 16 - shift)
        heads[waiting[is_fine]] = starts << 5 | shift
        tails.append(least[is_fine].ravel().astype(np.uint32))
        waiting, length = waiting[~is_fine], length + tails[-1].size
    return np.concatenate([heads, *tails])
