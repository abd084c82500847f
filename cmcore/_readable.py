"""What every kind of accumulator can be asked: outcomes, metrics and their intervals."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

from cmcore import _intervals
from cmcore._accumulator import Accumulator
from cmcore._adapter import runs_as_written
from cmcore._arrays import Array, ArrayOps
from cmcore._invalid import check
from cmcore._metric_methods import MetricMethods
from cmcore._outcomes import Outcomes, cells_of, checked_cells, outcomes_of_cells
from cmcore.metrics._define import Metric
from cmcore_backends import adapter_named

Pick = Callable[[ArrayOps, Array], Array]  # from cells to some sums of them


class Readable(Accumulator, MetricMethods):
    @runs_as_written
    def outcomes(self, *, by_group: bool = False) -> Outcomes:
        """A snapshot for the functions of `cmcore.metrics`; `by_group` adds a leading axis."""
        state = self.to_state()
        return outcomes_of_cells(state.adapter, self._spec, checked_cells(state), by_group)

    def _measure(
        self, metric: Metric, by_group: bool, parameters: tuple[Any, ...], options: dict[str, Any]
    ) -> Array:
        with self._guard():
            state = self._state()
            outcomes = outcomes_of_cells(state.adapter, self._spec, checked_cells(state), by_group)
            return metric(outcomes, *parameters, **self._metric_options(metric, options))

    def _metric_options(self, metric: Any, options: dict[str, Any]) -> dict[str, Any]:
        return options

    def _host_outcomes(self, by_group: bool = False) -> Outcomes:
        cells = self._checked_tally().cells
        return outcomes_of_cells(adapter_named("numpy"), self._spec, cells, by_group)

    @runs_as_written
    def _exact(self, pick: Pick, on_host: bool = False, checked: bool = True) -> Array:
        """An exact snapshot, summed on the device unless its integers are too narrow for that."""
        with self._guard():
            state = self._state()
            adapter, spec = state.adapter, self._spec
            if checked and adapter.is_readable(state.witness):
                check(state)
            counts = None if on_host and spec.weighted else adapter.exact_counts(state)
            if counts is not None:
                picked = pick(adapter, cells_of(adapter, spec, counts)) + 0
                return adapter.to_numpy(picked) if on_host else picked
            picked = pick(adapter_named("numpy"), adapter.download(state).cells)
            return picked if on_host else adapter.export(picked, adapter.device_of(state.witness))

    def _outcome(self, name: str) -> Array:
        return self._exact(lambda ops, cells: self._pick_outcome(ops, cells, name))

    def _pick_outcome(self, ops: ArrayOps, cells: Array, name: str) -> Array:
        return getattr(outcomes_of_cells(ops, self._spec, cells), name)

    @property
    def total(self) -> Any:
        """How many samples are in the cells: an int, or the sum of their weights."""
        repeats = self._spec.store == "one_vs_rest"  # every class's cells hold every sample

        def pick(ops: ArrayOps, cells: Array) -> Array:
            if self._spec.store == "classwise":  # the rows are tp, fp, fn
                return ops.xp.sum(cells[:, ::2])
            return ops.xp.sum(cells[0] if repeats else cells)

        return self._exact(pick, on_host=True).item()

    @property
    def tp(self) -> Array:
        """True positives by class."""
        return self._outcome("tp")

    @property
    def fp(self) -> Array:
        """False positives by class."""
        return self._outcome("fp")

    @property
    def fn(self) -> Array:
        """False negatives by class."""
        return self._outcome("fn")

    @property
    def tn(self) -> Array:
        """True negatives by class."""
        return self._outcome("tn")

    @property
    def support(self) -> Array:
        """How many samples are truly of each class."""
        return self._outcome("support")

    def interval(
        self,
        metric: str | Callable[..., Any],
        level: float = 0.95,
        method: Literal["wilson", "exact", "bootstrap"] | None = None,
        seed: int | None = 0,
        *,
        draws: int = 1000,
        **metric_options: Any,
    ) -> tuple[Any, Any]:
        """A confidence interval `(low, high)`: floats, or NumPy arrays by class.

        `metric` is a name or a function of `Outcomes`. The default method is "wilson" for a
        proportion and "bootstrap" for anything else. Samples are assumed independent.
        """
        _intervals.check_unweighted(self._spec)
        options = dict(self._metric_options(metric, metric_options))
        outcomes = self._host_outcomes(options.pop("by_group", False))
        return _intervals.interval(outcomes, metric, level, method, seed, draws, options)
