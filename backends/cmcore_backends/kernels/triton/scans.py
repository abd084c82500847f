"""Passes along a class axis: the largest score, the class of a one-hot row, a target's rank.

A pass takes a chunk of classes at a time, and keeps a running result for each place in the chunk.
Threads exchange nothing until the end. With chunks of one class, they never do.
"""

import triton
import triton.language as tl

from cmcore_backends.kernels.triton import tiles


@triton.jit
def across(x: tl.tensor, FORM: tl.constexpr) -> tl.tensor:
    """What each sample has, in a shape that goes with a chunk."""
    if FORM.tiles.width > 1:
        x = x[:, None]
    return x


@triton.jit
def _filled(value: tl.constexpr, TYPE: tl.constexpr, FORM: tl.constexpr) -> tl.tensor:
    if FORM.tiles.width > 1:
        chunk = tl.full([FORM.tiles.samples, FORM.tiles.width], value, TYPE)
    else:
        chunk = tl.full([FORM.tiles.samples], value, TYPE)
    return chunk


@triton.jit
def classes_from(first: tl.tensor, FORM: tl.constexpr) -> tl.tensor:
    if FORM.tiles.width > 1:
        first += tl.arange(0, FORM.tiles.width)[None, :]
    return first


@triton.jit
def _chunk(
    rows: tl.tuple,
    first: tl.tensor,
    IS_LAST: tl.constexpr,
    ACCESS: tl.constexpr,
    FORM: tl.constexpr,
) -> tl.tensor:
    """Past the last class, it has the least value that there is."""
    starts, is_loaded, stride = rows
    classes = classes_from(first, FORM)
    where = starts + classes if ACCESS.classes_adjoin else starts + classes * stride
    if IS_LAST:
        VECTOR: tl.constexpr = ACCESS.vector if ACCESS.classes_adjoin else 1
        END: tl.constexpr = (ACCESS.classes + VECTOR - 1) // VECTOR * VECTOR
        chunk = tl.load(where, is_loaded & (classes < END)).to(ACCESS.compared)
        chunk = tl.where(classes < ACCESS.classes, chunk, ACCESS.least)
    else:
        chunk = tl.load(where, is_loaded).to(ACCESS.compared)
    return chunk


@triton.jit
def scan(
    STEP: tl.constexpr,
    running: tl.tuple,
    given: tl.tuple,
    operand: tl.tuple,
    tile: tl.tuple,
    ACCESS: tl.constexpr,
    FORM: tl.constexpr,
) -> tl.tuple:
    """`running = STEP(running, chunk, its first class, given, FORM)`, for each chunk in turn."""
    WHOLE: tl.constexpr = ACCESS.classes // FORM.tiles.width * FORM.tiles.width
    rows = (
        across(tiles.pointers(operand, tile, ACCESS, FORM), FORM),
        across(tiles.is_loaded(tile, ACCESS, FORM), FORM),
        tiles.class_stride(operand, ACCESS),
    )
    for start in tl.range(0, WHOLE, FORM.tiles.width, loop_unroll_factor=FORM.tiles.unroll):
        first = tl.full([], 0, tl.int32) + start
        running = STEP(running, _chunk(rows, first, False, ACCESS, FORM), first, given, FORM)
    if ACCESS.classes > WHOLE:
        last = tl.full([], WHOLE, tl.int32)
        running = STEP(running, _chunk(rows, last, True, ACCESS, FORM), last, given, FORM)
    return running


@triton.jit
def _larger(best: tl.tensor, chunk: tl.tensor) -> tl.tensor:
    """A NaN stays."""
    if chunk.dtype.is_floating():
        best = tl.maximum(best, chunk, propagate_nan=tl.PropagateNan.ALL)
    else:
        best = tl.maximum(best, chunk)
    return best


@triton.jit
def _keep_largest(
    running: tl.tuple, chunk: tl.tensor, first: tl.tensor, given: tl.tuple, FORM: tl.constexpr
) -> tl.tuple:
    best, found_in = running
    return _larger(best, chunk), tl.where(chunk > best, first, found_in)


