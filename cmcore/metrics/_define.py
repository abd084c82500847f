"""Turns a definition, a numerator over a denominator, into a metric with options and averages."""

from __future__ import annotations

import functools
import inspect
import math
import numbers
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias, TypeVar, cast

import numpy as np

from cmcore._backend.registry import ops_for
from cmcore._backend.tracing import runs_as_written
from cmcore._meaning.positive import positive_class
from cmcore._model.arrays import Array, ArrayOps
from cmcore._model.classes import Classes, Label
from cmcore._model.kinds import KIND_OF_ORIGIN
from cmcore._model.options import check_choice
from cmcore._model.public_paths import exported_from
from cmcore.metrics._outcomes import Outcomes, proper_classes, with_later, without

Average: TypeAlias = Literal["micro", "macro", "weighted", "binary", "samples"] | None
Exclude: TypeAlias = Label | Iterable[Label]
Fraction: TypeAlias = tuple[Array, Array]
KappaWeights: TypeAlias = Literal["linear", "quadratic"] | None

_Function = TypeVar("_Function", bound=Callable[..., Any])

_EXAMPLE = "[[8, 2], [1, 4]]"


class MetricFunction(Protocol):
    __name__: str

    def __call__(
        self,
        outcomes: Outcomes,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float | None = None,
    ) -> Array: ...


@dataclass(frozen=True)
class Definition:
    name: str
    title: str
    function: Callable[..., Array]  # the public one
    fraction: Callable[..., Fraction]  # of outcomes in floats
    doc_as_method: str = ""
    options: frozenset[str] = frozenset({"average", "exclude", "zero_division"})
    by_class: bool = False
    proportion: bool = False  # the fraction is successes over trials
    disjoint: bool = False  # each sample is a trial for one class at most
    needs_matrix: bool = False
    lower_is_better: bool = False
    signed: bool = False  # it lies between -1 and 1, not 0 and 1
    unbounded: bool = False  # it has infinity in the place of 1
    biased: bool = False  # by so much, where cells are sparse, that no interval makes up for it

    @property
    def over_zero(self) -> float:
        """What 0/0 gives by default. An undefined figure never flatters."""
        return math.nan if self.lower_is_better else 0.0

    def evaluate(
        self,
        outcomes: Outcomes,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float | None = None,
        **parameters: Any,
    ) -> Array:
        if not isinstance(outcomes, Outcomes):
            raise _not_outcomes(self.name)
        ops = ops_for(outcomes.tp)
        zero_division = self.over_zero if zero_division is None else _as_number(zero_division)
        numerator, denominator = self.terms(outcomes, average, exclude, **parameters)
        # Under torch.compile a float may be symbolic, and can then only be compared.
        is_finite = not self.unbounded and -1 <= zero_division <= 1
        if self.unbounded:
            value = divide(ops, numerator, denominator, zero_division)
        else:
            value = ops.quotient(numerator, denominator, zero_division)
        if average == "macro" and is_finite:
            value = ops.mean_where(value, self.included(outcomes, exclude), zero_division)
        elif average in ("macro", "weighted"):
            weight = ops.as_float(self.included(outcomes, exclude))
            if average == "weighted":
                weight = weight * ops.as_float(outcomes.support)
            value = weighted_mean(ops, value, weight, zero_division)
        if ops.xp.isdtype(outcomes.tp.dtype, "integral"):
            return value[()] if type(value) is np.ndarray else value
        # Traced counts with invalid samples are NaN, and no rule for 0/0 may hide that.
        tp = ops.as_float(outcomes.tp)
        return value + 0.0 * (tp if len(value.shape) == len(tp.shape) else tp[..., 0])

    def terms(
        self, outcomes: Outcomes, average: Average, exclude: Exclude, **parameters: Any
    ) -> Fraction:
        """The fraction, for each class unless `average` pools the counts or picks a class."""
        if average == "samples":
            raise ValueError(
                'average="samples" is for the methods, reports and intervals of a '
                "MultilabelConfusionMatrix with keep_samples=True"
            )
        check_choice("average", average, (None, "micro", "macro", "weighted", "binary"))
        check_defined(self.name, outcomes.origin)
        _excluded(outcomes, exclude)  # which refuses a class that there is not
        has_class_axis = self.by_class or not outcomes.exclusive
        if not has_class_axis and (average is not None or _is_given(exclude)):
            raise ValueError(f"{self.name} is one number for all classes: no average or exclude")

        ops = ops_for(outcomes.tp)
        included = self.included(outcomes, exclude) if average == "micro" else None
        positive = positive_position(outcomes) if average == "binary" else None

        def count(name: str) -> Callable[[], Array]:
            def as_floats() -> Array:
                x = ops.as_float(getattr(outcomes, name))
                if included is not None:
                    return ops.xp.sum(ops.xp.where(included, x, 0.0), axis=-1)
                return x if positive is None else x[..., positive]

            return as_floats

        floats = with_later(outcomes, **{name: count(name) for name in ("tp", "fp", "fn", "tn")})
        if has_class_axis and not self.by_class:
            floats = floats.each_against_rest()
        return self.fraction(floats, **parameters)

    def included(self, outcomes: Outcomes, exclude: Exclude) -> Array:
        ops, size = ops_for(outcomes.tp), outcomes.tp.shape[-1]
        seen = outcomes.tp + outcomes.fp + outcomes.fn
        # A label that never occurs still has an accuracy, but no precision or recall.
        included = seen > 0 if self.by_class else seen >= 0
        for mask in (outcomes.included, without(ops, size, _excluded(outcomes, exclude), seen)):
            included = included if mask is None else included & mask
        return included


