"""Which store suits which counts."""

from __future__ import annotations

import math

from cmcore._backend.backend import Backend
from cmcore._counting.router import Router
from cmcore._counting.routes import Batch
from cmcore._counting.stores.dense import DenseStore
from cmcore._counting.stores.sparse import SparseStore
from cmcore._counting.stores.staged import StagedStore
from cmcore._counting.stores.store import Store
from cmcore._inputs.shapes import TARGETS
from cmcore._model.arrays import Device
from cmcore._model.rearranging import moved
from cmcore._model.spec import MAX_CELLS, Spec
from cmcore._model.state import State
from cmcore._model.tally import Tally

_FEW_CELLS = 2**16  # so few are kept densely, whatever was asked for


def store_for(
    spec: Spec, router: Router, backend: Backend, device: Device, tally: Tally | None, room: int = 0
) -> Store:
    """It owns `tally`. A sparse spec gets a dense store if its cells fit into `room`."""
    if _is_recorded(spec, room):
        return SparseStore(spec, router, backend, device, tally)

    def make() -> State:
        if tally is None:
            return backend.counters.empty(spec, device)
        return backend.counters.upload(tally.as_dense(), device)

    store = dense_store(backend)(spec, router, backend, make)
    if tally is None and isinstance(store, StagedStore):
        store.start_empty()
    return store


def dense_store(backend: Backend) -> type[DenseStore]:
    return StagedStore if backend.keeper.stages else DenseStore


def suited_to(store: Store, batch: Batch) -> Store:
    """A sparse store turns dense once all its cells take less room than one batch's codes."""
    if not isinstance(store, SparseStore):
        return store
    room = math.prod(size or 0 for size in getattr(batch[TARGETS], "shape", ()))
    if _is_recorded(store.spec, room):
        return store
    return store_for(store.spec, store.router, *store.location(), store.view(), room)


def with_more_groups(store: Store, spec: Spec) -> Store:
    if isinstance(store, DenseStore) and _is_recorded(spec, 0):
        return store_for(spec, store.router, *store.location(), moved(store.view(), spec))
    return store.widened(spec)


def _is_recorded(spec: Spec, room: int) -> bool:
    is_large = spec.cells > min(max(room, _FEW_CELLS), MAX_CELLS)
    return spec.keep_samples or (spec.is_sparse and is_large)
