"""Turns the scores of exclusive classes into those that a sweep compares with its thresholds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cmcore._backend.registry import backend_for, backend_named, is_on_host, on_host
from cmcore._backend.tracing import python_is_traced
from cmcore._counting.operands import is_text, prepare
from cmcore._inputs.ops import BatchOps
from cmcore._inputs.shapes import PREDS, TARGETS, KnownAxis, arrange
from cmcore._inputs.values import as_real
from cmcore._model.arrays import Array
from cmcore._model.spec import Spec


def changes_every_batch(spec: Spec) -> bool:
    return _takes_softmax(spec) or _turns_targets(spec)


def _takes_softmax(spec: Spec) -> bool:
    return spec.asks == "classes" and spec.has_logits


def _turns_targets(spec: Spec) -> bool:
    """A binary sweep has its positive class last, which one-hot targets may have first."""
    return spec.is_sweep and spec.one_hot and spec.asks is None and _positive_column(spec) == 0


def with_swept_scores(
    spec: Spec, batch: Sequence[Any], known_axis: KnownAxis
) -> tuple[Sequence[Any], int | None]:
    """The batch with scores that a kernel can count, and what its shapes say of the class axis.

    Logits of several classes become each class's log-odds under their softmax. Of two columns,
    a binary sweep takes the positive class's.
    """
    shape = getattr(batch[PREDS], "shape", ())  # whose sizes may be symbols, which `in` misses
    may_have_two_columns = spec.asks is None and any(size == 2 for size in shape)
    if not (changes_every_batch(spec) or may_have_two_columns) or batch[TARGETS] is None:
        return batch, None
    operands = prepare(batch)
    scores, shapes = operands[PREDS], [None if x is None else tuple(x.shape) for x in operands]
    ops = backend_for(scores).ops
    arrangement = arrange(spec, shapes, ops.dtype_name(scores), known_axis)
    if _turns_targets(spec):
        flip = backend_for(operands[TARGETS]).ops.xp.flip
        batch = [scores, flip(operands[TARGETS], axis=arrangement.target.class_axis), *batch[2:]]
    axis = arrangement.pred.class_axis
    if axis is None or is_text(scores):
        return batch, None
    if python_is_traced() or not is_on_host(scores):
        return [ops.fused(_swept, scores, spec, axis), *batch[1:]], arrangement.lesson
    # NumPy converts what is on the host, so that all frameworks round alike.
    with np.errstate(all="ignore"):
        swept = _swept(backend_named("numpy").ops, np.asarray(on_host(scores)), spec, axis)
    if np.ma.isMaskedArray(scores):
        hidden = np.ma.getmaskarray(scores)
        swept = np.ma.array(swept, mask=hidden if spec.asks else hidden.any(axis))
    return [swept, *batch[1:]], arrangement.lesson


def _swept(ops: BatchOps, scores: Array, spec: Spec, axis: int) -> Array:
    xp = ops.xp
    if spec.asks:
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
