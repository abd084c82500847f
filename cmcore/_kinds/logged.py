"""Metrics as a training loop logs them: a key for each number, from counts of any kind."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Literal, TypeAlias

import numpy as np

from cmcore._core.arrays import Array
from cmcore._core.cells import Cells
from cmcore._core.kind import COUNTS
from cmcore._core.options import check_choice
from cmcore._core.spec import Spec, changed
from cmcore._core.tally import Tally
from cmcore._core.tracing import python_is_traced
from cmcore._display.report import safe_names
from cmcore._engine.holder import Holder
from cmcore.metrics._calls import MetricCall, MetricLike, Metrics, as_list, resolve
from cmcore.metrics._define import averaged_classes
from cmcore.metrics._outcomes import Outcomes, summary_of

LoggedAverage: TypeAlias = Literal["auto", "micro", "macro", "weighted", "binary"] | None

_FEW_CELLS = 2**12  # beyond which a batch's own counts are only the diagonal and the margins


class LoggedMetrics:
    """`average` is for metrics by class that have none of their own. None logs each class."""

    def __init__(self, spec: Spec, metrics: Metrics | None, average: LoggedAverage) -> None:
        check_choice("average", average, ("auto", "micro", "macro", "weighted", "binary", None))
        self._own_columns = [x for x in spec.kind.extra_columns if x not in COUNTS]
        self._classes = [x for x in range(spec.reported.size) if x not in spec.unaveraged]
        self.calls = {
            key: self._call(spec, metric, average) for key, metric in _named(spec, metrics).items()
        }
        self._is_by_class = [self._has_each_class(spec, call) for call in self.calls.values()]
        self.keys: list[str] = []
        for key, is_by_class in zip(self.calls, self._is_by_class, strict=True):
            self.keys += self._keys_by_class(spec, key) if is_by_class else [key]
        self.needs_samples = any(map(self._is_own_column, self.calls.values()))
        self._needs_tally = self.needs_samples or any(map(_is_calibration, self.calls.values()))
        self._checked: list[Callable[[Outcomes], Array]] = []

    def _is_own_column(self, call: MetricCall) -> bool:
        return call.name in self._own_columns

    def _call(self, spec: Spec, given: MetricLike, average: LoggedAverage) -> MetricCall:
        call = resolve(given)
        if self._is_own_column(call):
            check_choice("average", average, ("auto", "macro", "weighted", None))
            return call.given(average="macro" if average == "auto" else average)
        call.check_origin(spec.kind.origin)
        if "average" not in call.options and self._has_each_class(spec, call):
            call = call.given(
                average=spec.kind.usual_average(spec) if average == "auto" else average
            )
        return spec.kind.adapted(spec, call)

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
        kind, outcomes, figures = tally.spec.kind, summary_of(tally), list[Array]()
        for call in self.calls.values():
            if self._is_own_column(call):
                included = averaged_classes(outcomes, [], unseen_too=True)
                _, by_class, means = kind.own_column(call.name, tally, included)
                figures.append(by_class if call.average is None else means[call.average][0])
            elif _is_calibration(call):
                figures.append(kind.prepared(tally, call).of(outcomes))
            else:  # unprepared: an untrained model's crowded scores must not end its training
                figures.append(call.of(outcomes))
        return self._numbers(figures)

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
        changes: dict[str, object] = {"keep_samples": self.needs_samples and spec.keep_samples}
        if spec.finds_groups or spec.on_invalid == "raise":  # or a group may get its sample skipped
            changes["groups"] = None
        needs_matrix = any(call.needs_matrix for call in self.calls.values())
        if "classwise" in spec.kind.stores and spec.cells > _FEW_CELLS and not needs_matrix:
            changes["store"] = "classwise"
        return changed(spec, **changes)


def _is_calibration(call: MetricCall) -> bool:
    return getattr(call.definition, "of_probabilities", False)


def _named(spec: Spec, metrics: Metrics | None) -> Mapping[str, MetricLike]:
    if isinstance(metrics, Mapping):
        return metrics
    several = as_list(spec.kind.logged if metrics is None else metrics)
    named = {spec.kind.key_prefix(spec) + resolve(metric).name: metric for metric in several}
    if len(named) < len(several):
        raise ValueError("two metrics have one name; name them with a mapping")
    return named
