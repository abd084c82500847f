"""The Triton kernel, which checks and counts a batch in one launch. Programs take tiles in turn.

A launch gives only integers, so that Triton has no tensors to look into.
"""

import triton
import triton.language as tl

from cmcore._core import spec
from cmcore_backends.kernels.triton import counters, scans, tiles, values
from cmcore_backends.kernels.triton.locate import locate

_IGNORED = tl.constexpr(spec.IGNORED)
_SPARE = tl.constexpr(spec.SPARE)


@triton.jit
def _write(
    record: tl.tuple, place: tl.tensor, is_inside: tl.tensor, entry: tl.tuple, FORM: tl.constexpr
) -> None:
    code, weight, score = entry
    code = counters.real_index(code, record[3], FORM)
    tl.store(tiles.pointer_to(record[0], tl.int64) + place, code, is_inside)
    if FORM.is_weighted:
        tl.store(tiles.pointer_to(record[1], tl.float64) + place, weight, is_inside)
    if FORM.keeps_scores:
        tl.store(tiles.pointer_to(record[2], tl.float32) + place, score.to(tl.float32), is_inside)


@triton.jit
def _add_samples(own: tl.tuple, index: tl.tensor, weight: tl.tensor, FORM: tl.constexpr) -> None:
    if FORM.tiles.width > 1:
        counters.add_reduced(own, index, weight if FORM.is_weighted else None, FORM)
    else:
        counters.add(own, index, weight if FORM.is_weighted else None, FORM)


@triton.jit
def _count_classwise(own: tl.tuple, located: tl.tuple, FORM: tl.constexpr) -> None:
    """The rows are TP, FP and FN. A miss adds to two of them."""
    start, pred, target, weight, _ = located
    is_counted, is_miss = start < FORM.cells, pred != target
    of_target = start + target + tl.where(is_miss, 2 * FORM.shape[2], 0)
    _add_samples(own, tl.where(is_counted, of_target, start), weight, FORM)
    of_pred = start + FORM.shape[2] + pred
    _add_samples(own, tl.where(is_counted & is_miss, of_pred, FORM.cells + _SPARE), weight, FORM)


@triton.jit
def _sweep_classes(
    running: tl.tuple, chunk: tl.tensor, first: tl.tensor, given: tl.tuple, FORM: tl.constexpr
) -> tl.tuple:
    """Each score adds to its class's table. Only a sample's first reaches its side counter."""
    into, cuts, start, target, weight, place = given
    classes, score = scans.classes_from(first, FORM), chunk.to(FORM.cuts.real)
    row = values.cuts_reached(score, cuts, classes, FORM.cuts)
    cell = start + classes.to(FORM.index) * (2 * FORM.shape[1])
    cell += 2 * row + (classes == target).to(tl.int32)
    index = tl.where(start < FORM.cells, cell, tl.where(classes == 0, start, FORM.cells + _SPARE))
    weight, _ = tl.broadcast(weight, chunk)
    if FORM.record is None:
        index = tl.where(classes < FORM.tables, index, FORM.cells + _SPARE)
        counters.add(into, index, weight if FORM.is_weighted else None, FORM)
    else:
        is_inside = (start != FORM.cells + _SPARE) & (classes < FORM.tables)
        _write(into, place + classes, is_inside, (index, weight, score), FORM)
    return running


@triton.jit
def _enter(
    into: tl.tuple,
    located: tl.tuple,
    place: tl.tensor,
    preds: tl.tuple,
    tile: tl.tuple,
    cuts: tl.tensor,
    FORM: tl.constexpr,
) -> None:
    """Adds a located tile to the counters, or writes it to its `place` in the record."""
    fate, _, target, weight, score = located
    if FORM.streams == "each class":
        given = (
            into,
            cuts,
            scans.across(fate, FORM),
            scans.across(target, FORM),
            scans.across(weight, FORM),
            scans.across(place, FORM),
        )
        scans.scan(_sweep_classes, (cuts,), given, preds, tile, FORM.preds, FORM)
    elif FORM.record is not None:
        _write(into, place, tiles.is_inside(tile, FORM), (fate, weight, score), FORM)
    elif FORM.streams == "classwise":
        _count_classwise(into, located, FORM)
    else:
        _add_samples(into, fate, weight, FORM)


@triton.jit
def count_kernel(
    addresses: tl.tuple,  # of the five operands
    outputs: tl.tuple,  # the counts; or a record's codes, weights and scores
    witness: tl.tensor,
    tables: tl.tuple,  # for the labels of preds, targets and groups; the cuts; the cache's tags
    strides: tl.tuple,  # of the operands and of the record
    sizes: tl.tuple,  # of a plane and a row; tiles in a plane and in all; groups; unused cells
    fold: tl.tensor,  # a mask for indices, with which the self-check makes do with few counters
    FORM: tl.constexpr,
) -> None:
    batch = (
        (addresses[0], strides[0]),
        (addresses[1], strides[1]),
        (addresses[2], strides[2]),
        (addresses[3], strides[3]),
        (addresses[4], strides[4]),
    )
    first, end, step = tl.program_id(0), sizes[3].to(tl.int32), tl.num_programs(0)
    if FORM.record is None:
        own = counters.opened(outputs[0], tables[4], fold, FORM)
        for number in range(first, end, step):
            tile = tiles.tile_at(number, sizes, FORM)
            located = locate(batch, tile, tables, sizes[4], None, FORM)
            _enter(own, located, located[0], batch[0], tile, tables[3], FORM)
        saw_invalid = counters.close(own, sizes[5], FORM)
    else:
        record = outputs[0], outputs[1], outputs[2], sizes[5]
        is_invalid = tl.zeros([FORM.tiles.samples], tl.int1)
        for number in range(first, end, step):
            tile = tiles.tile_at(number, sizes, FORM)
            located = locate(batch, tile, tables, sizes[4], None, FORM)
            place = tiles.offsets(strides[5], tile, FORM.record, FORM)
            _enter(record, located, place, batch[0], tile, tables[3], FORM)
            is_invalid |= (located[0] > FORM.cells + _IGNORED) & tiles.is_inside(tile, FORM)
        saw_invalid = tl.max(is_invalid.to(tl.int32)) > 0

    if saw_invalid:  # a second look, so that valid batches pay nothing for the witness
        for number in range(first, end, step):
            locate(batch, tiles.tile_at(number, sizes, FORM), tables, sizes[4], witness, FORM)
