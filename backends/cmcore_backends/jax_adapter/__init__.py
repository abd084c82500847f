"""JAX, with sums over its processes and over the mapped axes of a step."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from cmcore._core.tally import State, Tally
from cmcore._core.tracing import CONTAINERS
from cmcore._engine.backend import Backend, Place, Readout, Transport
from cmcore_backends.jax_adapter import wide
from cmcore_backends.jax_adapter.arrays import OPS, JaxArrays
from cmcore_backends.jax_adapter.counters import JaxCounters, JaxKeeper, JaxReadout, JaxState

_ARRAYS = JaxArrays()
_COUNTERS, _READOUT = JaxCounters(OPS, _ARRAYS), JaxReadout(_ARRAYS)


class JaxTransport(Transport):
    takes_groups = False

    def __init__(self, readout: Readout) -> None:
        self._readout = readout

    def is_active(self) -> bool:
        return bool(jax.distributed.is_initialized() and jax.process_count() > 1)

    def gather_bytes(self, data: bytes, group: Any, near: Place | None = None) -> list[bytes]:
        gathered = multihost_utils.process_allgather(np.frombuffer(data, np.uint32))
        return [row.tobytes() for row in np.asarray(gathered)]

    def sum(self, counts: State | Tally, group: Any) -> Tally:
        tally = counts if isinstance(counts, Tally) else self._readout.download(counts)
        all_counts, witnesses = (
            # As bytes, since JAX would narrow 64-bit numbers without a word.
            [np.frombuffer(data, x.dtype) for data in self.gather_bytes(x.tobytes(), group)]
            for x in (tally.counts, tally.witness)
        )
        return Tally(tally.spec, np.sum(all_counts, 0), np.max(witnesses, 0))


def sum_over_axis(state: State, axis_name: Any) -> State:
    if axis_name is None:
        raise TypeError("all_reduce needs the name of a mapped axis for a JAX state")
    witness = jax.lax.pmax(state.witness, axis_name)
    return JaxState(state.spec, wide.psum(state.words, axis_name), witness)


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
