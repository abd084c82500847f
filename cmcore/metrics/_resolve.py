"""Finds the metric that a name, a function or a `functools.partial` stands for."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cmcore._model.arrays import Array
from cmcore._model.cells import Cells
from cmcore._model.options import check_choice, check_options, nearest
from cmcore._model.spec import Spec
from cmcore.metrics._define import DEFINITIONS, Average, Definition
from cmcore.metrics._from_counts import lazy_outcomes_of, outcomes_of
from cmcore.metrics._of_scores import SCORE_METRICS, histograms_of
from cmcore.metrics._outcomes import Outcomes

MetricLike: TypeAlias = str | Callable[..., Any]
_PLAIN = {type(None), str, int, float}
_AT_A_RATE = dict.fromkeys(("recall", "sensitivity"), "recall_at_specificity")
_AT_A_RATE["specificity"] = "specificity_at_recall"
_RATES = {"at_specificity": "at_specificity"}
_RATES |= dict.fromkeys(("at_recall", "at_sensitivity"), "at_recall")


class MetricCall(NamedTuple):
    """A function of `Outcomes`, with options."""

    function: Callable[..., Array]
    definition: Definition | None  # None for a user's own function
    options: Mapping[str, Any]

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    @property
    def average(self) -> Average:
        return self.options.get("average")

    @property
    def is_of_scores(self) -> bool:
        return self.definition is not None and self.name in SCORE_METRICS

    @property
    def lower_is_better(self) -> bool:
        return self.definition is not None and self.definition.lower_is_better

    @property
    def limits(self) -> tuple[float, float]:
        if self.definition is None:
            return -math.inf, math.inf
        most = math.inf if self.definition.unbounded else 1.0
        return -most if self.definition.signed else 0.0, most

    @property
    def needs_matrix(self) -> bool:
        return (
            self.definition is None
            or self.definition.needs_matrix
            or bool(self.options.get("weights"))
        )

    @property
    def parameters(self) -> dict[str, Any]:
        """The options that its fraction takes."""
        shared = ("average", "exclude", "zero_division")
        return {name: x for name, x in self.options.items() if name not in shared}

    def given(self, **options: Any) -> MetricCall:
        return self._replace(options={**self.options, **options})

    def of(self, outcomes: Outcomes) -> Array:
        return self.function(outcomes, **self.options)

    def is_undefined(self, outcomes: Outcomes) -> Array:
        """Where its value stands for 0/0, unless the user has said what that is."""
        if self.average == "samples":  # of which each group has some
            return np.zeros(outcomes.tp.shape[:-1], bool)
        can_tell = self.definition is not None and "zero_division" not in self.options
        return np.isnan((self.given(zero_division=math.nan) if can_tell else self).of(outcomes))

    def outcomes(self, spec: Spec, cells: Cells, by_group: bool = False) -> Outcomes:
        """What it takes of some counts."""
        return (histograms_of if self.is_of_scores and spec.is_sweep else outcomes_of)(
            spec, cells, by_group
        )

    def on(self, spec: Spec, cells: Cells, by_group: bool = False) -> Array:
        if self.definition is None or self.is_of_scores:
            return self.of(self.outcomes(spec, cells, by_group))
        return self.of(lazy_outcomes_of(spec, cells, by_group))


def resolve(metric: MetricLike, /, **options: Any) -> MetricCall:
    """cmcore's own functions are known by identity, since a wrapper can copy any attribute."""
    while isinstance(metric, functools.partial) and not metric.args:
        options, metric = {**metric.keywords, **options}, metric.func
    if isinstance(metric, str):
        if (named := DEFINITIONS.get(metric) or SCORE_METRICS.get(metric)) is None:
            raise ValueError(
                f"there is no metric {metric!r}{nearest(metric, [*DEFINITIONS, *SCORE_METRICS])}; "
                f"choose from {', '.join(DEFINITIONS)}"
            )
        metric = named.function
    if not callable(metric):
        raise TypeError(f"a metric is a name or a function of Outcomes, not {metric!r}")
    name = getattr(metric, "__name__", "")
    definition = DEFINITIONS.get(name) or SCORE_METRICS.get(name)
    is_ours = definition is not None and definition.function is metric
    if is_ours and options.get("zero_division", 0) is None:  # which is the default
        del options["zero_division"]
    if is_ours and name in _AT_A_RATE and options.keys() & _RATES.keys():
        return resolve(_AT_A_RATE[name], **{_RATES.get(n, n): x for n, x in options.items()})
    if definition is not None and is_ours and not options.keys() <= definition.options:
        check_options(name, options, sorted(definition.options))
    return MetricCall(metric, definition if is_ours else None, options)


def resolve_for(spec: Spec, metric: MetricLike, /, **options: Any) -> MetricCall:
    """Of binary scores, a metric by class is the positive class's."""
    found = resolve(metric, **options)
    if not (spec.is_sweep and spec.asks is None and found.definition and found.definition.by_class):
        return found
    if found.is_of_scores:
        check_choice("average", found.average, (None, "micro", "macro", "weighted", "binary"))
        return found.given(average="micro", exclude=())  # of its only class
    return found.given(average=found.average or "binary")


def key_of_read(metric: MetricLike, detail: Hashable, options: Mapping[str, Any]) -> Hashable:
    """Equal for reads that are alike. None for a user's function, or options that may change."""
    is_ours = isinstance(metric, str) or getattr(metric, "__module__", None) == "cmcore.metrics"
    for x in options.values():
        if type(x) not in _PLAIN and (type(x) is not tuple or x):
            return None
    return (metric, detail, *options.items()) if is_ours else None
