"""Turns a definition, a numerator over a denominator, into a metric with options and averages."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypeVar, cast

from cmcore._backend.registry import ops_for
from cmcore._backend.tracing import python_is_traced, runs_as_written
from cmcore._model.arrays import Array, ArrayOps
from cmcore._model.classes import Classes, Label, warn_if_positive_is_unclear
from cmcore._model.naming import exported_from
from cmcore._model.options import check_choice
from cmcore._model.storage import needs_every_cell
from cmcore.metrics._by_cells import fraction_by_cells, is_chunked
from cmcore.metrics._outcomes import Outcomes, with_fields, without

Average: TypeAlias = Literal["micro", "macro", "weighted", "binary"] | None
Exclude: TypeAlias = Label | Iterable[Label]
Fraction: TypeAlias = tuple[Array, Array]
KappaWeights: TypeAlias = Literal["linear", "quadratic"] | None

_Function = TypeVar("_Function", bound=Callable[..., Any])

_OF_TARGETS = ("recall", "sensitivity", "fnr")
_OF_OVERLAP = ("precision", "ppv", "fdr", "f1", "fbeta", "dice", "iou", "fowlkes_mallows")
# By the outcomes' origin: what they lack, and the metrics that do without it.
_DEFINED_FOR = {
    "matches": ("true negatives, which boxes and spans do not have", _OF_OVERLAP + _OF_TARGETS),
    "ranks": (
        "one predicted class for each sample, which top-k does not have",
        ("accuracy", "error_rate", "balanced_accuracy", *_OF_TARGETS),
    ),
}


@dataclass(frozen=True)
class Definition:
    name: str
    title: str
    function: Callable[..., Array]  # the public one
    fraction: Callable[..., Fraction]  # of outcomes in floats
    by_class: bool
    proportion: bool = False  # the fraction is successes over trials
    disjoint: bool = False  # each sample is a trial for one class at most
    needs_matrix: bool = False
    lower_is_better: bool = False
    signed: bool = False  # it lies between -1 and 1, not 0 and 1
    unbounded: bool = False  # it has infinity in the place of 1
    biased: bool = False  # by so much, where cells are sparse, that no interval makes up for it

    def evaluate(
        self,
        outcomes: Outcomes,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        **parameters: Any,
    ) -> Array:
        if not isinstance(outcomes, Outcomes):
            raise _not_outcomes(self.name)
        ops = ops_for(outcomes.tp)
        zero_division = _as_number(zero_division)
        numerator, denominator = self.terms(outcomes, average, exclude, **parameters)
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
        self, outcomes: Outcomes, average: Average, exclude: Exclude, **parameters: Any
    ) -> Fraction:
        """The fraction, for each class unless `average` pools the counts or picks a class."""
        check_choice("average", average, (None, "micro", "macro", "weighted", "binary"))
        check_defined(self.name, outcomes.origin)
        included = self.included(outcomes, exclude)
        has_class_axis = self.by_class or not outcomes.exclusive
        if not has_class_axis and (average is not None or _is_given(exclude)):
            raise ValueError(f"{self.name} is one number for all classes: no average or exclude")

        ops = ops_for(outcomes.tp)
        counts = [ops.as_float(x) for x in (outcomes.tp, outcomes.fp, outcomes.fn, outcomes.tn)]
        if average == "micro":
            counts = [ops.xp.sum(ops.xp.where(included, x, 0.0), axis=-1) for x in counts]
        elif average == "binary":
            positive = positive_position(outcomes)
            counts = [x[..., positive] for x in counts]
        tp, fp, fn, tn = counts
        floats = with_fields(outcomes, tp=tp, fp=fp, fn=fn, tn=tn)
        if has_class_axis and not self.by_class:
            floats = floats.each_against_rest()
        elif is_chunked(outcomes.matrix) and (
            self.needs_matrix or parameters.get("weights") in ("linear", "quadratic")
        ):
            return fraction_by_cells(self.name, floats, **parameters)
        elif self.needs_matrix:
            floats = with_fields(floats, matrix=ops.as_float(full_matrix(outcomes, self.name)))
        return self.fraction(floats, **parameters)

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


def check_defined(name: str, origin: str | None) -> None:
    if origin is not None and name not in _DEFINED_FOR[origin][1]:
        lacking, defined = _DEFINED_FOR[origin]
        raise ValueError(f"{name} needs {lacking}; choose from {', '.join(defined)}")


def define(
    fraction: Callable[..., Fraction], title: str | None = None, **traits: bool
) -> Callable[[_Function], _Function]:
    """Registers a public function, which evaluates the definition that this makes for it."""

    def register(function: _Function) -> _Function:
        name = function.__name__
        heading = title or name.replace("_", " ").capitalize()
        function = exported_from("cmcore.metrics")(options_by_name(function))
        DEFINITIONS[name] = Definition(name, heading, function, fraction, **traits)
        return function

    return register


def options_by_name(function: _Function) -> _Function:
    """Names the cure for `recall("macro")`, where Python would only count the arguments."""
    most, function = function.__code__.co_argcount, runs_as_written(function)

    @functools.wraps(function)
    def checked(*arguments: Any, **options: Any) -> Any:
        if len(arguments) > most:
            if "." not in function.__qualname__ and not isinstance(arguments[0], Outcomes):
                raise _not_outcomes(function.__name__)
            raise TypeError(f"{function.__name__} takes its options by name, as in average='macro'")
        return function(*arguments, **options)

    return cast(_Function, checked)


def positive_position(outcomes: Outcomes) -> int:
    classes = outcomes.classes or Classes(outcomes.tp.shape[-1])
    if classes.proper != 2:
        raise ValueError(f'average="binary" needs 2 classes, not {classes.proper}')
    if outcomes.positive is not None:
        return outcomes.positive
    if not python_is_traced():
        warn_if_positive_is_unclear(classes)
    return 1


def coverage(outcomes: Outcomes) -> Array:
    ops = ops_for(outcomes.tp)
    proper = outcomes.tp.shape[-1] if outcomes.classes is None else outcomes.classes.proper
    predicted = ops.as_float(outcomes.tp + outcomes.fp)
    return divide(
        ops, ops.xp.sum(predicted[..., :proper], axis=-1), ops.xp.sum(predicted, axis=-1), 0.0
    )


def full_matrix(outcomes: Outcomes, purpose: str) -> Array:
    if outcomes.matrix is None:
        raise needs_every_cell(purpose)
    return outcomes.matrix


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


def _not_outcomes(name: str) -> TypeError:
    return TypeError(
        f"{name} takes Outcomes, such as cm.outcomes() gives; for labels, see "
        f"ConfusionMatrix.from_data(preds=..., targets=...).{name}()"
    )


def _is_given(exclude: Any) -> bool:
    return not (exclude is None or (isinstance(exclude, (tuple, list)) and not exclude))


def _as_number(zero_division: Any) -> float:
    if not isinstance(zero_division, (int, float, numbers.Real)):
        raise TypeError(f"zero_division must be a number or NaN, not {zero_division!r}")
    return float(zero_division)
