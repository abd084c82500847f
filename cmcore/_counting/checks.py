"""Reports the samples that were counted aside, on an accelerator or in traced code."""

from __future__ import annotations

from cmcore._backend.registry import backend_of, on_host
from cmcore._inputs.advice import late_error
from cmcore._model.spec import INVALID_BINS
from cmcore._model.state import State, Tally


def side_counts(state: State) -> list[int]:
    return [round(count) for count in backend_of(state).readout.to_numpy(state, state.spec.cells)]


def invalid_count(state: State) -> int:
    sides = side_counts(state)
    return sum(sides[side] for side in INVALID_BINS)


def check(state: State) -> None:
    if state.spec.on_invalid == "raise" and invalid_count(state):
        raise late_error(state.spec, side_counts(state), on_host(state.witness).tolist())


def is_readable(state: State) -> bool:
    """Whether it is one state, not a stack, whose values Python can look at now."""
    return backend_of(state).arrays.is_readable(state.witness) and len(state.witness.shape) == 1


def check_tally(tally: Tally) -> None:
    sides = [round(count) for count in tally.sides]
    if tally.spec.on_invalid == "raise" and any(sides[side] for side in INVALID_BINS):
        raise late_error(tally.spec, sides, tally.witness.tolist())
