"""Metrics as a training loop logs them: a key for each number, from counts of any kind."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Literal, TypeAlias

import numpy as np

from cmcore._core.arrays import Array
from cmcore._core.cells import Cells
from cmcore._core.options import check_choice
from cmcore._core.spec import Spec, changed
from cmcore._core.tally import Tally
from cmcore._core.tracing import python_is_traced
from cmcore._display.report import safe_names
from cmcore._engine.holder import Holder
from cmcore.metrics._calls import MetricCall, MetricLike, Metrics, as_list, resolve, resolve_for
from cmcore.metrics._outcomes import Outcomes, summary_of

LoggedAverage: TypeAlias = Literal["auto", "micro", "macro", "weighted", "binary"] | None

_FEW_CELLS = 2**12  # beyond which a batch's own counts are only the diagonal and the margins


class LoggedMetrics:
    """`average` is for metrics by class that have none of their own. None logs each class."""

    def __init__(self, spec: Spec, metrics: Metrics | None, average: LoggedAverage) -> None:
        check_choice("average", average, ("auto", "micro", "macro", "weighted", "binary", None))
        self._classes = [x for x in range(spec.reported.size) if x not in spec.unaveraged]
        self.calls = {
            key: self._call(spec, metric, average) for key, metric in _named(spec, metrics).items()
        }
        self._is_by_class = [self._has_each_class(spec, call) for call in self.calls.values()]
        self.keys: list[str] = []
        for key, is_by_class in zip(self.calls, self._is_by_class, strict=True):
            self.keys += self._keys_by_class(spec, key) if is_by_class else [key]
        self._needs_tally = any(map(_needs_tally, self.calls.values()))
        self._checked: list[Callable[[Outcomes], Array]] = []

    def _call(self, spec: Spec, given: MetricLike, average: LoggedAverage) -> MetricCall:
        call = resolve_for(spec, given)
        call.check_origin(spec.kind.origin)
        if "average" in resolve(given).options or not self._has_each_class(spec, resolve(given)):
            return call
        if average == "auto":
            if call.average is not None:  # the kind's own, as for the loss of whole samples
                return call
            usual = spec.kind.usual_average(spec)
            average = usual if call.given(average=usual).has_its_average else "macro"
        return resolve_for(spec, given, average=average)

    @staticmethod
    def _has_each_class(spec: Spec, call: MetricCall) -> bool:
        if call.definition is None or call.average is not None:
            return False
        return call.definition.by_class or spec.is_multilabel

    def _keys_by_class(self, spec: Spec, key: str) -> list[str]:
        names = [str(x) for x in spec.reported.distinct_labels()]
        safe = safe_names(names)
        return [f"{key}/{safe[names[place]]}" for place in self._classes]

    def read(self, holder: Holder, waits: bool = True) -> dict[str, Array]:
        if not self.keys:
            return {}
        if self._needs_tally:
            with holder.reading() as tally:
                figures = holder.native(np.stack(self._of_tally(tally)))
        else:
            figures = holder.measure(self._stacked, waits)
        return {key: figures[place] for place, key in enumerate(self.keys)}

    def _stacked(self, spec: Spec, cells: Cells) -> Array:
        return cells.ops.xp.stack(self.of_cells(spec, cells))

    def of_cells(self, spec: Spec, cells: Cells) -> list[Array]:
        """A number for each key."""
        outcomes = spec.kind.summary(spec, cells)
        checked = self._checked or [call.checked(outcomes) for call in self.calls.values()]
        if not python_is_traced():
            self._checked = checked
        return self._numbers([metric(outcomes) for metric in checked])

    def _of_tally(self, tally: Tally) -> list[Array]:
        # The others stay unprepared: an untrained model's crowded scores must not end its training.
        prepared, outcomes = tally.spec.kind.prepared, summary_of(tally)
        calls = [prepared(tally, x) if _needs_tally(x) else x for x in self.calls.values()]
        return self._numbers([call.of(outcomes) for call in calls])

    def _numbers(self, figures: list[Array]) -> list[Array]:
        numbers = []
        for key, figure, is_by_class in zip(self.calls, figures, self._is_by_class, strict=True):
            if is_by_class:
                numbers += [figure[place] for place in self._classes]
            elif shape := tuple(getattr(figure, "shape", ())):
                raise ValueError(f"{key} must give one number, not an array of {shape}")
            else:
                numbers.append(figure)
        return numbers

    def batch_spec(self, spec: Spec) -> Spec:
        """The least that gives these figures of one batch."""
        changes: dict[str, object] = {"keep_samples": self._needs_tally and spec.keep_samples}
        if spec.finds_groups or spec.on_invalid == "raise":  # or a group may get its sample skipped
            changes["groups"] = None
        needs_matrix = any(call.needs_matrix for call in self.calls.values())
        if "classwise" in spec.kind.stores and spec.cells > _FEW_CELLS and not needs_matrix:
            changes["store"] = "classwise"
        return changed(spec, **changes)


def _needs_tally(call: MetricCall) -> bool:
    return call.definition is not None and call.definition.needs_tally


def _named(spec: Spec, metrics: Metrics | None) -> Mapping[str, MetricLike]:
    if isinstance(metrics, Mapping):
        return metrics
    several = as_list(spec.kind.logged if metrics is None else metrics)
    named = {spec.kind.key_prefix(spec) + resolve(metric).name: metric for metric in several}
    if len(named) < len(several):
        raise ValueError("two metrics have one name; name them with a mapping")
    return named
