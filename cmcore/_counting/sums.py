"""Moves states, and adds them up under the rule of `cmcore._model.combining`."""

from __future__ import annotations

from cmcore._backend.backend import Backend
from cmcore._backend.registry import backend_of, place_of
from cmcore._counting.checks import check, is_readable
from cmcore._model.arrays import Device
from cmcore._model.combining import check_combinable, spec_of_sum
from cmcore._model.spec import Spec
from cmcore._model.state import State, Tally, check_total


def convert(counts: State | Tally, spec: Spec, backend: Backend, device: Device) -> State:
    """The same counts under `spec`, in a given place. It may share their memory."""
    if not isinstance(counts, Tally):
        place = place_of(counts)
        is_in_place = (place.framework, place.device) == (backend.name, device)
        if is_in_place and counts.spec.weighted == spec.weighted:
            return backend.counters.wrap(spec, counts.words, counts.witness)
        counts = backend_of(counts).readout.download(counts)
    return backend.counters.upload(counts.under(spec), device)


def reconcile(a: State, b: State) -> Spec:
    """The spec of their sum, or an error if they have none."""
    mine, theirs = a.spec, b.spec
    check_combinable(mine, theirs)
    if (mine.weighted, mine.on_invalid) == (theirs.weighted, theirs.on_invalid):
        return mine
    if not (is_readable(a) and is_readable(b)):
        raise ValueError("traced or stacked states must agree in weighted and on_invalid")
    if mine.on_invalid != theirs.on_invalid:
        check(a)
        check(b)
    return spec_of_sum(mine, theirs.weighted, theirs.on_invalid == "skip")


def add_up(a: State, b: State, backend: Backend, device: Device) -> State:
    """The sum in a given place. It consumes `a`."""
    spec = reconcile(a, b)
    a, b = convert(a, spec, backend, device), convert(b, spec, backend, device)
    if not spec.weighted and is_readable(a) and _rough_total(a) + _rough_total(b) > 2.0**62:
        check_total(*(backend.readout.view(state).cells for state in (a, b)))
    return backend.counters.merge(a, b, consume=True)


def _rough_total(state: State) -> float:
    backend = backend_of(state)
    return float(backend.ops.xp.sum(backend.readout.rounded(state)))
