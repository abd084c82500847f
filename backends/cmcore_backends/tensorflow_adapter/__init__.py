"""TensorFlow."""

from cmcore._engine.backend import Backend, Readout
from cmcore_backends.tensorflow_adapter import namespace
from cmcore_backends.tensorflow_adapter.arrays import TensorFlowArrays, TensorFlowOps
from cmcore_backends.tensorflow_adapter.counters import (
    ByIdentity,
    TensorFlowCounters,
    TensorFlowKeeper,
    TensorFlowState,
    sum_over_replicas,
)

__all__ = ["BACKEND", "ByIdentity", "TensorFlowState"]

_OPS, _ARRAYS = TensorFlowOps(namespace), TensorFlowArrays()
_COUNTERS = TensorFlowCounters(_OPS, _ARRAYS)
BACKEND = Backend(
    "tensorflow",
    _OPS,
    _ARRAYS,
    _COUNTERS,
    Readout(_ARRAYS),
    TensorFlowKeeper(_COUNTERS),
    sum_over_replicas=sum_over_replicas,
)
