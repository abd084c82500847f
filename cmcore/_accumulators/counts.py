"""What every kind of accumulator offers: its counts, copies, sums and files."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

import numpy as np

from cmcore._accumulators.holder import Holder, reading_both
from cmcore._accumulators.holders import holder_of, pickled, unpickled
from cmcore._backend.registry import backend_of, tensorflow_trace_type
from cmcore._backend.tracing import runs_as_written
from cmcore._io import stored
from cmcore._model.arrays import Array, ArrayOps, Device
from cmcore._model.axes import OneVsRestAxis
from cmcore._model.classes import Label
from cmcore._model.combining import first_difference
from cmcore._model.options import FilePath, Framework, OnInvalid, Rows
from cmcore._model.presets import changed
from cmcore._model.spec import IGNORED, INVALID_BINS, Spec
from cmcore._model.state import State, Tally
from cmcore._model.storage import Classwise
from cmcore.metrics._outcomes import Outcomes


class Counts:
    _kind: ClassVar[str]  # its preset
    _holder: Holder

    @classmethod
    def _over(cls, holder: Holder) -> Self:
        new = cls.__new__(cls)
        new._holder = holder
        return new

    @property
    def _spec(self) -> Spec:
        return self._holder.spec

    # Counts

    @property
    def labels(self) -> list[Label]:
        """The names in the order of every output, or the values if there are no names."""
        return self._spec.reported.labels()

    @property
    def total(self) -> float:
        """How many samples are in the cells: an int, or the sum of their weights."""

        def pick(ops: ArrayOps, spec: Spec, cells: Array) -> Array:
            tables = cells[0] if spec.has(OneVsRestAxis) else cells  # each holds every sample
            return ops.xp.sum(spec.storage.each_sample_once(tables))

        total: float = self._holder.exact(pick, to_host=True).item()
        return total

    @property
    def ignored(self) -> int:
        """How many samples `ignore_index` or a mask left out."""
        return self._holder.sides()[IGNORED]

    @property
    def invalid(self) -> int:
        """How many invalid samples were counted aside."""
        sides = self._holder.sides()
        return sum(sides[side] for side in INVALID_BINS)

    def check(self) -> None:
        """Raises `InvalidLabelError` now for samples that the next read would report."""
        self._holder.check()

    @runs_as_written
    def reset(self) -> None:
        """Sets all counts to zero. They stay on their device, and traced steps keep working."""
        self._holder.reset()

    @runs_as_written
    def outcomes(self, *, by_group: bool = False) -> Outcomes:
        """A snapshot for the functions of `cmcore.metrics`; `by_group` adds a leading axis."""
        return self._holder.outcomes(by_group)

    # Copies and sums

    def copy(self, *, on_invalid: OnInvalid | None = None, rows: Rows | None = None) -> Self:
        """An independent copy on the same device, with the options that are given changed."""
        given = {"on_invalid": on_invalid, "rows": rows}
        changes = {name: value for name, value in given.items() if value is not None}
        spec = changed(self._spec, **changes) if changes else self._spec
        return self._over(self._holder.copy(spec))

    def to(self, framework: Framework, device: Device = None) -> Self:
        """A copy whose counts live in `framework`, on `device` or its default device."""
        return self._over(self._holder.moved(framework, device))

    def to_state(self) -> State:
        """A copy of the counts as a state for `cmcore.functional`."""
        return self._holder.snapshot()

    @classmethod
    def from_state(cls, state: State) -> Self:
        """An accumulator with a copy of the counts of a `cmcore.functional` state."""
        if not hasattr(state, "witness") or state.spec.kind != cls._kind:
            raise TypeError(
                f"{cls.__name__}.from_state takes a state of its own kind, not {state!r}"
            )
        if len(state.witness.shape) != 1:
            raise ValueError(
                f"this is a stack of states, of shape {tuple(state.witness.shape)[:-1]}: merge "
                "them, or after all_reduce take one, as in jax.tree.map(lambda x: x[0], state)"
            )
        return cls._over(Holder.around(backend_of(state).counters.copy(state)))

    def __add__(self, other: Counts | Literal[0]) -> Self:
        if isinstance(other, int) and other == 0:  # what sum() starts from
            return self.copy()
        if not isinstance(other, Counts):
            return NotImplemented
        return self._over(self._holder.plus(other._holder))

    def __radd__(self, other: int) -> Self:
        return self.copy() if isinstance(other, int) and other == 0 else NotImplemented

    def __eq__(self, other: object) -> bool:
        """Whether classes and cells agree. Layout, framework and side counts do not matter."""
        if not isinstance(other, Counts):
            return NotImplemented
        are_whole = not any(isinstance(x._spec.storage, Classwise) for x in (self, other))
        if first_difference(self._spec, other._spec, ("keep_samples", *["stores"] * are_whole)):
            return False
        with reading_both(self._holder, other._holder) as (mine, theirs):
            if mine.sparse is None and theirs.sparse is None:
                return np.array_equal(mine.cells, theirs.cells)
            cells = [tally.whole("==").gathered() for tally in (mine, theirs)]
            return all(map(np.array_equal, *cells))

    def all_reduce(self, group: Any = None) -> Self:
        """A new accumulator with the sum over all processes, each of which must call this.

        It uses torch.distributed (`group` is a process group) or multi-process JAX, whichever
        is initialised. In a single process it returns a copy.
        """
        return self._over(self._holder.over_processes(group))

    # Storing

    def save(self, path: FilePath) -> None:
        """Writes the options and counts to a file for `load`, whole or not at all."""
        with self._holder.reading(checked=False) as tally:
            stored.save(tally, path)

    @classmethod
    def load(
        cls, path: FilePath, *, framework: Framework | None = None, device: Device = None
    ) -> Self:
        """As `cmcore.load`, for a file that must hold this kind of accumulator."""
        tally = stored.load(path)
        if tally.spec.kind != cls._kind:
            raise TypeError(
                f"{path} holds {tally.spec.kind} counts, not a {cls.__name__}; see cmcore.load"
            )
        return cls._of_stored(tally, framework, device)

    @classmethod
    def _of_stored(cls, tally: Tally, framework: Framework | None, device: Device) -> Self:
        return cls._over(holder_of(tally, framework, device))

    def state_dict(self) -> dict[str, Any]:
        """The options and counts as plain Python values, for any checkpoint format."""
        with self._holder.reading(checked=False) as tally:
            return stored.to_dict(tally)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Replaces the counts with stored ones of the same classes. The options stay."""
        self._holder.replace(stored.from_dict(state_dict))

    def __getstate__(self) -> dict[str, Any]:
        return pickled(self._holder)

    def __setstate__(self, fields: dict[str, Any]) -> None:
        self._holder = unpickled(fields)

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.copy()

    def __tf_tracing_type__(self, context: object) -> object:
        return tensorflow_trace_type(self)
