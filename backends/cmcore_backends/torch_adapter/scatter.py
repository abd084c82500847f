"""Adds to counters at many indices. `torch.bincount` would wait for the device twice."""

from __future__ import annotations

from collections.abc import Callable

import torch

from cmcore._model.arrays import Array
from cmcore_backends.torch_adapter import ops

# On an accelerator, samples are spread over copies of the counters, so that few of them
# contend for one address when most fall into a few cells.
_MAX_COPIES = 256
_MAX_SPREAD_COUNTERS = 2**24
_FEWEST_TO_SPREAD = 4096


def scatter_in_place(counts: Array, index: Array, amounts: Array | None) -> None:
    if copies := _copies(counts, index):
        counts.add_(_totals(counts, index, amounts, copies, _add_at))
    else:
        _add_at(counts, index, amounts)


def scattered(counts: Array, index: Array, amounts: Array | None) -> Array:
    if copies := _copies(counts, index):
        return counts + _totals(counts, index, amounts, copies, _added_at)
    return _added_at(counts, index, amounts)


def _add_at(table: Array, index: Array, amounts: Array | None) -> Array:
    if amounts is None:
        return table.scatter_(0, index, 1, reduce="add")
    return table.scatter_add_(0, index, amounts)


def _added_at(table: Array, index: Array, amounts: Array | None) -> Array:
    amounts = table.new_ones(()).expand(index.shape) if amounts is None else amounts
    return table.scatter_add(0, index, amounts)


def _copies(counts: Array, index: Array) -> int:
    """How many scratch copies of the counters to add to; 0 to add to the counters themselves."""
    is_mps = ops.is_mps(counts.device)
    if not is_mps and (counts.is_cpu or index.shape[0] < _FEWEST_TO_SPREAD):
        return 0
    samples, bins = index.shape[0], counts.shape[0]
    copies: int = min(_MAX_COPIES, _MAX_SPREAD_COUNTERS // bins, samples // bins)
    if is_mps:
        if samples >= 2**31:
            raise ValueError("on MPS, one batch may add to fewer than 2^31 counters")
        return max(copies, 1)
    return copies if copies > 1 else 0


def _totals(
    counts: Array, index: Array, amounts: Array | None, copies: int, add: Callable[..., Array]
) -> Array:
    # MPS may scatter through int32, which would cut the counts so far, but holds one batch's.
    dtype = torch.int32 if ops.is_mps(counts.device) else counts.dtype
    table = counts.new_zeros((counts.shape[0], copies), dtype=dtype)
    whole = index.shape[0] // copies * copies

    def part(x: Array | None, start: int, end: int, width: int) -> Array | None:
        return None if x is None else x[start:end].reshape(-1, width)

    table = add(table, part(index, 0, whole, copies), part(amounts, 0, whole, copies))
    if whole < (end := index.shape[0]):
        table = add(table, part(index, whole, end, 1), part(amounts, whole, end, 1))
    return table.sum(1)