@triton.jit
def _winner(
    best: tl.tensor, found_in: tl.tensor, ACCESS: tl.constexpr, FORM: tl.constexpr
) -> tl.tuple:
    """The largest value, and its first class or, where there is a NaN, -1."""
    is_nan, position = best != best, classes_from(found_in, FORM)
    if FORM.tiles.width > 1:
        top = tl.max(tl.where(is_nan, ACCESS.least, best), 1)
        position = tl.where(best == top[:, None], position, ACCESS.classes)
        position = tl.min(tl.where(is_nan, -1, position), 1)
    else:
        top, position = best, tl.where(is_nan, -1, position)
    return top, position


@triton.jit
def _total(running: tl.tensor, FORM: tl.constexpr) -> tl.tensor:
    if FORM.tiles.width > 1:
        running = tl.sum(running, 1)
    return running


@triton.jit
def largest(preds: tl.tuple, tile: tl.tuple, FORM: tl.constexpr) -> tl.tuple:
    """As `_winner`."""
    running = _filled(FORM.preds.least, FORM.preds.compared, FORM), _filled(0, tl.int32, FORM)
    best, found_in = scan(_keep_largest, running, (), preds, tile, FORM.preds, FORM)
    return _winner(best, found_in, FORM.preds, FORM)


@triton.jit
def _count_invalid(
    running: tl.tuple, chunk: tl.tensor, first: tl.tensor, given: tl.tuple, FORM: tl.constexpr
) -> tl.tuple:
    is_invalid = chunk != chunk
    if FORM.cuts.checks_range:
        is_class = classes_from(first, FORM) < FORM.preds.classes
        is_invalid |= is_class & ((chunk < 0) | (chunk > 1))
    return (running[0] + is_invalid.to(tl.int32),)


@triton.jit
def invalid_scores(preds: tl.tuple, tile: tl.tuple, FORM: tl.constexpr) -> tl.tensor:
    """How many of a sample's scores are NaN or out of range."""
    running = scan(_count_invalid, (_filled(0, tl.int32, FORM),), (), preds, tile, FORM.preds, FORM)
    return _total(running[0], FORM)


@triton.jit
def _count_ties(
    running: tl.tuple, chunk: tl.tensor, first: tl.tensor, given: tl.tuple, FORM: tl.constexpr
) -> tl.tuple:
    best, found_in, ties = running
    ties = tl.where(chunk > best, 1, ties + (chunk == best).to(tl.int32))
    best, found_in = _keep_largest((best, found_in), chunk, first, given, FORM)
    return best, found_in, ties


@triton.jit
def one_hot(targets: tl.tuple, tile: tl.tuple, FORM: tl.constexpr) -> tl.tuple:
    """The class, whether the row names just one, and whether the row has a NaN."""
    zeros = _filled(0, tl.int32, FORM)
    running = _filled(FORM.targets.least, FORM.targets.compared, FORM), zeros, zeros
    best, found_in, ties = scan(_count_ties, running, (), targets, tile, FORM.targets, FORM)
    top, position = _winner(best, found_in, FORM.targets, FORM)
    winners = _total(tl.where(best == across(top, FORM), ties, 0), FORM)
    return position, (position >= 0) & (top > 0) & (winners == 1), position < 0


@triton.jit
def _count_ahead(
    running: tl.tuple, chunk: tl.tensor, first: tl.tensor, given: tl.tuple, FORM: tl.constexpr
) -> tl.tuple:
    best, ahead = running
    own, target = given
    is_ahead = tl.where(classes_from(first, FORM) < target, chunk >= own, chunk > own)
    return _larger(best, chunk), ahead + is_ahead.to(tl.int32)


@triton.jit
def rank(preds: tl.tuple, tile: tl.tuple, target: tl.tensor, FORM: tl.constexpr) -> tl.tuple:
    """The largest score, and how many come before the target's or, where there is a NaN, -1."""
    stride = 1 if FORM.preds.classes_adjoin else tiles.class_stride(preds, FORM.preds)
    where = tiles.pointers(preds, tile, FORM.preds, FORM) + target * stride
    own = tl.load(where, tiles.is_inside(tile, FORM)).to(FORM.preds.compared)
    zeros = _filled(0, tl.int32, FORM)
    running = _filled(FORM.preds.least, FORM.preds.compared, FORM), zeros
    given = across(own, FORM), across(target, FORM)
    best, ahead = scan(_count_ahead, running, given, preds, tile, FORM.preds, FORM)
    top, position = _winner(best, zeros, FORM.preds, FORM)
    return top, tl.where(position < 0, -1, tl.minimum(_total(ahead, FORM), FORM.most_rank))
