"""Moves counts, and adds them up under the rule of `cmcore._model.combining`."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from cmcore._backend.backend import Backend
from cmcore._backend.registry import backend_of, place_of
from cmcore._counting.checks import check, check_tally, is_readable, rough_total
from cmcore._meaning.lining_up import with_groups_lined_up
from cmcore._model.arrays import Device
from cmcore._model.combining import Traits, check_combinable, spec_of_sum
from cmcore._model.presets import changed
from cmcore._model.spec import Spec
from cmcore._model.state import State
from cmcore._model.tally import NEAR_LIMIT, Tally, check_total


def convert(counts: State | Tally, spec: Spec, backend: Backend, device: Device) -> State:
    """The same counts under `spec`, in a given place. It may share their memory."""
    if not isinstance(counts, Tally):
        place = place_of(counts)
        is_in_place = (place.framework, place.device) == (backend.name, device)
        is_alike = (counts.spec.weighted, counts.spec.store) == (spec.weighted, spec.store)
        if is_in_place and is_alike:
            return backend.counters.wrap(spec, counts.words, counts.witness)
        counts = backend_of(counts).readout.download(counts)
    return backend.counters.upload(counts.under(spec).as_dense(), device)


def reconcile(a: State, b: State) -> Spec:
    """The spec of their sum, or an error if they have none."""
    mine, theirs = a.spec, b.spec
    check_combinable(mine, theirs)
    if Traits.of(mine) == Traits.of(theirs):
        return mine
    if not (is_readable(a) and is_readable(b)):
        raise ValueError(
            "traced or stacked states must agree in weighted and on_invalid, and in store"
        )
    if mine.on_invalid != theirs.on_invalid:
        check(a)
        check(b)
    return spec_of_sum(mine, [Traits.of(theirs)])


def add_up(a: State, b: State, backend: Backend, device: Device) -> State:
    """The sum in a given place. It consumes `a`."""
    spec = reconcile(a, b)
    a, b = convert(a, spec, backend, device), convert(b, spec, backend, device)
    if not spec.weighted and is_readable(a) and rough_total(a) + rough_total(b) > NEAR_LIMIT:
        check_total(*(backend.readout.view(state).cells.amounts for state in (a, b)))
    return backend.counters.merge(a, b, consume=True)


def is_summed_on_host(spec: Spec) -> bool:
    """Whether a sum needs more than the counters: what grows with the data, or its exactness."""
    return spec.growing_option is not None or spec.arguments.get("exact_for") is not None


def sum_of_tallies(parts: Sequence[Tally], options: Spec | None = None) -> Tally:
    """New counts, with the options of the first part unless others are given."""
    if parts[0].spec.finds_groups and all(part.spec.groups for part in parts):
        parts = with_groups_lined_up(parts)
    first = parts[0].spec
    for part in parts:
        check_combinable(first, part.spec)
    first = first if options is None else changed(options, groups=first.arguments["groups"])
    spec = spec_of_sum(first, [Traits.of(part.spec) for part in parts])
    for part in parts if spec.on_invalid == "skip" else ():
        check_tally(part)
    total = functools.reduce(Tally.plus, [part.under(spec) for part in parts])
    if spec.is_sweep:
        is_exact = all(part.is_exact_sweep or not part.scored for part in parts)
        is_exact = is_exact and any(part.is_exact_sweep for part in parts)
        total = total.under(changed(spec, exact_for=total.scored if is_exact else None))
    return total if len(parts) > 1 else total.copy()
