"""What the input rules ask of an array library, beyond the algebra's needs."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

from cmcore._core.arguments import NOTHING_IGNORED, Ignore
from cmcore._core.arrays import Array, ArrayOps
from cmcore._core.classes import Classes, as_constant
from cmcore._core.spec import Spec
from cmcore._engine.shapes import GROUP, MASK, PREDS, TARGETS, WEIGHTS

_FLOAT32_MAX = (2 - 2**-23) * 2.0**127
FLOAT32_OVERFLOW = (2 - 2**-24) * 2.0**127  # from here on, a number rounds to infinity


class Reading(NamedTuple):
    value: Array | None  # a class position, a weight, or scores that await their thresholds
    invalid: Array | None  # None: no entry is
    ignored: Array | None = None
    raw: Array | None = None  # the numbers to quote in an error
    score: Array | None = None  # the largest along a class axis, if samples are kept


class BatchOps(ArrayOps, ABC):
    """The defaults suit a library with the array API and 64-bit integers."""

    is_eager = False  # if it is, one reader and its tables serve batches of every size

    @abstractmethod
    def dtype_name(self, x: Array) -> str:
        """NumPy's name for the dtype."""

    def wide_integer(self) -> tuple[Any, int]:
        """The dtype of counter indices, and its bits."""
        return self.xp.int64, 64

    def argmax(self, scores: Array, axis: int) -> tuple[Array, Array | None]:
        """Where the first maximum is, and whether there was a NaN (None for integers)."""
        xp = self.xp
        position = self.cast(xp.argmax(scores, axis=axis), self.wide_integer()[0])
        is_float = "float" in self.dtype_name(scores)
        return position, xp.any(xp.isnan(scores), axis=axis) if is_float else None

    def count_reached(self, ascending: Array, x: Array) -> Array:
        """For each entry of `x`, how many of `ascending` are at most it."""
        reached = self.xp.searchsorted(ascending, x, side="right")
        return self.cast(reached, self.wide_integer()[0])

    def clip(self, x: Array, lowest: float, highest: float) -> Array:
        return self.xp.clip(x, lowest, highest)

    def gather(self, table: Array, index: Array) -> Array:
        return table[index]

    def pick(self, rows: Array, index: Array) -> Array:
        """One entry along the last axis of each row."""
        return self.xp.take_along_axis(rows, index[..., None], axis=-1)[..., 0]  # type: ignore[attr-defined]

    def count_true(self, flags: Array) -> Array:
        """Along the last axis."""
        return self.xp.sum(flags, axis=-1)

    def with_sizes_checked(self, readings: dict[int, Reading]) -> dict[int, Reading]:
        """Adds run-time checks for sizes that were unknown when the shapes were arranged."""
        return readings

    def keep(self, values: Sequence[Any], dtype: Any) -> Callable[[Array], Array]:
        """A table for every batch, as a function of an array on the device that wants it."""
        return lambda like: self.constant(values, dtype, like)

    # Eager code may do these in place, if its `confine` gives a new array.

    def confine(self, numbers: Array, size: int) -> tuple[Array, Array | None]:
        """An array that equals `numbers` where they are in 0..size-1, and where they are not."""
        return numbers, (numbers < 0) | (numbers >= size)

    def add_multiple(self, base: Array, x: Array, factor: int) -> Array:
        return base + x * factor

    def overwrite(self, x: Array, where: Array, value: int) -> Array:
        return self.xp.where(where, value, x)

    def fused(self, function: Callable[..., Array], x: Array, *settings: Hashable) -> Array:
        """`function(self, x, *settings)`, compiled if the framework gains by that."""
        return function(self, x, *settings)


Reader: TypeAlias = Callable[[Array], Reading]


def reader(ops: BatchOps, spec: Spec, operand: int, dtype: str, class_axis: int | None) -> Reader:
    """Only scores that await their thresholds or ranks keep a class axis, as the last."""
    if operand == MASK:
        return lambda x: Reading(None, None, ignored=~ops.cast(x, ops.xp.bool))
    if operand == WEIGHTS:
        return lambda x: _read_weights(ops, x)
    if operand == PREDS and spec.thresholds is not None:
        return lambda x: _read_scores(ops, spec, x, dtype, class_axis)
    if class_axis is None:
        classes, ignore = label_rules(spec, operand)
        if classes.values is not None and not ops.is_eager:
            classes = Classes(classes.size, tuple(map(as_constant, classes.values)))
        return (_label_reader if classes.is_whole else _real_reader)(ops, dtype, classes, ignore)
    if operand == PREDS:
        return lambda x: _read_class_scores(ops, spec, _comparable(ops, x, dtype), class_axis)
    ignored = spec.ignored_positions
    return lambda x: _read_one_hot(
        ops, _comparable(ops, x, dtype), class_axis, ignored, spec.ignore.nan
    )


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


