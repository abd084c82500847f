"""Makes operands arrays, and brings them to where the counts are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from cmcore._backend.arrays import Place
from cmcore._backend.registry import (
    backend_for,
    backend_named,
    backend_of,
    holds_numbers,
    on_host,
    place_of,
)
from cmcore._inputs.host_values import as_places, read_on_host
from cmcore._inputs.ops import Reading
from cmcore._inputs.shapes import OPERAND_NAMES, PREDS, WEIGHTS
from cmcore._model.arrays import Array
from cmcore._model.state import State


def prepare(operands: Sequence[Any]) -> list[Any]:
    """Every operand as an array of a framework, of a dtype that can mean something."""
    prepared = []
    for name, x in zip(OPERAND_NAMES, operands, strict=True):
        if x is not None:
            owner = backend_for(x)
            x = owner.arrays.prepare(x)
            if not holds_numbers(x) and not is_text(x):
                dtype = owner.ops.dtype_name(x)
                raise TypeError(f"{name} has dtype {dtype}; it must hold real numbers or text")
        prepared.append(x)
    return prepared


def is_text(x: Array) -> bool:
    return backend_for(x).ops.dtype_name(x).lower().startswith(("str", "bytes", "object"))


def admit(state: State, operands: Sequence[Any]) -> State:
    """The state, if the batch may come to it: nothing leaves an accelerator or a trace unasked."""
    backend, has_global_operand = backend_of(state), False
    for name, x in zip(OPERAND_NAMES, operands, strict=True):
        if x is None:
            continue
        place = backend_for(x).arrays.place(x)
        is_native = place.framework == backend.name
        has_global_operand = has_global_operand or place.spans_processes
        if place.residence == "host" and not (is_native and place.spans_devices):
            continue
        accepted = backend.counters.accept(state, x) if is_native else None
        if accepted is None and place.residence != "host":
            raise _elsewhere(name, place, place_of(state))
        state = state if accepted is None else accepted
    if place_of(state).spans_processes and not has_global_operand:
        raise ValueError(
            "these counts are shared by several processes, so a batch must be a global array too"
        )
    return state


def _elsewhere(name: str, operand: Place, counts: Place) -> ValueError:
    framework, device = operand.framework, operand.device
    return ValueError(
        f"{name} is a {'traced ' if operand.residence == 'traced' else ''}{framework} array"
        f"{'' if device is None else f' on {device}'}, but the counts are in "
        f"{counts.framework} on {counts.device}; move them with "
        f"cm = cm.to({framework!r}{'' if device is None else f', {str(device)!r}'}), "
        "or create them there with framework= and device="
    )


def bring(state: State, operand: int, x: Array, class_axis: int | None) -> Array | Reading:
    """An operand on the state's device. What would not arrive whole is read on the host first."""
    backend, device = backend_of(state), place_of(state).device
    arrays = backend.arrays
    if backend_for(x) is backend and not is_text(x):
        return x if arrays.place(x).residence == "device" else arrays.move(x, device)
    x = on_host(x)
    if operand == WEIGHTS:
        backend.counters.check_weights(x)
    if type(x) is np.ndarray and arrays.holds(x.dtype, device):
        return arrays.move(x, device)
    if operand == PREDS and class_axis is not None and state.spec.most_rank is not None:
        x = as_places(x, class_axis)
    reading = read_on_host(backend_named("numpy").ops, state.spec, operand, x, class_axis)
    return Reading(*(None if part is None else arrays.move(part, device) for part in reading))
