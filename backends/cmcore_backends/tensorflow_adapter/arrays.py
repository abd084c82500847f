"""Where TensorFlow's tensors are, and how they get elsewhere."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from cmcore._backend.arrays import Arrays, Glance, Place
from cmcore._model.arrays import Array, Device
from cmcore_backends.tensorflow_adapter.replicas import local_part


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
