"""Turns a definition, a numerator over a denominator, into a metric with options and averages."""

from __future__ import annotations

import functools
import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias, TypedDict, TypeVar, cast

import numpy as np

from cmcore._core.arrays import Array, ArrayOps
from cmcore._core.classes import Classes, Label
from cmcore._core.kind import COUNTS, Origin
from cmcore._core.options import check_choice
from cmcore._core.pickling import exported_from
from cmcore._core.positive import positive_class
from cmcore._core.tracing import runs_as_written
from cmcore._engine.registry import ops_for
from cmcore.metrics._outcomes import Outcomes, proper_classes, without

Average: TypeAlias = Literal["micro", "macro", "weighted", "binary", "samples"] | None
Exclude: TypeAlias = Label | Iterable[Label]
Fraction: TypeAlias = tuple[Array, Array]
KappaWeights: TypeAlias = Literal["linear", "quadratic"] | None

_Function = TypeVar("_Function", bound=Callable[..., Any])

_AVERAGES = (None, "micro", "macro", "weighted", "binary")
OF_TARGETS, OF_OVERLAP = ("tp", "fn"), ("tp", "fp", "fn")  # for `Definition.uses`
COUNTS_BY_ORIGIN = {None: COUNTS, "matches": OF_OVERLAP, "ranks": OF_TARGETS, "scores": ()}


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


class MetricOptions(TypedDict, total=False):
    """What a metric's method takes beside `average`."""

    exclude: Exclude
    zero_division: float | None
    by_group: bool


@dataclass(frozen=True)
class Definition:
    name: str
    title: str
    function: Callable[..., Array]  # the public one
    fraction: Callable[..., Fraction]  # of outcomes in floats
    options: frozenset[str]
    by_class: bool = False
    uses: tuple[str, ...] = COUNTS  # the counts that its fraction looks at
    needs_matrix: bool = False
    needs_tally: bool = False  # it cannot do without what `Kind.prepared` gives it
    lower_is_better: bool = False
    signed: bool = False  # it lies between -1 and 1, not 0 and 1
    unbounded: bool = False  # it has infinity in the place of 1
    sums_to_one: bool = False  # over exclusive classes, since it is each one's share of the samples
    # For intervals and tests:
    proportion: bool = False  # the fraction is successes over trials
    disjoint: bool = False  # each sample is a trial for one class at most
    counts_hits: bool = False  # it depends only on whether each sample is right
    evens_classes: bool = False  # a rare class matters as much as a common one
    biased: bool = False  # by so much, where cells are sparse, that no interval makes up for it
    no_interval: str | None = None  # why no method holds for it
    pools: bool = True  # whether it has a micro average
    formula: str | None = None  # the standard interval of one table, if it is no proportion
    # For sweeps:
    convex: bool = False  # its best threshold is at a corner of the ROC curve
    variant: tuple[str, str] | None = None  # an option, and the metric that it stands for with that

    @property
    def over_zero(self) -> float:
        """What 0/0 gives by default. An undefined figure never flatters."""
        return math.nan if self.lower_is_better else 0.0

    def checked(self, like: Outcomes, **options: Any) -> CheckedMetric:
        return CheckedMetric(self, like, **options)

    def evaluate(self, outcomes: Outcomes, **options: Any) -> Array:
        if not isinstance(outcomes, Outcomes):
            raise _not_outcomes(self.name)
        return self.checked(outcomes, **options)(outcomes)

    def is_defined_for(self, origin: Origin | None) -> bool:
        if origin == "matches" and not self.by_class:  # they have no total of samples either
            return False
        return all(count in COUNTS_BY_ORIGIN[origin] for count in self.uses)

    def check_origin(self, origin: Origin | None) -> None:
        if not self.is_defined_for(origin):
            raise undefined_for(origin, self.name)


DEFINITIONS: dict[str, Definition] = {}


