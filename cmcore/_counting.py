"""Chooses the route by which a batch reaches a state, and remembers what shapes have shown."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from cmcore._adapter import Adapter
from cmcore._arrays import Array
from cmcore._host_counting import count_on_host, diagnose
from cmcore._invalid import invalid_count
from cmcore._readers import Reading
from cmcore._shapes import OPERAND_NAMES, PREDS, TARGETS, Arrangement, arrange
from cmcore._spec import Spec
from cmcore._state import State, empty_tally
from cmcore_backends import adapter_for, adapter_named, cpu_kernel, eager_adapter_for
from cmcore_backends.strides import Layout

_MAX_PLANS = 64


class Router:
    def __init__(self, consume: bool) -> None:
        self.consume = consume
        self._saw_first = self._saw_last = False  # where batches have held their classes
        self._plans: dict[Any, tuple[cpu_kernel.Kernel | None, Arrangement]] = {}

    def count_with_kernel(self, state: State, operands: Sequence[Any]) -> State | None:
        """The new state, or None if the C kernel cannot read the batch or finds it invalid.

        Small batches spend most of their time here, so this does little besides a look-up.
        """
        layouts: list[Any] = [None, None, None, None, None, self._saw_first, self._saw_last]
        sources: list[Any] = [None, None, None, None, None]
        for operand, x in enumerate(operands):
            if x is not None:
                view = eager_adapter_for(x).host_view(x)
                if view is None:
                    return None
                layouts[operand], sources[operand] = view
        key = tuple(layouts)
        kernel, arrangement = self._plans.get(key) or self._plan(state.spec, key)
        if kernel is None:
            return None

        adapter, spec = state.adapter, state.spec
        table = adapter.writable(state) if self.consume else None
        if table is not None:
            if not kernel.count(sources, table):
                return None
        elif adapter.spans_processes(state.witness):
            return None
        elif kernel.entries >= 8 * spec.bins and kernel.entries > 2**12:
            totals = empty_tally(spec)
            if not kernel.count(sources, totals.counts):
                return None
            device = adapter.device_of(state.witness)
            state = adapter.merge(state, adapter.upload(totals, device), self.consume)
        else:
            located = kernel.locate(sources)
            if located is None:
                return None
            state = adapter.add(state, located, self.consume)
        if arrangement.lesson:
            self.learn(arrangement.lesson)
        return state

    def _plan(self, spec: Spec, key: Any) -> tuple[cpu_kernel.Kernel | None, Arrangement]:
        layouts = [layout and Layout(*layout) for layout in key[:-2]]
        shapes = [layout and tuple(layout.shape) for layout in layouts]
        arrangement = arrange(spec, shapes, layouts[PREDS].dtype_name, self.known_axis)
        is_wanted = cpu_kernel.is_enabled() and 0 not in shapes[TARGETS]
        if len(self._plans) >= _MAX_PLANS:
            self._plans.clear()
        kernel = cpu_kernel.plan(spec, arrangement, layouts) if is_wanted else None
        self._plans[key] = kernel, arrangement
        return kernel, arrangement

    def learn(self, class_axis: int | None) -> None:
        if class_axis == 1:
            self._saw_first = True
        elif class_axis == -1:
            self._saw_last = True

    def known_axis(self) -> int | None:
        return None if self._saw_first == self._saw_last else 1 if self._saw_first else -1

    def count_portably(self, state: State, given: Sequence[Any]) -> State:
        """The new state, by any route but the C kernel. The operands are `prepare`d."""
        shapes = [None if x is None else tuple(x.shape) for x in given]
        dtype = adapter_for(given[PREDS]).dtype_name(given[PREDS])
        arrangement = arrange(state.spec, shapes, dtype, self.known_axis)
        if all(size != 0 for size in shapes[TARGETS] or ()):
            state = self._route(_admit(state, given), arrangement, given)
        self.learn(arrangement.lesson)
        return state

    def _route(self, state: State, arrangement: Arrangement, given: Sequence[Any]) -> State:
        adapter, spec = state.adapter, state.spec
        present = [(x, adapter_for(x)) for x in given if x is not None]
        is_host_data = all(owner.residence(x) == "host" for x, owner in present)
        is_native = all(owner is adapter and not _is_text(owner, x) for x, owner in present)
        where = adapter.residence(state.witness)
        if is_host_data and where != "traced":
            is_sharded = any(adapter.spans_devices(x) for x, owner in present if owner is adapter)
            if adapter.name == "numpy" or not (is_sharded or (is_native and where == "host")):
                return count_on_host(state, arrangement, _on_host(given), self.consume)

        operands = [
            None if placement is None else _bring(state, operand, given[operand], placement[1])
            for operand, placement in enumerate(arrangement.placements)
        ]
        must_raise_now = spec.on_invalid == "raise" and is_host_data and where == "host"
        if (launch := adapter.fused_kernel(state, arrangement, operands)) is not None:
            if self.consume and not must_raise_now:
                return launch(state)
            totals = launch(adapter.empty(spec, adapter.device_of(state.witness)))
            if must_raise_now and invalid_count(totals):
                raise diagnose(spec, arrangement, _on_host(given))
            return adapter.merge(state, totals, self.consume)

        located = adapter.locate(spec, arrangement, not must_raise_now, operands)
        can_look = must_raise_now and adapter.is_readable(located.index)
        if can_look and adapter.has_invalid(spec, located.index):
            raise diagnose(spec, arrangement, _on_host(given))
        return adapter.add(state, located, self.consume)


def prepare(operands: Sequence[Any]) -> list[Any]:
    """Every operand as an array of a framework, of a dtype that can mean something."""
    prepared = []
    for name, x in zip(OPERAND_NAMES, operands, strict=True):
        if x is not None:
            owner = adapter_for(x)
            x = owner.prepare(x)
            dtype = owner.dtype_name(x)
            is_number = dtype.startswith(("bool", "int", "uint", "float", "bfloat"))
            if not is_number and not _is_text(owner, x):
                raise TypeError(f"{name} has dtype {dtype}; it must hold real numbers or text")
        prepared.append(x)
    return prepared


def _is_text(owner: Adapter, x: Array) -> bool:
    return owner.dtype_name(x).lower().startswith(("str", "bytes", "object"))


def _on_host(given: Sequence[Any]) -> list[Array | None]:
    return [None if x is None else adapter_for(x).to_numpy(x) for x in given]


def _admit(state: State, given: Sequence[Any]) -> State:
    """The state, if the batch may come to it: nothing leaves an accelerator or a trace unasked."""
    adapter = state.adapter
    for name, x in zip(OPERAND_NAMES, given, strict=True):
        if x is None:
            continue
        owner = adapter_for(x)
        residence = owner.residence(x)
        if residence == "host" and not (owner is adapter and owner.spans_devices(x)):
            continue
        accepted = adapter.accept(state, x) if owner is adapter else None
        if accepted is None and residence != "host":
            device = owner.device_of(x)
            raise ValueError(
                f"{name} is a {'traced ' * (residence == 'traced')}{owner.name} array"
                f"{'' if device is None else f' on {device}'}, but the counts are in "
                f"{adapter.name} on {adapter.device_of(state.witness)}; move them with "
                f"cm = cm.to({owner.name!r}{'' if device is None else f', {str(device)!r}'}), "
                "or create them there with framework= and device="
            )
        state = state if accepted is None else accepted
    if adapter.spans_processes(state.witness) and not any(
        x is not None and adapter_for(x).spans_processes(x) for x in given
    ):
        raise ValueError(
            "these counts are shared by several processes, so a batch must be a global array too"
        )
    return state


def _bring(state: State, operand: int, x: Array, class_axis: int | None) -> Any:
    """An operand on the state's device. What would not arrive whole is read on the host first."""
    adapter, owner = state.adapter, adapter_for(x)
    device = adapter.device_of(state.witness)
    if owner is adapter and not _is_text(owner, x):
        return x if owner.residence(x) == "device" else adapter.move(x, device)
    x = owner.to_numpy(x)
    if type(x) is np.ndarray and adapter.holds(x.dtype, device):
        return adapter.move(x, device)
    host = adapter_named("numpy")
    reading = host.read(state.spec, operand, x, class_axis)
    return Reading(*(None if part is None else adapter.move(part, device) for part in reading))
