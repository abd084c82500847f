"""PyTorch."""

import array_api_compat.torch
import torch.utils._pytree as pytree

from cmcore._engine.backend import Backend, Readout
from cmcore_backends.torch_adapter.counters import TorchCounters, TorchKeeper, TorchState
from cmcore_backends.torch_adapter.ops import TorchArrays, TorchOps
from cmcore_backends.torch_adapter.transport import TorchTransport

_OPS, _ARRAYS = TorchOps(array_api_compat.torch), TorchArrays()
_COUNTERS = TorchCounters(_OPS, _ARRAYS)
_TRANSPORT = TorchTransport(_COUNTERS)
BACKEND = Backend(
    "torch", _OPS, _ARRAYS, _COUNTERS, Readout(_ARRAYS), TorchKeeper(), _TRANSPORT, _TRANSPORT.sum
)

pytree.register_pytree_node(
    TorchState,
    lambda state: ([state.words[0], state.witness], state.spec),
    lambda leaves, spec: (lambda counts, witness: TorchState(spec, (counts,), witness))(*leaves),
)