class CheckedMetric:
    """A metric with options that have been checked, for outcomes of the same classes as `like`.

    Calling it does only the arithmetic, so a training loop keeps it from step to step.
    """

    def __init__(
        self,
        definition: Definition,
        like: Outcomes,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float | None = None,
        **parameters: Any,
    ) -> None:
        if average == "samples":
            raise ValueError(
                'average="samples" is for the methods, reports and intervals of a '
                "MultilabelConfusionMatrix with keep_samples=True"
            )
        check_choice("average", average, _AVERAGES)
        definition.check_origin(like.origin)
        self.definition, self.average, self.parameters = definition, average, parameters
        self.over_zero = (
            definition.over_zero if zero_division is None else _as_number(zero_division)
        )
        self.excluded = excluded_positions(like, exclude)
        if like.exclusive and not definition.by_class and (average is not None or self.excluded):
            raise ValueError(
                f"{definition.name} is one number for all classes: no average or exclude"
            )
        self.positive = positive_position(like) if average == "binary" else None

    def __call__(self, outcomes: Outcomes) -> Array:
        ops, over_zero = ops_for(outcomes.tp), self.over_zero
        numerator, denominator = self.terms(outcomes)
        if self.definition.unbounded:
            value = divide(ops, numerator, denominator, over_zero)
        else:
            value = ops.quotient(numerator, denominator, over_zero)
        # Under torch.compile a float may be symbolic, and can then only be compared.
        is_finite = not self.definition.unbounded and -1 <= over_zero <= 1
        if self.average == "macro" and is_finite:
            value = ops.mean_where(value, self.included(outcomes), over_zero)
        elif self.average in ("macro", "weighted"):
            weight = ops.as_float(self.included(outcomes))
            if self.average == "weighted":
                weight = weight * ops.as_float(outcomes.support)
            value = weighted_mean(ops, value, weight, over_zero)
        if ops.is_integer(outcomes.tp):
            return value[()] if type(value) is np.ndarray else value
        # Traced counts with invalid samples are NaN, and no rule for 0/0 may hide that.
        tp = ops.as_float(outcomes.tp)
        return value + 0.0 * (tp if len(value.shape) == len(tp.shape) else tp[..., 0])

    def terms(self, outcomes: Outcomes) -> Fraction:
        """The fraction, for each class unless the average pools the counts or picks a class."""
        ops = ops_for(outcomes.tp)
        is_of_each_label = not (self.definition.by_class or outcomes.exclusive)
        included = self.included(outcomes) if self.average == "micro" else None
        floats: dict[str, Array] = dict.fromkeys(COUNTS)
        for name in COUNTS if is_of_each_label else self.definition.uses:
            count = ops.as_float(getattr(outcomes, name))
            if included is not None:
                count = ops.sum(ops.xp.where(included, count, 0.0))
            floats[name] = count if self.positive is None else count[..., self.positive]
        own = Outcomes(
            **floats,
            matrix=outcomes.matrix,
            classes=outcomes.classes,
            rows=outcomes.rows,
            positive=outcomes.positive,
        )
        return self.definition.fraction(
            own.each_against_rest() if is_of_each_label else own, **self.parameters
        )

    def included(self, outcomes: Outcomes) -> Array:
        # A label that never occurs still has an accuracy and a share, but no precision or recall.
        unseen_too = self.definition.sums_to_one or not self.definition.by_class
        return averaged_classes(outcomes, self.excluded, unseen_too)


def excluded_positions(outcomes: Outcomes, exclude: Exclude | None) -> list[int]:
    classes = outcomes.classes or Classes(outcomes.tp.shape[-1])
    return classes.positions(() if exclude is None else exclude)


def averaged_classes(outcomes: Outcomes, excluded: list[int], unseen_too: bool = False) -> Array:
    """A mask of the classes that an average takes: by default those that occur on either side."""
    seen = outcomes.tp + outcomes.fp + outcomes.fn
    included = seen >= 0 if unseen_too else seen > 0
    for mask in (outcomes.included, without(seen.shape[-1], excluded, seen)):
        included = included if mask is None else included & mask
    return included


def undefined_for(origin: Origin | None, name: str) -> ValueError:
    """The error for a metric or a count that outcomes of this origin do not have."""
    lack = {
        "matches": "true negatives, which boxes and spans do not have",
        "ranks": "one predicted class for each sample, which top-k does not have",
        "scores": "one threshold, as in sweep.at(0.5)",
    }[str(origin)]
    choices = [x.name for x in DEFINITIONS.values() if x.is_defined_for(origin)]
    return ValueError(f"{name} needs {lack}; choose from {', '.join(choices)}")


def overall(
    title: str | None = None, **traits: Any
) -> Callable[[Callable[[Outcomes], Fraction]], MetricFunction]:
    """Makes a fraction a public function. `traits` are fields of `Definition`."""

    def define(fraction: Callable[[Outcomes], Fraction]) -> MetricFunction:
        def function(
            outcomes: Outcomes,
            *,
            average: Average = None,
            exclude: Exclude = (),
            zero_division: float | None = None,
        ) -> Array:
            definition = DEFINITIONS[name]
            return definition.evaluate(
                outcomes, average=average, exclude=exclude, zero_division=zero_division
            )

        name = function.__name__ = function.__qualname__ = fraction.__name__
        function.__doc__ = fraction.__doc__
        return written_out(fraction, title, **traits)(function)

    return define


by_class = functools.partial(overall, by_class=True)


def written_out(
    fraction: Callable[..., Fraction], title: str | None = None, **traits: Any
) -> Callable[[_Function], _Function]:
    """Registers a public function that is written out, since it has a parameter of its own."""

    def register(function: _Function) -> _Function:
        name = function.__name__
        options = frozenset(function.__annotations__) - {"outcomes", "return"}
        function = exported_from("cmcore.metrics")(options_by_name(function))
        heading = title or name.replace("_", " ").capitalize()
        DEFINITIONS[name] = Definition(name, heading, function, fraction, options, **traits)
        return function

    return register


def options_by_name(function: _Function) -> _Function:
    """Names the cure for `recall("macro")`, where Python would only count the arguments."""
    most, function = function.__code__.co_argcount, runs_as_written(function)

    @functools.wraps(function)
    def checked(*arguments: Any, **options: Any) -> Any:
        if len(arguments) > most:
            if not isinstance(arguments[0], (Outcomes, Measured)):
                raise _not_outcomes(function.__name__)
            raise TypeError(f"{function.__name__} takes its options by name, as in average='macro'")
        return function(*arguments, **options)

    return cast(_Function, checked)


class Measured(ABC):
    """Counts that have metrics as their methods."""

    @abstractmethod
    def _measure(self, metric: Callable[..., Array], /, **options: Any) -> Array:
        """`options` are the metric's, and `by_group`."""

    @abstractmethod
    def _count_by_class(self, name: str) -> Array:
        """A field of `Outcomes`."""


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


def _as_number(zero_division: Any) -> float:
    if not isinstance(zero_division, (int, float, numbers.Real)):
        raise TypeError(f"zero_division must be a number or NaN, not {zero_division!r}")
    return float(zero_division)
