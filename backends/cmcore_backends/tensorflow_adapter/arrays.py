"""TensorFlow's array operations, and where its tensors and replicated variables are."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import tensorflow as tf

from cmcore._core.arrays import Array, Device
from cmcore._engine.backend import Arrays, Glance, Place
from cmcore._engine.shapes import PREDS, TARGETS
from cmcore._engine.values import BatchOps, Reading, along_axis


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
        # tf.argmax cannot tell -inf from the lowest finite score, and outside XLA it is slow. So
        # the first class has the highest mark, a NaN a still higher, and one maximum finds both.
        size, rank = scores.shape[axis], len(scores.shape)
        dtype = tf.uint8 if size < 255 else tf.int32
        marks = along_axis(self, tf.cast(size - tf.range(size), dtype), axis % rank, rank)
        is_top = scores == tf.reduce_max(scores, axis, keepdims=True)
        of_nan = tf.cast(tf.math.is_nan(scores), dtype) * (size + 1)
        best = tf.reduce_max(tf.maximum(tf.cast(is_top, dtype) * marks, of_nan), axis)
        best = tf.cast(best, tf.int64)
        return tf.maximum(size - best, 0), best > size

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

        checked = {}
        for operand, reading in readings.items():
            other = leading[PREDS if operand == TARGETS else TARGETS]
            checked[operand] = Reading(*(fitted(x, other) for x in reading))
        return checked


class TensorFlowArrays(Arrays):
    def prepare(self, x: Array) -> Array:
        x = tf.convert_to_tensor(x)
        if x.shape.rank is None:
            raise ValueError("cmcore needs each tensor's rank; give it with tf.ensure_shape")
        if x.dtype == tf.string and not tf.executing_eagerly():
            raise TypeError(
                "text labels cannot be traced; look them up first, as with StringLookup"
            )
        return x

    def glance(self, x: Any) -> Glance | None:
        if not tf.executing_eagerly():
            return None
        place = _eager_place(local_part(x).device)
        if place.residence == "device":
            return (x.dtype, tuple(x.shape), None, 1, place), None
        array = np.asarray(x)
        return (array.dtype, array.shape, array.strides, 1, place), array

    def place(self, x: Array) -> Place:
        device = local_part(x).device
        if not tf.executing_eagerly():
            return Place("tensorflow", device or None, "traced")
        return _eager_place(device)

    def find_device(self, device: Any) -> Device:
        return getattr(device, "name", device)

    def to_numpy(self, x: Array) -> Array:
        return np.asarray(x)

    def move(self, x: Array, device: Device) -> Array:
        if not tf.is_tensor(x):
            x = np.array(x, x.dtype.newbyteorder("="))  # a tensor may share memory with its source
            if tf.executing_eagerly() and (made := tf.convert_to_tensor(x)).device == device:
                return made
        with tf.device(device):
            return tf.identity(x)


@functools.cache
def _eager_place(device: str) -> Place:
    return Place("tensorflow", device, "host" if ":CPU:" in device else "device")


def parts(variable: Array) -> Sequence[Array]:
    """The plain variables behind one that a strategy has replicated."""
    if isinstance(variable, tf.distribute.DistributedValues):
        return cast(Sequence[Array], variable.values)
    return [variable]


def local_part(x: Array) -> Array:
    """The part of a replicated variable that this replica adds to; the first outside a step."""
    if not isinstance(x, tf.distribute.DistributedValues):
        return x
    context = tf.distribute.get_replica_context()
    replica = 0 if context is None else int(tf.get_static_value(context.replica_id_in_sync_group))
    return x.values[replica % len(x.values)]