DEFINITIONS: dict[str, Definition] = {}


def _excluded(outcomes: Outcomes, exclude: Exclude) -> list[int]:
    classes = outcomes.classes or Classes(outcomes.tp.shape[-1])
    return classes.positions(() if exclude is None else exclude)


def check_defined(name: str, origin: str | None) -> None:
    if origin == "scores":
        raise ValueError(
            f"{name} needs one threshold, as in sweep.at(0.5); a sweep reports roc_auc and "
            "average_precision, and for probabilities brier and calibration_error"
        )
    if origin is not None:
        KIND_OF_ORIGIN[origin].check_has(name)


def overall(
    result: str, title: str | None = None, **traits: bool
) -> Callable[[Callable[[Outcomes], Fraction]], MetricFunction]:
    """Makes a fraction a public function. `result` is what the example in its docstring prints."""

    def define(fraction: Callable[[Outcomes], Fraction]) -> MetricFunction:
        def function(
            outcomes: Outcomes,
            *,
            average: Average = None,
            exclude: Exclude = (),
            zero_division: float | None = None,
        ) -> Array:
            return DEFINITIONS[name].evaluate(outcomes, average, exclude, zero_division)

        name = function.__name__ = function.__qualname__ = fraction.__name__
        function.__doc__ = fraction.__doc__
        return written_out(fraction, "", result, title, **traits)(function)

    return define


by_class = functools.partial(overall, by_class=True)


def written_out(
    fraction: Callable[..., Fraction],
    given: str,
    result: str,
    title: str | None = None,
    **traits: bool,
) -> Callable[[_Function], _Function]:
    """For a public function with a parameter of its own, which its example is `given`."""

    def register(function: _Function) -> _Function:
        name, meaning = function.__name__, inspect.cleandoc(function.__doc__ or "")
        function.__doc__ = (
            f'{meaning}\n\n>>> outcomes = Outcomes.from_matrix(np.array({_EXAMPLE}), rows="true")\n'
            f">>> print({name}(outcomes{given and ', '}{given}).round(3))\n{result}"
        )
        as_method = (
            f'{meaning}\n\n>>> cm = ConfusionMatrix.from_matrix({_EXAMPLE}, rows="true")\n'
            f">>> print(cm.{name}({given}).round(3))\n{result}"
        )
        heading = title or name.replace("_", " ").capitalize()
        options = frozenset(function.__annotations__) - {"outcomes", "return"}
        function = exported_from("cmcore.metrics")(options_by_name(function))
        DEFINITIONS[name] = Definition(
            name, heading, function, fraction, as_method, options, **traits
        )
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
    return positive_class(classes, outcomes.positive)


def coverage(outcomes: Outcomes) -> Array:
    ops = ops_for(outcomes.tp)
    proper = proper_classes(outcomes)
    predicted = ops.as_float(outcomes.tp + outcomes.fp)
    return divide(
        ops, ops.xp.sum(predicted[..., :proper], axis=-1), ops.xp.sum(predicted, axis=-1), 0.0
    )


def divide(ops: ArrayOps, numerator: Array, denominator: Array, zero_division: float) -> Array:
    """0/0 is `zero_division`; anything more over 0, as in a likelihood ratio, is infinite."""
    quotient = ops.quotient(numerator, denominator, zero_division)
    return ops.xp.where((denominator == 0) & (numerator > 0), math.inf, quotient)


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