def either(a: Array | None, b: Array | None) -> Array | None:
    if a is None or b is None:
        return b if a is None else a
    return a | b


def _label_reader(ops: BatchOps, dtype: str, classes: Classes, ignore: Ignore) -> Reader:
    # Everything is compared after widening, and only with constants that the dtype can hold.
    xp, (wide, bits) = ops.xp, ops.wide_integer()
    lowest, highest = integer_range(dtype, bits)
    ignored_values = [as_signed(v, bits) for v in ignore.values if lowest <= v <= highest]
    find, is_wide = _class_finder(ops, classes, lowest, highest), dtype == f"int{bits}"

    def read_integers(x: Array) -> Reading:
        numbers = x if is_wide else ops.cast(x, wide)
        ignored = None
        for value in ignored_values:
            ignored = either(ignored, numbers == value)
        position, invalid = find(numbers)
        return Reading(position, invalid, ignored, x)

    def read_floats(x: Array) -> Reading:
        x = x if dtype == "float64" else ops.cast(x, xp.float32)
        whole = (xp.floor(x) == x) & (x >= float(lowest)) & (x < float(highest + 1))
        position, invalid, ignored, _, _ = read_integers(xp.where(whole, x, 0.0))
        ignored = None if ignored is None else ignored & whole
        ignored = either(ignored, _ignored_floats(ops, x, ignore.reals, ignore.nan))
        return Reading(position, either(invalid, ~whole), ignored, x)

    return read_floats if "float" in dtype else read_integers


def _real_reader(ops: BatchOps, dtype: str, classes: Classes, ignore: Ignore) -> Reader:
    """For classes such as half stars. Their values are rounded to the labels' own precision."""
    order = sorted(range(classes.size), key=classes.value)
    positions_on = ops.keep(order, ops.wide_integer()[0])
    ascending = [float(classes.value(position)) for position in order]

    def read(x: Array) -> Reading:
        x = as_real(ops, x, dtype)
        keys = ops.constant(ascending, x.dtype, x)
        place = ops.count_reached(keys[1:], x)
        ignored = _ignored_floats(ops, x, [*ignore.values, *ignore.reals], ignore.nan)
        return Reading(ops.gather(positions_on(x), place), ops.gather(keys, place) != x, ignored, x)

    return read


def _ignored_floats(ops: BatchOps, x: Array, values: Sequence[float], nan: bool) -> Array | None:
    ignored = ops.xp.isnan(x) if nan else None
    for value in values:
        if x.dtype != ops.xp.float32:
            ignored = either(ignored, x == float(value))
        elif abs(value) < FLOAT32_OVERFLOW:
            ignored = either(ignored, x == max(min(float(value), _FLOAT32_MAX), -_FLOAT32_MAX))
    return ignored


def as_real(ops: BatchOps, x: Array, dtype: str) -> Array:
    is_narrow = "float" in dtype and dtype != "float64"
    return ops.cast(x, ops.xp.float32) if is_narrow else ops.as_float(x)


def _class_finder(
    ops: BatchOps, classes: Classes, lowest: int, highest: int
) -> Callable[[Array], tuple[Array, Array | None]]:
    """From wide integers, read from a dtype of that range, to positions and where there is none."""
    size, (wide, bits) = classes.size, ops.wide_integer()
    if classes.values is None and lowest == 0 and highest < 2 ** (bits - 1):
        # Narrow unsigned labels, which widening has copied, and which cannot be negative.
        return lambda numbers: (numbers, numbers >= size if size <= highest else None)
    if classes.values is None:
        return lambda numbers: ops.confine(numbers, size)

    first, last = classes.values[0], classes.values[-1]
    is_within = (
        lowest <= first and last <= min(highest, 2 ** (bits - 1) - 1) and highest < 2 ** (bits - 1)
    )
    if is_within and last - first == size - 1 and list(classes.values) == sorted(classes.values):
        return lambda numbers: ops.confine(numbers - first, size)

    held = [(v, i) for i, v in enumerate(classes.values) if lowest <= v <= highest]
    pairs = sorted([(as_signed(value, bits), position) for value, position in held])
    if not pairs:
        return lambda numbers: (ops.xp.zeros_like(numbers), numbers == numbers)
    keys_on = ops.keep([key for key, _ in pairs], wide)
    positions_on = ops.keep([position for _, position in pairs], wide)

    def look_up(numbers: Array) -> tuple[Array, Array]:
        keys, is_single = keys_on(numbers), len(pairs) == 1
        place = ops.xp.zeros_like(numbers) if is_single else ops.count_reached(keys[1:], numbers)
        return ops.gather(positions_on(numbers), place), ops.gather(keys, place) != numbers

    return look_up


