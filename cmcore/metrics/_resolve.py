"""Finds the metric that a name, a function or a `functools.partial` stands for."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

from cmcore._model.arrays import Array
from cmcore.metrics._define import DEFINITIONS, Average, Definition
from cmcore.metrics._outcomes import Outcomes

MetricLike: TypeAlias = str | Callable[..., Any]


class Metric(NamedTuple):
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

    def given(self, **options: Any) -> Metric:
        return self._replace(options={**self.options, **options})

    def of(self, outcomes: Outcomes) -> Array:
        return self.function(outcomes, **self.options)


def resolve(metric: MetricLike, /, **options: Any) -> Metric:
    """cmcore's own functions are known by identity, since a wrapper can copy any attribute."""
    while isinstance(metric, functools.partial) and not metric.args:
        options, metric = {**metric.keywords, **options}, metric.func
    if isinstance(metric, str):
        if metric not in DEFINITIONS:
            raise ValueError(f"there is no metric {metric!r}; choose from {', '.join(DEFINITIONS)}")
        metric = DEFINITIONS[metric].function
    if not callable(metric):
        raise TypeError(f"a metric is a name or a function of Outcomes, not {metric!r}")
    definition = DEFINITIONS.get(getattr(metric, "__name__", ""))
    is_ours = definition is not None and definition.function is metric
    return Metric(metric, definition if is_ours else None, options)
