"""Sums a state over processes. Every rank takes the same steps, so none is left waiting."""

from __future__ import annotations

import hashlib
from typing import Any

from cmcore._backend.backend import Backend
from cmcore._backend.registry import backend_named, backend_of, imported_frameworks, place_of
from cmcore._backend.transport import Transport
from cmcore._counting.checks import check
from cmcore._counting.sums import convert
from cmcore._model.combining import meaning, spec_of_sum
from cmcore._model.presets import changed
from cmcore._model.spec import Spec
from cmcore._model.state import State, Tally


def all_reduce(state: State, group: Any, is_placed: bool) -> State:
    """The checked sum: in the state's place, or if it has none yet, where the sum arrives."""
    # The transport cannot depend on the state's framework: a rank without batches has none.
    carrier, transport = _active_transport()
    if group is not None and (transport is None or not transport.takes_groups):
        raise ValueError("group= is a torch.distributed process group, which is not initialised")
    if transport is None:
        check(state)
        return state
    backend, place, own = backend_of(state), place_of(state), state.spec
    weighted, lenient = _exchange_options(state, transport, group)

    def summed(part: State, spec: Spec) -> State:
        part = convert(part, spec, backend, place.device)
        if not place.spans_processes:  # counts of global arrays already are the sum
            sent = part if backend is carrier else backend.readout.download(part)
            total = transport.sum(sent, group)
            if is_placed or isinstance(total, Tally):
                total = convert(total, spec, backend, place.device)
            part = total
        check(part)
        return part

    if any(lenient) and not all(lenient):  # raises everywhere what a strict rank holds
        strict = changed(spec_of_sum(own, any(weighted), False), on_invalid="raise")
        is_strict = own.on_invalid == "raise"
        summed(state if is_strict else backend.counters.empty(strict, place.device), strict)
    return summed(state, spec_of_sum(own, any(weighted), any(lenient)))


def _active_transport() -> tuple[Backend, Transport] | tuple[None, None]:
    for backend in map(backend_named, imported_frameworks()):
        if backend.transport is not None and backend.transport.is_active():
            return backend, backend.transport
    return None, None


def _exchange_options(
    state: State, transport: Transport, group: Any
) -> tuple[list[int], list[int]]:
    """Whether each rank is weighted, and whether it skips, if their counts may be combined."""
    spec = state.spec
    fingerprint = hashlib.sha256(repr((meaning(spec), place_of(state).spans_processes)).encode())
    flags = bytes([spec.weighted, spec.on_invalid == "skip", 0, 0])
    answers = transport.gather_bytes(flags + fingerprint.digest(), group, place_of(state))
    if others := [rank for rank, seen in enumerate(answers) if seen[4:] != answers[0][4:]]:
        raise ValueError(
            f"the counts cannot be summed: ranks {others} differ from rank 0 in their kind, "
            "classes, groups, thresholds, ignored classes or store, or in having counted global "
            f"arrays (here the classes are {spec.reported.describe()})"
        )
    return [seen[0] for seen in answers], [seen[1] for seen in answers]
