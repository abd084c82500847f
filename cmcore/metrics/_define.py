"""Turns a definition, a numerator over a denominator, into a metric with options and averages."""

from __future__ import annotations

import inspect
import math
import numbers
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, TypeAlias, cast

from cmcore._adapter import runs_as_written
from cmcore._arrays import Array, ArrayOps
from cmcore._classes import Classes, Label
from cmcore._outcomes import Outcomes, without
from cmcore._spec import check_choice
from cmcore_backends import ops_for

Average: TypeAlias = Literal["micro", "macro", "weighted", "binary"] | None
Exclude: TypeAlias = Label | Iterable[Label]
Fraction: TypeAlias = tuple[Array, Array]


class Metric(Protocol):
    __name__: str

    def __call__(
        self,
        outcomes: Outcomes,
        /,
        *parameters: Any,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        **named_parameters: Any,
    ) -> Array: ...


@dataclass(frozen=True)
class Definition:
    name: str
    title: str
    fraction: Callable[..., Fraction]  # of outcomes in floats
    by_class: bool
    proportion: bool = False  # the fraction is successes over trials
    disjoint: bool = False  # each sample is a trial for one class at most
    needs_matrix: bool = False
    lower_is_better: bool = False

    def evaluate(
        self,
        outcomes: Outcomes,
        *parameters: Any,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        **named_parameters: Any,
    ) -> Array:
        if not isinstance(outcomes, Outcomes):
            raise TypeError(f"{self.name} takes Outcomes, such as cm.outcomes() gives")
        ops = ops_for(outcomes.tp)
        zero_division = _as_number(zero_division)
        numerator, denominator = self.terms(
            outcomes, average, exclude, parameters, named_parameters
        )
        value = divide(ops, numerator, denominator, zero_division)
        if average in ("macro", "weighted"):
            weight = ops.as_float(self.included(outcomes, exclude))
            if average == "weighted":
                weight = weight * ops.as_float(outcomes.support)
            value = weighted_mean(ops, value, weight, zero_division)
        # Traced counts with invalid samples are NaN, and no rule for 0/0 may hide that.
        tp = ops.as_float(outcomes.tp)
        return value + 0.0 * (tp if len(value.shape) == len(tp.shape) else tp[..., 0])

    def terms(
        self,
        outcomes: Outcomes,
        average: Average,
        exclude: Exclude,
        parameters: tuple[Any, ...],
        named_parameters: dict[str, Any],
    ) -> Fraction:
        """The fraction, for each class unless `average` pools the counts or picks a class."""
        check_choice("average", average, (None, "micro", "macro", "weighted", "binary"))
        included = self.included(outcomes, exclude)
        has_class_axis = self.by_class or not outcomes.exclusive
        if not has_class_axis and (average is not None or _is_given(exclude)):
            raise ValueError(f"{self.name} is one number for all classes: no average or exclude")
        if average == "binary" and outcomes.tp.shape[-1] != 2:
            raise ValueError(f'average="binary" needs 2 classes, not {outcomes.tp.shape[-1]}')

        ops = ops_for(outcomes.tp)
        counts = [ops.as_float(x) for x in (outcomes.tp, outcomes.fp, outcomes.fn, outcomes.tn)]
        if average == "micro":
            counts = [ops.xp.sum(ops.xp.where(included, x, 0.0), axis=-1) for x in counts]
        elif average == "binary":
            counts = [x[..., 1] for x in counts]
        tp, fp, fn, tn = counts
        floats = replace(outcomes, tp=tp, fp=fp, fn=fn, tn=tn)
        if has_class_axis and not self.by_class:
            floats = floats.each_against_rest()
        elif self.needs_matrix:
            floats = replace(floats, matrix=ops.as_float(full_matrix(outcomes, self.name)))
        return self.fraction(floats, *parameters, **named_parameters)

    def included(self, outcomes: Outcomes, exclude: Exclude) -> Array:
        ops, size = ops_for(outcomes.tp), outcomes.tp.shape[-1]
        seen = outcomes.tp + outcomes.fp + outcomes.fn
        # A label that never occurs still has an accuracy, but no precision or recall.
        included = seen > 0 if self.by_class else seen >= 0
        excluded = (outcomes.classes or Classes(size)).positions(() if exclude is None else exclude)
        for mask in (outcomes.included, without(ops, size, excluded, seen)):
            included = included if mask is None else included & mask
        return included


