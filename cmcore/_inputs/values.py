"""The input rules for values: what each entry of one operand says, and whether it is valid."""

from __future__ import annotations

import math

from cmcore._inputs.ops import BatchOps, Reading
from cmcore._inputs.shapes import GROUP, MASK, PREDS, TARGETS, WEIGHTS
from cmcore._model.arrays import Array
from cmcore._model.classes import Classes
from cmcore._model.spec import NOTHING_IGNORED, Ignore, Spec

_FLOAT32_MAX = (2 - 2**-23) * 2.0**127


def read(ops: BatchOps, spec: Spec, operand: int, x: Array, class_axis: int | None) -> Reading:
    """Reads one operand. Only scores that await their cuts keep a class axis, as the last."""
    if operand == MASK:
        return Reading(None, None, ignored=~ops.cast(x, ops.xp.bool))
    if operand == WEIGHTS:
        weights = ops.as_float(x)
        return Reading(weights, (weights >= 0) & (weights < math.inf), raw=weights)
    if operand == PREDS and spec.cuts is not None:
        return _read_scores(ops, x, class_axis)
    if class_axis is None:
        return read_labels(ops, x, *label_rules(spec, operand))
    scores = _comparable(ops, x)
    if operand == PREDS:
        return Reading(*ops.argmax(scores, class_axis))
    return _read_one_hot(ops, spec, scores, class_axis)


def label_rules(spec: Spec, operand: int) -> tuple[Classes, Ignore]:
    classes = spec.groups if operand == GROUP and spec.groups else spec.classes
    return classes, spec.ignore if operand == TARGETS else NOTHING_IGNORED


def integer_range(dtype: str, wide_bits: int) -> tuple[int, int]:
    """The lowest and highest label that can be read from a dtype."""
    if dtype == "bool":
        return 0, 1
    bits = wide_bits if "float" in dtype else int(dtype.partition("int")[2])
    return (0, 2**bits - 1) if dtype.startswith("u") else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def as_signed(value: int, bits: int) -> int:
    """What an unsigned value becomes in a signed integer of its width."""
    return value - (1 << bits) if value >= 1 << (bits - 1) else value


def read_labels(ops: BatchOps, x: Array, classes: Classes, ignore: Ignore) -> Reading:
    # Everything is compared after widening, and only with constants that the dtype can hold.
    xp, dtype = ops.xp, ops.dtype_name(x)
    wide, bits = ops.wide_integer()
    lowest, highest = integer_range(dtype, bits)
    whole = None
    if "float" in dtype:
        x = x if dtype == "float64" else ops.cast(x, xp.float32)
        whole = (xp.floor(x) == x) & (x >= float(lowest)) & (x < float(highest + 1))
    numbers = ops.cast(x if whole is None else xp.where(whole, x, 0.0), wide)

    if classes.values is None:
        position, valid = numbers, (numbers >= 0) & (numbers < classes.size)
    else:
        held = [(v, i) for i, v in enumerate(classes.values) if lowest <= v <= highest]
        position, valid = _look_up(ops, numbers, sorted((as_signed(v, bits), i) for v, i in held))

    ignored = None
    for value in ignore.values:
        if lowest <= value <= highest:
            ignored = either(ignored, numbers == as_signed(value, bits))
    if whole is not None:
        valid = valid & whole
        ignored = None if ignored is None else ignored & whole
        if ignore.nan:
            ignored = either(ignored, xp.isnan(x))
    return Reading(position, valid, ignored, raw=x)


def either(a: Array | None, b: Array | None) -> Array | None:
    return b if a is None else a if b is None else a | b


def _look_up(ops: BatchOps, numbers: Array, pairs: list[tuple[int, int]]) -> tuple[Array, Array]:
    xp = ops.xp
    if not pairs:
        return numbers, numbers != numbers
    keys = ops.constant([key for key, _ in pairs], numbers.dtype, numbers)
    positions = ops.constant([position for _, position in pairs], numbers.dtype, numbers)
    place = ops.count_reached(keys[1:], numbers) if len(pairs) > 1 else xp.zeros_like(numbers)
    return ops.gather(positions, place), ops.gather(keys, place) == numbers


def _comparable(ops: BatchOps, x: Array) -> Array:
    """Scores in a dtype that every framework can compare, with their order kept."""
    dtype = ops.dtype_name(x)
    if dtype.startswith("float8"):
        return ops.cast(x, ops.xp.float32)
    if dtype == "bool":
        return ops.cast(x, ops.xp.uint8)
    return ops.as_float(x) if dtype in ("uint16", "uint32", "uint64") else x


def _read_one_hot(ops: BatchOps, spec: Spec, x: Array, axis: int) -> Reading:
    xp = ops.xp
    position, has_no_nan = ops.argmax(x, axis)
    top = xp.max(x, axis=axis, keepdims=True)
    winners = xp.sum(ops.cast((x == top) & (x > 0), position.dtype), axis=axis)
    valid = winners == 1 if has_no_nan is None else (winners == 1) & has_no_nan
    ignored = None
    for ignored_position in spec.ignored_positions:
        ignored = either(ignored, valid & (position == ignored_position))
    if spec.ignore.nan and has_no_nan is not None:
        ignored = either(ignored, ~has_no_nan)
    return Reading(position, valid, ignored)


def _read_scores(ops: BatchOps, x: Array, class_axis: int | None) -> Reading:
    xp, dtype = ops.xp, ops.dtype_name(x)
    is_narrow = "float" in dtype and dtype != "float64"
    scores = ops.cast(x, xp.float32) if is_narrow else ops.as_float(x)
    if class_axis is None:
        return Reading(scores, ~xp.isnan(scores))
    scores = xp.moveaxis(scores, class_axis, -1)
    return Reading(scores, ~xp.any(xp.isnan(scores), axis=-1))


def apply_cuts(ops: BatchOps, spec: Spec, scores: Array, label_axis: int | None) -> Array:
    """How many of its thresholds each score reaches."""
    xp, cuts = ops.xp, list(spec.cuts or ())
    if scores.dtype == xp.float32:
        cuts = [_round_up_to_float32(cut) for cut in cuts]
    if len(cuts) == 1:
        return ops.cast(scores >= cuts[0], ops.wide_integer()[0])
    table = ops.constant(cuts, scores.dtype, scores)
    if label_axis is None:
        return ops.count_reached(table, scores)
    by_label = along_axis(ops, table, label_axis, len(scores.shape))
    return ops.cast(scores >= by_label, ops.wide_integer()[0])


def along_axis(ops: BatchOps, vector: Array, axis: int, rank: int) -> Array:
    return ops.xp.reshape(vector, tuple(-1 if other == axis else 1 for other in range(rank)))


def _round_up_to_float32(cut: float) -> float:
    """A float32 score reaches `cut` exactly when it reaches this."""
    if abs(cut) > _FLOAT32_MAX:
        return math.inf if cut > 0 else -_FLOAT32_MAX
    step = 2.0 ** max(math.frexp(cut)[1] - 24, -149)
    return math.ceil(cut / step) * step
