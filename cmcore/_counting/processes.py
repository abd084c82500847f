"""Sums a state over processes. Every rank takes the same steps, so none is left waiting."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from typing import Any

from cmcore._backend.arrays import Place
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
    carrier, transport = _active_transport(group)
    if transport is None:
        check(state)
        return state
    backend, place, own = backend_of(state), place_of(state), state.spec
    weighted, lenient = _exchange_options(own, place, transport, group)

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


def all_gather(
    spec: Spec, place: Place, data: Callable[[], bytes], group: Any
) -> list[bytes] | None:
    """Every rank's stored counts, which may differ in size. None in a single process."""
    transport = _active_transport(group)[1]
    if transport is None:
        return None
    _exchange_options(spec, place, transport, group)
    mine = data()
    sizes = transport.gather_bytes(len(mine).to_bytes(8), group, place)
    lengths = [int.from_bytes(size) for size in sizes]
    padded = transport.gather_bytes(mine.ljust(-(-max(lengths) // 4) * 4), group, place)
    return [theirs[:length] for theirs, length in zip(padded, lengths, strict=True)]


def _active_transport(group: Any) -> tuple[Backend, Transport] | tuple[None, None]:
    for backend in map(backend_named, imported_frameworks()):
        transport = backend.transport
        if (
            transport is not None
            and transport.is_active()
            and (group is None or transport.takes_groups)
        ):
            return backend, transport
    if group is not None:
        raise ValueError("group= is a torch.distributed process group, which is not initialised")
    return None, None


def _exchange_options(
    spec: Spec, place: Place, transport: Transport, group: Any
) -> tuple[list[int], list[int]]:
    """Whether each rank is weighted, and whether it skips, if their counts may be combined."""
    fingerprint = hashlib.sha256(repr((meaning(spec), place.spans_processes)).encode())
    flags = bytes([spec.weighted, spec.on_invalid == "skip", 0, 0])
    answers = transport.gather_bytes(flags + fingerprint.digest(), group, place)
    if others := [rank for rank, seen in enumerate(answers) if seen[4:] != answers[0][4:]]:
        raise ValueError(
            f"the counts cannot be summed: ranks {others} differ from rank 0 in their kind, "
            "classes, groups, thresholds, ignored classes or store, or in having counted global "
            f"arrays (here the classes are {spec.reported.describe()})"
        )
    return [seen[0] for seen in answers], [seen[1] for seen in answers]
