"""Sums counts over processes. Every rank takes the same steps, so none is left waiting."""

from __future__ import annotations

import hashlib
import os
from typing import Any

from cmcore._core import stored
from cmcore._core.combining import Traits, meaning, spec_of_sum
from cmcore._core.spec import Spec, changed
from cmcore._core.tally import State, Tally, any_nested
from cmcore._engine.backend import Backend, Place, Transport
from cmcore._engine.holder import Holder, Share
from cmcore._engine.reads import check, check_tally
from cmcore._engine.registry import backend_named, backend_of, imported_frameworks, place_of
from cmcore._engine.stores import anchor
from cmcore._engine.sums import convert, is_summed_on_host, sum_of_tallies


def all_reduce(holder: Holder, group: Any) -> Holder:
    """The checked sum: in the holder's place, or if it has none yet, where the sum arrives."""
    # The transport cannot depend on the counts' framework: a rank without batches has none.
    carrier, transport = _active_transport(group)
    if transport is None:
        holder.check()
        return holder.copy()
    spec = holder.options
    place = place_of(anchor(spec, *holder.location()))
    traits, any_grows = _exchange_options(spec, place, transport, group)
    nested = transport.gather_bytes(str(holder.router.is_nested)[:4].encode(), group, place)
    share, is_repeated = _exchange_shares(holder, place, transport, group)
    if is_repeated:
        holder = holder.copy()
        holder.reset()
    if any_grows:
        total = holder.beside(_sum_of_gathered(holder, place, transport, group))
    else:
        total = holder.beside(_sum_of_states(holder, traits, carrier, transport, group))
    total.router.is_nested = any_nested(
        {b"True": True, b"None": None}.get(x, False) for x in nested
    )
    total.share = None if place.spans_processes else share
    return total


def _exchange_shares(
    holder: Holder, place: Place, transport: Transport, group: Any
) -> tuple[Share, bool]:
    """That of the new sum, and whether an earlier rank brings the same sum as this one has."""
    token, number, content = os.urandom(8), bytes(8), bytes(8)
    if holder.share is not None:
        number = holder.share.number.to_bytes(8)
        cells = b"".join(x.tobytes() for x in holder.tally().cells.gathered())
        content = hashlib.sha256(cells).digest()[:8] if holder.share.is_all else token
    answers = transport.gather_bytes(token + number + content, group, place)
    first_with: dict[bytes, bytes] = {}
    for answer in answers:
        if any(answer[8:16]) and first_with.setdefault(answer[8:16], answer)[16:] != answer[16:]:
            raise ValueError(
                "these counts came from all_reduce and have changed since, so another sum would "
                "hold their samples once for each rank; go on counting in the original"
            )
    is_repeated = number in first_with and not first_with[number].startswith(token)
    return Share(int.from_bytes(answers[0][:8])), is_repeated


def _sum_of_gathered(holder: Holder, place: Place, transport: Transport, group: Any) -> Tally:
    parts = [holder.tally()]
    if not place.spans_processes:  # counts of global arrays already are the sum
        gathered = _gather(stored.to_bytes(parts[0]), transport, group, place)
        parts = list(map(stored.from_bytes, gathered))
    total = sum_of_tallies(parts, holder.options)
    check_tally(total)
    return total


def _sum_of_states(
    holder: Holder, traits: list[Traits], carrier: Backend | None, transport: Transport, group: Any
) -> State:
    state = holder.snapshot()
    backend, place, whole = backend_of(state), place_of(state), spec_of_sum(state.spec, traits)

    def summed(part: State, spec: Spec) -> State:
        part = convert(part, spec, backend, place.device)
        if not place.spans_processes:
            sent = part if backend is carrier else backend.readout.download(part)
            total = transport.sum(sent, group)
            if holder.is_placed or isinstance(total, Tally):
                total = convert(total, spec, backend, place.device)
            part = total
        check(part)
        return part

    if len({x.skips for x in traits}) > 1:  # raises everywhere what a strict rank holds
        strict, is_strict = changed(whole, on_invalid="raise"), state.spec.on_invalid == "raise"
        summed(state if is_strict else backend.counters.empty(strict, place.device), strict)
    return summed(state, whole)


def _gather(mine: bytes, transport: Transport, group: Any, place: Place) -> list[bytes]:
    sizes = transport.gather_bytes(len(mine).to_bytes(8), group, place)
    lengths = [int.from_bytes(size) for size in sizes]
    padded = transport.gather_bytes(mine.ljust(-(-max(lengths) // 4) * 4), group, place)
    return [theirs[:length] for theirs, length in zip(padded, lengths, strict=True)]


def _active_transport(group: Any) -> tuple[Backend, Transport] | tuple[None, None]:
    for backend in map(backend_named, imported_frameworks()):
        transport = backend.transport
        if transport and transport.is_active() and (group is None or transport.takes_groups):
            return backend, transport
    if group is not None:
        raise ValueError("group= is a torch.distributed process group, which is not initialised")
    return None, None


def _exchange_options(
    spec: Spec, place: Place, transport: Transport, group: Any
) -> tuple[list[Traits], bool]:
    """Each rank's traits, and whether any grows with the data, if their counts may be combined."""
    agreed = meaning(spec) | ({"groups": "auto"} if spec.finds_groups else {})
    fingerprint = hashlib.sha256(repr((agreed, place.spans_processes)).encode())
    flags = bytes([*Traits.of(spec), is_summed_on_host(spec)])
    answers = transport.gather_bytes(flags + fingerprint.digest(), group, place)
    if others := [rank for rank, seen in enumerate(answers) if seen[4:] != answers[0][4:]]:
        raise ValueError(
            f"the counts cannot be summed: ranks {others} differ from rank 0 in their kind, "
            "classes, groups, thresholds, ignored classes or keep_samples, or in having counted "
            f"global arrays (here the classes are {spec.reported.describe()})"
        )
    return [Traits(*map(bool, seen[:3])) for seen in answers], any(seen[3] for seen in answers)