DEFINITIONS: dict[str, Definition] = {}


def define(title: str | None = None, **traits: bool) -> Callable[[Callable[..., Fraction]], Metric]:
    def register(fraction: Callable[..., Fraction]) -> Metric:
        name = fraction.__name__
        definition = Definition(
            name, title or name.replace("_", " ").capitalize(), fraction, **traits
        )
        DEFINITIONS[name] = definition
        own = list(inspect.signature(fraction).parameters.values())[1:]
        own_count = len(own)

        @runs_as_written
        def metric(outcomes: Outcomes, *parameters: Any, **options: Any) -> Array:
            if len(parameters) > own_count:
                raise TypeError(f"{name} takes its options by name, as in average='macro'")
            return definition.evaluate(outcomes, *parameters, **options)

        _, first, _, *shared, _ = inspect.signature(Definition.evaluate).parameters.values()
        metric.__signature__ = inspect.Signature([first, *own, *shared])  # type: ignore[attr-defined]
        metric.__name__ = metric.__qualname__ = name
        metric.__doc__, metric.__module__ = fraction.__doc__, "cmcore.metrics"
        return cast(Metric, metric)

    return register


def definition_of(metric: Any) -> Definition | None:
    """The definition behind a name or one of cmcore's metrics; None for a user's function."""
    if isinstance(metric, str):
        if metric not in DEFINITIONS:
            raise ValueError(f"there is no metric {metric!r}; choose from {', '.join(DEFINITIONS)}")
        return DEFINITIONS[metric]
    if not callable(metric):
        raise TypeError(f"a metric is a name or a function of Outcomes, not {metric!r}")
    is_ours = getattr(metric, "__module__", None) == "cmcore.metrics"
    return DEFINITIONS[metric.__name__] if is_ours else None


def evaluate(metric: str | Callable[..., Any], outcomes: Outcomes, **options: Any) -> Array:
    definition = definition_of(metric)
    function: Any = metric if definition is None else definition.evaluate
    return function(outcomes, **options)


def full_matrix(outcomes: Outcomes, purpose: str) -> Array:
    if outcomes.matrix is None:
        raise needs_dense_store(purpose)
    return outcomes.matrix


def needs_dense_store(purpose: str) -> ValueError:
    return ValueError(
        f'{purpose} needs every cell of the matrix, and store="classwise" keeps only the '
        'diagonal and the margins; count with store="dense"'
    )


def divide(ops: ArrayOps, numerator: Array, denominator: Array, zero_division: float) -> Array:
    """0/0 is `zero_division`; anything more over 0, as in a likelihood ratio, is infinite."""
    xp, is_zero = ops.xp, denominator == 0
    quotient = numerator / xp.where(is_zero, 1.0, denominator)
    quotient = xp.where(is_zero, zero_division, quotient)
    return xp.where(is_zero & (numerator > 0), math.inf, quotient)


def weighted_mean(ops: ArrayOps, value: Array, weight: Array, zero_division: float) -> Array:
    xp = ops.xp
    weight = xp.where(xp.isnan(value), 0.0, weight)
    total = xp.sum(xp.where(weight > 0, value, 0.0) * weight, axis=-1)
    return divide(ops, total, xp.sum(weight, axis=-1), zero_division)


def _is_given(exclude: Any) -> bool:
    return not (exclude is None or (isinstance(exclude, tuple | list) and not exclude))


def _as_number(zero_division: Any) -> float:
    if not isinstance(zero_division, int | float | numbers.Real):
        raise TypeError(f"zero_division must be a number or NaN, not {zero_division!r}")
    return float(zero_division)
