"""A metric with its options, from the name, function or `functools.partial` that a user gave."""

from __future__ import annotations

import ast
import functools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cmcore._core.arrays import Array
from cmcore._core.cells import Cells
from cmcore._core.errors import Hint, InputError
from cmcore._core.kind import COUNTS, Origin
from cmcore._core.options import check_options, nearest, one_or_several
from cmcore._core.spec import Spec
from cmcore.metrics._define import (
    DEFINITIONS,
    OF_OVERLAP,
    Average,
    Definition,
    Fraction,
    undefined_for,
)
from cmcore.metrics._of_scores import ScoreDefinition
from cmcore.metrics._outcomes import Outcomes

MetricLike: TypeAlias = str | Callable[..., Any]
Metrics: TypeAlias = MetricLike | Iterable[MetricLike] | Mapping[str, MetricLike]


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
    def has_its_average(self) -> bool:
        return self.definition is None or self.definition.pools or self.average != "micro"

    @property
    def is_of_scores(self) -> bool:
        return isinstance(self.definition, ScoreDefinition)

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
        if self.definition is None:
            return True
        return self.definition.needs_matrix or bool(self.options.get("weights"))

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

    @property
    def held_rate(self) -> float | None:
        """The value of an option such as `at_specificity`."""
        return next((x for name, x in self.options.items() if name.startswith("at_")), None)

    @property
    def needed(self) -> tuple[str, ...]:
        """The counts that it takes, with those that an average needs."""
        if self.definition is None:
            return COUNTS
        is_averaged = self.average not in (None, "binary")
        return (*self.definition.uses, *(OF_OVERLAP if is_averaged else ()))

    def checked(self, like: Outcomes) -> Callable[[Outcomes], Array]:
        """As `of`, but its options are checked once, for all outcomes like these."""
        return self.of if self.definition is None else self.definition.checked(like, **self.options)

    def terms(self, outcomes: Outcomes) -> Fraction:
        assert self.definition is not None
        return self.definition.checked(outcomes, **self.options).terms(outcomes)

    def check_origin(self, origin: Origin | None) -> None:
        if self.definition is not None:
            self.definition.check_origin(origin)
        elif origin == "scores":
            raise undefined_for(origin, self.name)

    def check_can_differ(self, spec: Spec, cure: Hint | None = None) -> None:
        """Refuses an average that would be the same for every group, slice or model."""
        is_of_all = not (one_or_several(self.options.get("exclude", ())) or spec.excluded_positions)
        is_even = spec.is_square and is_of_all and self.average in ("macro", "micro")
        if is_even and self.definition is not None and self.definition.sums_to_one:
            raise InputError(
                f"the {self.name} of all classes adds up to 1, so its {self.average} average shows "
                "no difference",
                cure or Hint("; take one class, by leaving out the others with {}", "exclude="),
            )

    def outcomes(self, spec: Spec, cells: Cells, by_group: bool = False) -> Outcomes:
        """What it takes of some counts."""
        return (spec.kind.summary if self.is_of_scores else spec.kind.outcomes)(
            spec, cells, by_group
        )


def resolve(metric: MetricLike, /, **options: Any) -> MetricCall:
    """cmcore's own functions are known by identity, since a wrapper can copy any attribute."""
    while isinstance(metric, functools.partial) and not metric.args:
        options, metric = {**metric.keywords, **options}, metric.func
    if isinstance(metric, str) and "(" in metric:
        metric, written = _with_options(metric)
        options = {**written, **options}
    if isinstance(metric, str):
        if metric not in DEFINITIONS:
            raise ValueError(
                f"there is no metric {metric!r}{nearest(metric, DEFINITIONS)}; choose from "
                f"{', '.join(DEFINITIONS)}"
            )
        metric = DEFINITIONS[metric].function
    if not callable(metric):
        raise TypeError(f"a metric is a name or a function of Outcomes, not {metric!r}")
    definition = DEFINITIONS.get(getattr(metric, "__name__", ""))
    if definition is None or definition.function is not metric:
        return MetricCall(metric, None, options)
    if options.get("zero_division", 0) is None:  # which is the default
        del options["zero_division"]
    if definition.variant and definition.variant[0] in options:
        return resolve(definition.variant[1], **options)
    check_options(definition.name, options, sorted(definition.options))
    return MetricCall(metric, definition, options)


def _with_options(text: str) -> tuple[str, dict[str, Any]]:
    """From a text such as "fbeta(beta=2)". A bare word is text, which spares a shell its quotes."""
    try:
        call = ast.parse(text.strip(), mode="eval").body
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and not call.args:
            return call.func.id, {
                str(x.arg): x.value.id
                if isinstance(x.value, ast.Name)
                else ast.literal_eval(x.value)
                for x in call.keywords
            }
    except (SyntaxError, ValueError):
        pass
    raise ValueError(f'a metric takes its options by name, as in "fbeta(beta=2)", not as {text!r}')


def resolve_for(spec: Spec, metric: MetricLike, /, **options: Any) -> MetricCall:
    return spec.kind.adapted(spec, resolve(metric, **options))


def as_list(metrics: MetricLike | Iterable[MetricLike]) -> list[MetricLike]:
    return [metrics] if isinstance(metrics, str) or callable(metrics) else list(metrics)


class MetricReader:
    """Reads a metric from cells again and again. It checks the options at the first read only."""

    def __init__(self, metric: MetricCall, by_group: bool) -> None:
        self._metric, self._by_group, self._needed = metric, by_group, metric.needed
        self._checked: Callable[[Outcomes], Array] | None = None

    def outcomes(self, spec: Spec, cells: Cells) -> Outcomes:
        if self._metric.is_of_scores:
            return spec.kind.summary(spec, cells, self._by_group)
        return spec.kind.outcomes(spec, cells, self._by_group, self._needed)

    def __call__(self, spec: Spec, cells: Cells) -> Array:
        outcomes = self.outcomes(spec, cells)
        if self._checked is None:
            self._checked = self._metric.checked(outcomes)
        return self._checked(outcomes)
