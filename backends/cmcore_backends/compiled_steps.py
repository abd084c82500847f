"""The C kernel for a compiled step on the CPU, which calls back with its batch as NumPy arrays."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cmcore._core.arrays import HostArray
from cmcore._core.spec import Spec, changed
from cmcore._core.tally import Tally, empty_tally
from cmcore._engine.backend import Task
from cmcore._engine.locate import Locator, witness_of
from cmcore._engine.router import Router
from cmcore._engine.shapes import Batch, arrange
from cmcore_backends import numpy_adapter
from cmcore_backends.kernels.cpu import launch

_FEWEST_VALUES = 2**16  # of the predictions; below, calling back costs more than it saves
_MOST_COUNTERS_FOR_EACH = 4  # since all of them are cleared and added at each call


def fewest_values(task: Task) -> int | None:
    """From how many values of predictions on the kernel is worth a call. None: never."""
    if task.records or None in task.dtypes[:2] or not launch.is_enabled():
        return None
    return max(_FEWEST_VALUES, task.spec.counters * _MOST_COUNTERS_FOR_EACH)


def totals_of(spec: Spec, class_axis: int | None, operands: Sequence[HostArray | None]) -> Tally:
    """One batch's counts. As anywhere in a compiled step, invalid samples are counted aside."""
    totals, router, host = empty_tally(spec, is_sparse=False), Router(True), numpy_adapter.BACKEND
    router.learn(class_axis)
    state = host.counters.wrap(spec.derived(_lenient), (totals.counts,), totals.witness)
    router.count_swept(state, Batch(*operands))
    if totals.left_out[1]:  # a second look, for a value that the error can quote
        shapes = [None if x is None else x.shape for x in operands]
        dtypes = [None if x is None else x.dtype.name for x in operands]
        arrangement = arrange(spec, shapes, str(dtypes[0]), lambda: class_axis)
        with np.errstate(all="ignore"):
            located = Locator(host.ops, spec, arrangement, dtypes).locate(operands)
            totals.witness[:] = witness_of(host.ops, spec, located)
    return totals


def _lenient(spec: Spec) -> Spec:
    return changed(spec, on_invalid="skip")
