"""Native arrays of each framework. A missing framework fails its tests; nothing is skipped."""

import importlib
import os

import numpy as np

from benchmarks.devices import device_name, put

FRAMEWORKS = os.environ.get("CMCORE_TEST_FRAMEWORKS", "numpy,torch,tensorflow,jax").split(",")
# `python -m tests.gpu` sets "cuda", or "rehearsal" for the CPU in the role of a GPU.
SETTING = os.environ.get("CMCORE_TEST_DEVICE", "cpu")
IS_ACCELERATED = SETTING != "cpu"
DEVICE = "cuda" if SETTING == "cuda" else "cpu"

ROUTES = [(name, "kernel") for name in FRAMEWORKS]
ROUTES += [(name, "portable") for name in FRAMEWORKS if name == "torch" or not IS_ACCELERATED]
ROUTES += [] if IS_ACCELERATED else [("numpy", "plain")]


class Backend:
    def __init__(self, name):
        self.name = name
        self.module = importlib.import_module(name)
        self.place = {"framework": name}
        if IS_ACCELERATED and name != "numpy":
            self.place["device"] = device_name(name, DEVICE)
        self.tolerance = 1e-5 if name == "jax" else 1e-12

    def __repr__(self):
        return self.name

    def __call__(self, values, dtype=None):
        if values is None:
            return None
        if dtype == "bfloat16":
            import ml_dtypes

            if self.name == "torch":
                return self(values, "float32").bfloat16()
            dtype = ml_dtypes.bfloat16
        array = np.array(values, dtype)
        if IS_ACCELERATED:
            return put(self.name, array, DEVICE)
        if self.name == "torch":
            return self.module.from_numpy(array)
        if self.name == "tensorflow":
            return self.module.constant(array)
        return self.module.numpy.asarray(array) if self.name == "jax" else array

    def owns(self, x):
        if self.name == "numpy":
            return isinstance(x, np.ndarray | np.generic)
        return isinstance(x, self.module.Array if self.name == "jax" else self.module.Tensor)

    def update(self, accumulator, preds, targets, **others):
        others = {name: self(x) for name, x in others.items()}
        accumulator.update(self(preds), self(targets), **others)
        if IS_ACCELERATED:  # where an update never raises for a value
            accumulator.check()
        return accumulator

    def close(self, actual, expected):
        assert self.owns(actual)
        assert tuple(actual.shape) == np.shape(expected)
        expected = np.asarray(expected, np.float64)
        np.testing.assert_allclose(actual, expected, rtol=self.tolerance, atol=self.tolerance)
