"""Metrics and outcomes as methods and properties, which each class lists if its kind has them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol, TypeVar, cast

from cmcore._methods.base import Accumulator
from cmcore._model.arrays import Array
from cmcore._model.cells import Cells
from cmcore._model.options import Rows
from cmcore._model.spec import Spec
from cmcore.metrics._define import (
    DEFINITIONS,
    Average,
    Exclude,
    KappaWeights,
    MetricFunction,
    options_by_name,
)
from cmcore.metrics._from_counts import outcomes_of

_Method = TypeVar("_Method", bound=Callable[..., Any])


class ByClass(Protocol):
    def __call__(
        self,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float | None = None,
        by_group: bool = False,
    ) -> Array:
        """A value for each class or label, or their average. See `cmcore.metrics`."""


class Overall(Protocol):
    def __call__(
        self,
        *,
        average: None = None,
        exclude: tuple[()] = (),
        zero_division: float | None = None,
        by_group: bool = False,
    ) -> Array:
        """One value for the whole matrix. See `cmcore.metrics`."""


def by_class(function: MetricFunction) -> ByClass:
    def method(
        self: Accumulator,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float | None = None,
        by_group: bool = False,
    ) -> Array:
        return self._measure(
            function, by_group, average=average, exclude=exclude, zero_division=zero_division
        )

    method.__name__ = function.__name__
    return cast(ByClass, _documented(method))


def overall(function: MetricFunction) -> Overall:
    """It is the same method, but type checkers know that it takes no average."""
    return by_class(function)


def _documented(method: _Method) -> _Method:
    method.__qualname__ = f"Accumulator.{method.__name__}"
    method.__doc__ = DEFINITIONS[method.__name__].doc_as_method
    return options_by_name(method)


@_documented
def fbeta(
    self: Accumulator,
    beta: float,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float | None = None,
    by_group: bool = False,
) -> Array:
    options: Any = {"average": average, "exclude": exclude, "zero_division": zero_division}
    return self._measure("fbeta", by_group, beta=beta, **options)


@_documented
def kappa(
    self: Accumulator,
    weights: KappaWeights = None,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float | None = None,
    by_group: bool = False,
) -> Array:
    options: Any = {"average": average, "exclude": exclude, "zero_division": zero_division}
    return self._measure("kappa", by_group, weights=weights, **options)


@_documented
def expected_cost(
    self: Accumulator,
    costs: Any,
    *,
    rows: Rows | None = None,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float | None = None,
    by_group: bool = False,
) -> Array:
    options: Any = {"average": average, "exclude": exclude, "zero_division": zero_division}
    return self._measure("expected_cost", by_group, costs=costs, rows=rows, **options)


def _outcome(name: str, doc: str) -> Array:
    def read(spec: Spec, cells: Cells) -> Array:
        counts = getattr(outcomes_of(spec, cells), name)
        return counts[..., 1] if spec.is_sweep and spec.asks is None else counts

    return property(lambda self: self._holder.exact(read), doc=doc)


tp = _outcome("tp", "True positives by class.")
fp = _outcome("fp", "False positives by class.")
fn = _outcome("fn", "False negatives by class.")
tn = _outcome("tn", "True negatives by class.")
support = _outcome("support", "How many samples are truly of each class.")


def lacking(self: Accumulator, name: str) -> Any:
    """As `__getattr__`: what the kind cannot have is not listed, but says why if it is used."""
    if name == "tn":
        self._kind.check_has(name)
    if name in DEFINITIONS:
        return lambda *_, **__: self._kind.check_has(name)
    raise AttributeError(
        f"{type(self).__name__!r} object has no attribute {name!r}", name=name, obj=self
    )
