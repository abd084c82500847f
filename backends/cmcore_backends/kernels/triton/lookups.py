"""The tables that the kernel looks labels, scores and bins up in. Each is made once for a spec."""

from __future__ import annotations

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
import torch

from cmcore._core.arrays import HostArray
from cmcore._core.spec import Spec
from cmcore._engine.values import integer_range, label_rules
from cmcore_backends.kernels.layout import dense_table, even_density, rounded_cuts
from cmcore_backends.kernels.triton.form import CutSearch, Labels, Private

_PLAIN_BYTES, _WEIGHTED_BYTES = 41_000, 36_000  # of shared memory
_FEW_SLOTS = 512
_PRIMES_TO_TRY = 60


class Lookup(NamedTuple):
    values: tuple[float, ...]
    dtype: Any


def _lookup(table: HostArray) -> Lookup:
    return Lookup(tuple(table.tolist()), getattr(torch, table.dtype.name))


def labels_of(spec: Spec, operand: int, dtype: str) -> tuple[Labels, Lookup | None] | None:
    """None for labels that only the portable path reads."""
    classes, ignore = label_rules(spec, operand)
    if not classes.is_whole or ignore.reals:
        return None
    least, most = integer_range(dtype, 64)
    ignored = tuple(value for value in ignore.values if least <= value <= most)
    values = classes.values or range(classes.size)
    lowest, highest = (min(values), max(values)) if classes.values else (0, classes.size - 1)
    low, high = max(lowest, least), min(highest, most)
    if low > high:
        low, high, lowest = 1, 0, 1
    largest = max(map(abs, (low, high, *ignored)))
    if max((high, *ignored)) >= 2**63:
        return None
    is_wide = largest >= 2**31 or dtype in ("int64", "uint64", "uint32")

    def labels(**finding: Any) -> Labels:
        ignores_nan = ignore.nan and "float" in dtype
        bits = 64 if is_wide else 32
        return Labels(bits, low, high, ignored=ignored, ignores_nan=ignores_nan, **finding)

    if (
        low > high
        or isinstance(values, range)
        or values == tuple(range(lowest, lowest + len(values)))
    ):
        return labels(first=low - lowest), None
    if (dense := dense_table(classes)) is not None:
        return labels(has_table=True), _lookup(dense[1][low - lowest :])
    order = np.argsort(values)
    return labels(searched=classes.size), _lookup(np.append(np.array(values)[order], order))


def cuts_of(spec: Spec, is_narrow: bool) -> tuple[CutSearch, Lookup]:
    table = rounded_cuts(spec.score_thresholds or (), is_narrow)
    number, is_flipped = table.size, spec.positive == 0
    if number == 1 or spec.has_threshold_for_each_label:
        kind: Any = "one" if number == 1 else "by label"
    elif (density := even_density(table)) is not None:
        kind, table = "even", np.append(table, density)
    else:
        kind = "any"
    return CutSearch(number, kind, is_narrow, is_flipped, spec.checks_range), _lookup(table)


def private_counters(spec: Spec, has_few_samples: bool) -> tuple[Private, Lookup | None]:
    """And for a cache, the bins that hold a slot from the start."""
    item_size, room = (8, _WEIGHTED_BYTES) if spec.weighted else (4, _PLAIN_BYTES)
    if spec.counters * item_size <= room:
        copies = 1 << min(room // (spec.counters * item_size), 32).bit_length() - 1
        return Private(spec.counters, False, copies if spec.weighted else 1, item_size), None
    most = _FEW_SLOTS if has_few_samples else room // (item_size + 4)
    pinned = np.append(_cells_of_hits(spec, most // 2), np.arange(spec.cells, spec.counters))
    primes = (n for n in range(most, 2, -1) if all(n % d for d in range(2, math.isqrt(n) + 1)))
    slots = max(itertools.islice(primes, _PRIMES_TO_TRY), key=lambda n: np.unique(pinned % n).size)
    tags = np.full(slots, -1, np.int32)
    for bins in (pinned, np.arange(spec.cells, spec.counters)):  # the side counters must win
        tags[bins % slots] = bins
    return Private(slots, True, 1, item_size), _lookup(tags)


def _cells_of_hits(spec: Spec, most: int) -> HostArray:
    """The cells that right predictions go to, unless they are too many."""
    tables, rows, columns = spec.shape
    if spec.table_for_each or spec.is_sweep or tables * columns > most:
        return np.zeros(0, np.int64)
    step = 1 if spec.is_classwise or spec.most_rank else columns + 1
    return (np.arange(tables)[:, None] * (rows * columns) + np.arange(columns) * step).ravel()
