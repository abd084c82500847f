"""TensorFlow."""

from cmcore._backend.backend import Backend
from cmcore._backend.counters import Readout
from cmcore_backends.tensorflow_adapter import namespace
from cmcore_backends.tensorflow_adapter.arrays import TensorFlowArrays
from cmcore_backends.tensorflow_adapter.counters import (
    TensorFlowCounters,
    TensorFlowState,
    sum_over_replicas,
)
from cmcore_backends.tensorflow_adapter.keeper import ByIdentity, TensorFlowKeeper
from cmcore_backends.tensorflow_adapter.ops import TensorFlowOps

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
