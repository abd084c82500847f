"""JAX."""

import jax

from cmcore._backend.backend import Backend
from cmcore._backend.tracing import CONTAINERS
from cmcore_backends.jax_adapter.arrays import JaxArrays
from cmcore_backends.jax_adapter.counters import JaxCounters, JaxKeeper, JaxState
from cmcore_backends.jax_adapter.ops import OPS
from cmcore_backends.jax_adapter.readout import JaxReadout
from cmcore_backends.jax_adapter.transport import JaxTransport, sum_over_axis

_ARRAYS = JaxArrays()
_COUNTERS, _READOUT = JaxCounters(OPS, _ARRAYS), JaxReadout(_ARRAYS)
BACKEND = Backend(
    "jax", OPS, _ARRAYS, _COUNTERS, _READOUT, JaxKeeper(), JaxTransport(_READOUT), sum_over_axis
)

jax.tree_util.register_pytree_node(
    JaxState,
    lambda state: ((*state.words, state.witness), state.spec),
    lambda spec, leaves: JaxState(spec, tuple(leaves[:-1]), leaves[-1]),
)
for _container, (_arrays, _static) in CONTAINERS.items():
    jax.tree_util.register_dataclass(_container, data_fields=_arrays, meta_fields=_static)
