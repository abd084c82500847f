"""The C kernel in a jitted step. Only at lowering is it known whether the step may call back."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from cmcore._core.arrays import Array
from cmcore._core.spec import INVALID_SIDES
from cmcore._engine.backend import Task
from cmcore_backends.compiled_steps import totals_of
from cmcore_backends.jax_adapter import wide

# From a task and its operands to a batch's own two words and witness.
Totals = Callable[[Task, Sequence[Any]], Sequence[Array]]

_TOTALS = Primitive("cmcore_totals")
_TOTALS.multiple_results = True


def totals(task: Task, operands: Sequence[Any], portably: Totals) -> Sequence[Array]:
    """What `portably` gives."""
    present = [x for x in operands if x is not None]
    found: Sequence[Array] = _TOTALS.bind(*present, task=task, portably=portably)
    return found


def _operands(task: Task, present: Sequence[Any]) -> list[Any]:
    each = iter(present)
    return [None if x is None else next(each) for x in task.arrangement.placements]


def _portable(*present: Array, task: Task, portably: Totals) -> Sequence[Array]:
    return portably(task, _operands(task, present))


def _shapes(*present: Any, task: Task, portably: Totals) -> list[Any]:
    floats = jax.dtypes.canonicalize_dtype(np.float64)
    word = jax.core.ShapedArray((task.spec.counters,), floats if task.spec.weighted else np.uint32)
    return [word, word, jax.core.ShapedArray((len(INVALID_SIDES),), floats)]


def _by_kernel(*present: Array, task: Task, portably: Totals) -> Any:
    def count(_: Any, outputs: Sequence[Any], *buffers: Any) -> None:
        operands = _operands(task, [np.asarray(x) for x in buffers])
        tally = totals_of(task.spec, task.arrangement.known_axis, operands)
        low, high, witness = map(np.asarray, outputs)
        (low[:], high[:]), witness[:] = wide.split(tally.counts, witness.dtype), tally.witness

    shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in _shapes(task=task, portably=portably)]
    return buffer_callback(count, shapes)(*present)


def _lower_for_cpu(context: Any, *present: Any, **given: Any) -> Any:
    module = context.module_context
    is_alone = getattr(module.axis_context, "num_devices", None) == 1
    may_call_back = is_alone and not module.lowering_parameters.for_export
    return mlir.lower_fun(_by_kernel if may_call_back else _portable)(context, *present, **given)


def _batched(present: Sequence[Array], axes: Sequence[int | None], **given: Any) -> Any:
    return jax.vmap(functools.partial(_portable, **given), tuple(axes))(*present), (0, 0, 0)


_TOTALS.def_impl(_portable)
_TOTALS.def_abstract_eval(_shapes)
mlir.register_lowering(_TOTALS, mlir.lower_fun(_portable))
mlir.register_lowering(_TOTALS, _lower_for_cpu, platform="cpu")
batching.primitive_batchers[_TOTALS] = _batched
