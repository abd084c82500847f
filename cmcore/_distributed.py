"""Sums a state over processes. Every rank takes the same steps, so none is left waiting."""

from __future__ import annotations

import hashlib
from typing import Any

from cmcore._spec import Spec
from cmcore._state import State
from cmcore_backends import adapter_named, imported_frameworks


def all_reduce(state: State, group: Any) -> State:
    # The transport cannot depend on the state's framework: a rank without batches has none.
    adapters = map(adapter_named, imported_frameworks())
    transport = next((adapter for adapter in adapters if adapter.is_distributed()), None)
    if group is not None and (transport is None or transport.name != "torch"):
        raise ValueError("group= is a torch.distributed process group, which is not initialised")
    if transport is None:
        return state

    is_global = state.adapter.spans_processes(state.witness)
    fingerprints = transport.all_gather_bytes(_fingerprint(state.spec, is_global), group)
    if others := [rank for rank, seen in enumerate(fingerprints) if seen != fingerprints[0]]:
        raise ValueError(
            f"the counts cannot be summed: ranks {others} differ from rank 0 in their classes, "
            "groups, thresholds, ignored classes, store, weighted or on_invalid, or in having "
            f"counted global arrays (here the classes are {state.spec.reported.describe()})"
        )
    # Counts of arrays that span the processes already are the sum.
    return state if is_global else transport.all_reduce(state, group)


def _fingerprint(spec: Spec, is_global: bool) -> bytes:
    meaning = (spec.kind, spec.classes, spec.groups, spec.store, spec.cuts, spec.ignored_positions)
    return hashlib.sha256(
        repr((meaning, spec.weighted, spec.on_invalid, is_global)).encode()
    ).digest()
