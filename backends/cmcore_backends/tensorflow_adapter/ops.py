"""TensorFlow's array operations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from cmcore._inputs.ops import BatchOps, Reading
from cmcore._inputs.shapes import PREDS, TARGETS
from cmcore._model.arrays import Array


class TensorFlowOps(BatchOps):
    def constant(self, values: Sequence[Any], dtype: Any, like: Array) -> Array:
        return tf.constant(values, dtype)

    def positions(self, length: int, like: Array) -> Array:
        return self.xp.arange(length)

    def dtype_name(self, x: Array) -> str:
        return str(x.dtype.name)

    def argmax(self, scores: Array, axis: int) -> tuple[Array, Array | None]:
        if not scores.dtype.is_floating:
            return super().argmax(scores, axis)
        # tf.argmax cannot tell -inf from the lowest finite score.
        is_top = scores == tf.reduce_max(scores, axis, keepdims=True)
        return tf.argmax(is_top, axis), tf.reduce_any(tf.math.is_nan(scores), axis)

    def gather(self, table: Array, index: Array) -> Array:
        return tf.gather(table, index)

    def pick(self, rows: Array, index: Array) -> Array:
        return tf.gather(rows, index, axis=-1, batch_dims=len(index.shape))

    def count_true(self, flags: Array) -> Array:
        return tf.reduce_sum(tf.cast(flags, tf.int32), -1)

    def with_sizes_checked(self, readings: dict[int, Reading]) -> dict[int, Reading]:
        # XLA drops assertions, but a broadcast that cannot be made fails everywhere.
        leading = {
            o: next(x for x in (r.invalid, r.ignored, r.value) if x is not None)
            for o, r in readings.items()
        }
        if all(x.shape.is_fully_defined() for x in leading.values()):
            return readings

        def fitted(x: Array, like: Array) -> Array:
            if x is None or len(x.shape) != len(like.shape):
                return x
            return tf.broadcast_to(x, tf.shape(like))

        return {
            operand: Reading(
                *(fitted(x, leading[PREDS if operand == TARGETS else TARGETS]) for x in reading)
            )
            for operand, reading in readings.items()
        }