def _read_weights(ops: BatchOps, x: Array) -> Reading:
    weights = ops.as_float(x)
    return Reading(weights, ~((weights >= 0) & (weights < math.inf)), raw=weights)


def _comparable(ops: BatchOps, x: Array, dtype: str) -> Array:
    """Scores in a dtype that every framework can compare, with their order kept."""
    if dtype.startswith("float8"):
        return ops.cast(x, ops.xp.float32)
    if dtype == "bool":
        return ops.cast(x, ops.xp.uint8)
    return ops.as_float(x) if dtype in ("uint16", "uint32", "uint64") else x


def _read_one_hot(
    ops: BatchOps, x: Array, axis: int, ignored_positions: Sequence[int], ignores_nan: bool
) -> Reading:
    xp = ops.xp
    position, has_nan = ops.argmax(x, axis)
    top = xp.max(x, axis=axis, keepdims=True)
    winners = xp.sum(ops.cast((x == top) & (x > 0), position.dtype), axis=axis)
    invalid: Array = either(winners != 1, has_nan)
    ignored = has_nan if ignores_nan else None
    for ignored_position in ignored_positions:
        ignored = either(ignored, ~invalid & (position == ignored_position))
    return Reading(position, invalid, ignored)


def _read_scores(
    ops: BatchOps, spec: Spec, x: Array, dtype: str, class_axis: int | None
) -> Reading:
    xp, scores = ops.xp, as_real(ops, x, dtype)
    invalid = ~((scores >= 0) & (scores <= 1)) if spec.checks_range else xp.isnan(scores)
    if class_axis is None:
        return Reading(scores, invalid)
    return Reading(xp.moveaxis(scores, class_axis, -1), xp.any(invalid, axis=class_axis))


def _read_class_scores(ops: BatchOps, spec: Spec, scores: Array, axis: int) -> Reading:
    top = ops.xp.max(scores, axis=axis) if spec.keep_samples else None
    if spec.most_rank is None:
        position, has_nan = ops.argmax(scores, axis)
        return Reading(position, has_nan, score=top)
    rows = _read_rows(ops, scores, axis)
    return Reading(rows.value, rows.invalid, score=top)


def _read_rows(ops: BatchOps, scores: Array, class_axis: int) -> Reading:
    xp, is_float = ops.xp, "float" in ops.dtype_name(scores)
    scores = xp.moveaxis(scores, class_axis, -1)
    return Reading(scores, xp.any(xp.isnan(scores), axis=-1) if is_float else None)


def rank_of(ops: BatchOps, scores: Array, target: Array, most: int) -> Array:
    """How many scores along the last axis come before the target's. Ties go to the lower index."""
    size = scores.shape[-1]
    target = ops.clip(target, 0, size - 1)  # an invalid one may be anything
    own = ops.pick(scores, target)[..., None]
    is_earlier = ops.cast(ops.positions(size, target), target.dtype) < target[..., None]
    is_ahead = (scores > own) | ((scores == own) & is_earlier)
    return ops.clip(ops.cast(ops.count_true(is_ahead), target.dtype), 0, most)


class ThresholdSearch:
    """Says how many of its thresholds each score reaches."""

    def __init__(self, ops: BatchOps, thresholds: Sequence[float], label_axis: int | None) -> None:
        self._ops, self._thresholds, self._label_axis = ops, thresholds, label_axis
        # Whether scores come in float32 depends on their device, so these are made on first use.
        self._rounded: Sequence[float] | None = None
        self._table_on: Any = None

    def reached_by(self, scores: Array) -> Array:
        ops = self._ops
        if self._rounded is None:
            is_narrow = scores.dtype == ops.xp.float32
            rounded = (
                [round_up_to_float32(threshold) for threshold in self._thresholds]
                if is_narrow
                else self._thresholds
            )
            self._table_on = ops.keep(rounded, scores.dtype)
            self._rounded = rounded
        if len(self._rounded) == 1:
            return ops.cast(scores >= self._rounded[0], ops.wide_integer()[0])
        if self._label_axis is None:
            return ops.count_reached(self._table_on(scores), scores)
        by_label = along_axis(ops, self._table_on(scores), self._label_axis, len(scores.shape))
        return ops.cast(scores >= by_label, ops.wide_integer()[0])


def along_axis(ops: BatchOps, vector: Array, axis: int, rank: int) -> Array:
    return ops.xp.reshape(vector, tuple(-1 if other == axis else 1 for other in range(rank)))


def round_up_to_float32(threshold: float) -> float:
    """A float32 score reaches `threshold` exactly when it reaches this."""
    if threshold == -math.inf:
        return threshold
    if abs(threshold) > _FLOAT32_MAX:
        return math.inf if threshold > 0 else -_FLOAT32_MAX
    step = 2.0 ** max(math.frexp(threshold)[1] - 24, -149)
    return math.ceil(threshold / step) * step
