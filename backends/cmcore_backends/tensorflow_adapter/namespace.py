"""The array API functions of `Namespace`, which TensorFlow has under other names."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from cmcore._core.arrays import Array

bool, float32, float64 = tf.bool, tf.float32, tf.float64
int64, uint8 = tf.int64, tf.uint8

exp, log = tf.exp, tf.math.log
max, sum = tf.reduce_max, tf.reduce_sum
floor, log1p, maximum, sqrt = tf.floor, tf.math.log1p, tf.maximum, tf.sqrt
argmax, broadcast_to, clip, isnan = tf.argmax, tf.broadcast_to, tf.clip_by_value, tf.math.is_nan
concat, expand_dims, reshape, squeeze = tf.concat, tf.expand_dims, tf.reshape, tf.squeeze
stack, zeros_like, matrix_transpose = tf.stack, tf.zeros_like, tf.linalg.matrix_transpose


def arange(length: int) -> Array:
    return tf.range(length, dtype=tf.int64)


def asarray(values: Any, dtype: Any = None) -> Array:
    return tf.convert_to_tensor(values, dtype)


def astype(x: Array, dtype: Any, copy: Any = True) -> Array:
    return tf.cast(x, dtype)


def cumulative_sum(x: Array, axis: int) -> Array:
    return tf.cumsum(x, axis)


def flip(x: Array, axis: int) -> Array:
    return tf.reverse(x, [axis])


def full_like(x: Array, value: float, dtype: Any = None) -> Array:
    return tf.fill(tf.shape(x), tf.constant(value, dtype or x.dtype))


def isdtype(dtype: Any, kind: str) -> Any:
    return {"real floating": dtype.is_floating, "integral": dtype.is_integer}[kind]


def moveaxis(x: Array, source: int, destination: int) -> Array:
    order = list(range(len(x.shape)))
    order.insert(destination % len(order), order.pop(source))
    return tf.transpose(x, order)


def searchsorted(ascending: Array, x: Array, side: str) -> Array:
    # XLA lowers tf.searchsorted to a comparison of every entry with every edge.
    length = ascending.shape[0]
    reached = tf.zeros_like(x, tf.int64)
    for bit in reversed(range(length.bit_length())):
        further = tf.minimum(reached + (1 << bit), length)
        edge = tf.gather(ascending, further - 1)
        reached = tf.where(edge <= x if side == "right" else edge < x, further, reached)
    return reached


def where(condition: Array, a: Any, b: Any) -> Array:
    dtype = (a if tf.is_tensor(a) else b).dtype
    return tf.where(condition, tf.convert_to_tensor(a, dtype), tf.convert_to_tensor(b, dtype))


def any(x: Array, axis: int | None = None, keepdims: Any = False) -> Array:
    return tf.reduce_any(tf.cast(x, tf.bool), axis, keepdims)
