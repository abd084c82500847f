"""Moves counts, and adds them up under the rule of `cmcore._core.combining`."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from cmcore._core.arrays import Device
from cmcore._core.combining import (
    Traits,
    check_combinable,
    first_difference,
    lined_up,
    spec_of_sum,
    with_groups_lined_up,
)
from cmcore._core.spec import Spec, changed
from cmcore._core.tally import NEAR_LIMIT, State, Tally, check_total
from cmcore._engine.backend import Backend
from cmcore._engine.reads import check, check_tally, is_readable, rough_total
from cmcore._engine.registry import backend_of, place_of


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
    """Whether a sum needs more than the counters."""
    lapsing = [spec.arguments[name] for name in spec.kind.lapsing_options]
    return spec.growing_option is not None or any(x is not None for x in lapsing)


def sum_of_tallies(parts: Sequence[Tally], options: Spec | None = None) -> Tally:
    """New counts, with the options of the first part unless others are given."""
    if parts[0].spec.finds_groups and all(part.spec.groups for part in parts):
        parts = with_groups_lined_up(parts)
    first = parts[0].spec
    if any(first_difference(first, x.spec) for x in parts) and not any(
        first_difference(first, x.spec, ("thresholds",)) for x in parts
    ):
        parts = lined_up(parts)  # which exact sweeps can be, since they know their scores
        first, options = parts[0].spec, None
    for part in parts:
        check_combinable(first, part.spec)
    first = first if options is None else changed(options, groups=first.arguments["groups"])
    spec = spec_of_sum(first, [Traits.of(part.spec) for part in parts])
    for part in parts if spec.on_invalid == "skip" else ():
        check_tally(part)
    total = functools.reduce(Tally.plus, [part.under(spec) for part in parts])
    total = spec.kind.derived(total, parts)
    return total if len(parts) > 1 else total.copy()
