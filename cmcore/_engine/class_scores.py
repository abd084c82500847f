"""Turns the scores of exclusive classes into those that a sweep compares with its thresholds."""

from __future__ import annotations

import contextlib
import math
from typing import cast

import numpy as np

from cmcore._core.arrays import Array
from cmcore._core.spec import Spec
from cmcore._core.tracing import python_is_traced
from cmcore._engine.host_values import read_on_host
from cmcore._engine.locate import aligned_reader
from cmcore._engine.on_host import diagnose
from cmcore._engine.registry import backend_for, backend_named, is_on_host, on_host
from cmcore._engine.routes import is_text, prepare
from cmcore._engine.shapes import PREDS, TARGETS, Batch, KnownAxis, Placement, arrange
from cmcore._engine.values import BatchOps, Reading, as_real, either

_TOP_INVALID, TOP_IGNORED = -1, -2  # in place of whether the top label is right


def changes_every_batch(spec: Spec) -> bool:
    return spec.top_label or _takes_softmax(spec) or _turns_targets(spec)


def _takes_softmax(spec: Spec) -> bool:
    return spec.table_for_each == "classes" and spec.has_logits


def _turns_targets(spec: Spec) -> bool:
    """A binary sweep has its positive class last, which one-hot targets may have first."""
    return (
        spec.is_sweep
        and spec.one_hot
        and spec.table_for_each is None
        and _positive_column(spec) == 0
    )


def with_swept_scores(spec: Spec, batch: Batch, known_axis: KnownAxis) -> tuple[Batch, int | None]:
    """The batch with scores that a kernel can count, and what its shapes say of the class axis.

    Logits of several classes become each class's log-odds under their softmax. Of two columns,
    a binary sweep takes the positive class's.
    """
    if spec.top_label and batch.preds is not None and batch.targets is not None:
        return _with_top_label(spec, batch, known_axis)
    shape = getattr(batch.preds, "shape", ())  # whose sizes may be symbols, which `in` misses
    may_have_two_columns = spec.table_for_each is None and any(size == 2 for size in shape)
    if not (changes_every_batch(spec) or may_have_two_columns) or batch.targets is None:
        return batch, None
    operands = prepare(batch)
    scores, targets, mask, weights, group = operands
    shapes = [None if x is None else tuple(x.shape) for x in operands]
    arrangement = arrange(spec, shapes, backend_for(scores).ops.dtype_name(scores), known_axis)
    if _turns_targets(spec):
        targets = backend_for(targets).ops.xp.flip(targets, axis=arrangement.target.class_axis)
    if arrangement.pred.class_axis is not None and not is_text(scores):
        scores = _swept_where_they_are(scores, spec, arrangement.pred.class_axis)
    return Batch(scores, targets, mask, weights, group), arrangement.lesson


def _with_top_label(spec: Spec, batch: Batch, known_axis: KnownAxis) -> tuple[Batch, int | None]:
    """Each sample's highest score, and as its target whether that class is right."""
    each, operands = spec.of_batches or spec, prepare(batch)
    shapes = [None if x is None else tuple(x.shape) for x in operands]
    backend = backend_for(operands.preds)
    arrangement = arrange(each, shapes, backend.ops.dtype_name(operands.preds), known_axis)
    are_on_host = [not python_is_traced() and is_on_host(x) for x in (operands[0], operands[1])]
    ops = backend_named("numpy").ops if are_on_host[PREDS] else backend.ops

    def read(operand: int, placement: Placement) -> Reading:
        x = operands[operand]
        if not are_on_host[operand]:
            return aligned_reader(ops, each, operand, ops.dtype_name(x), placement)(x)
        found = read_on_host(
            backend_named("numpy").ops, each, operand, on_host(x), placement.class_axis
        )
        if not are_on_host[PREDS]:
            device = backend.arrays.place(operands.preds).device
            found = Reading(*(y if y is None else backend.arrays.move(y, device) for y in found))
        return aligned_reader(ops, each, operand, None, placement)(found)

    scores, truth = read(PREDS, arrangement.pred), read(TARGETS, arrangement.target)
    with contextlib.nullcontext() if python_is_traced() else np.errstate(all="ignore"):
        top, is_right = _top_label(ops, spec, scores, truth)
    if all(are_on_host) and spec.on_invalid == "raise":
        is_faulty = (is_right == _TOP_INVALID) | (np.isnan(top) & (is_right != TOP_IGNORED))
        if operands.mask is None and is_faulty.any():  # only here can an error quote the classes
            raise diagnose(each, arrangement, operands)
    return Batch(top, is_right, operands.mask, operands.weights, operands.group), arrangement.lesson


def _top_label(ops: BatchOps, spec: Spec, scores: Reading, truth: Reading) -> tuple[Array, Array]:
    xp, rows = ops.xp, cast(Array, scores.value)
    winner = ops.argmax(rows, -1)[0]
    top = xp.max(_log_odds(ops, ops.as_float(rows), -1) if spec.has_logits else rows, axis=-1)
    is_right = ops.cast(winner == truth.value, winner.dtype)
    if truth.invalid is not None:
        is_right = xp.where(truth.invalid, _TOP_INVALID, is_right)
    if (ignored := either(truth.ignored, scores.ignored)) is not None:
        is_right = xp.where(ignored, TOP_IGNORED, is_right)
    return xp.where(scores.invalid, math.nan, top), is_right


def _swept_where_they_are(scores: Array, spec: Spec, axis: int) -> Array:
    if python_is_traced() or not is_on_host(scores):
        return backend_for(scores).ops.fused(_swept, scores, spec, axis)
    # NumPy converts what is on the host, so that all frameworks round alike.
    with np.errstate(all="ignore"):
        swept = _swept(backend_named("numpy").ops, np.asarray(on_host(scores)), spec, axis)
    if not np.ma.isMaskedArray(scores):
        return swept
    hidden = np.ma.getmaskarray(scores)
    return np.ma.array(swept, mask=hidden if spec.table_for_each else hidden.any(axis))


def _swept(ops: BatchOps, scores: Array, spec: Spec, axis: int) -> Array:
    xp = ops.xp
    if spec.table_for_each:
        return _log_odds(ops, ops.as_float(scores), axis)
    rows = xp.moveaxis(as_real(ops, scores, ops.dtype_name(scores)), axis, -1)
    place = _positive_column(spec)
    positive, negative = rows[..., place], rows[..., 1 - place]
    if spec.has_logits:
        return ops.as_float(positive) - ops.as_float(negative)
    if spec.arguments["score_type"] == "raw":
        return xp.where(xp.isnan(negative), math.nan, positive)
    return xp.where(xp.any(~((rows >= 0) & (rows <= 1)), axis=-1), math.nan, positive)


def _positive_column(spec: Spec) -> int:
    """Columns follow the labels as they were given, where the positive class may be first."""
    given = spec.arguments["labels"]
    first = next(iter(given)) if given else 0
    return 0 if spec.arguments["positive"] == (0 if isinstance(first, str) else first) else 1


def _log_odds(ops: BatchOps, logits: Array, axis: int) -> Array:
    """They keep apart what a softmax would round to 1."""
    xp = ops.xp
    below_top = logits - xp.max(logits, axis=axis, keepdims=True)
    is_top = below_top == 0
    lesser = xp.where(is_top, 0.0, xp.exp(below_top))
    rest = xp.sum(lesser, axis=axis, keepdims=True)
    tops = xp.sum(ops.as_float(is_top), axis=axis, keepdims=True)
    return below_top - xp.log(xp.where(is_top, rest + (tops - 1), rest + tops - lesser))
