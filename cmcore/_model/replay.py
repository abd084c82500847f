"""Notes the NumPy calls that a function makes of an array, to repeat them without its Python.

A training loop reads the same metric at every step, and most of that time goes to deciding what
to compute.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from cmcore._model.arrays import Array, HostArray

Replay: TypeAlias = Callable[[HostArray], Array]
_Step: TypeAlias = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]


class _NeedsValuesError(Exception):
    """The calls would depend on the values, so they hold for no other array."""


def _sum(x: Array, axis: Any = None, keepdims: bool = False) -> Array:
    return np.add.reduce(x, axis, None, None, keepdims)  # type: ignore[call-overload]


def _where(condition: Array, yes: Array, no: Array) -> Array:
    if type(condition) is np.bool and type(yes) is float and type(no) is np.float64:
        return np.float64(yes) if condition else no
    return np.where(condition, yes, no)


_QUICKER: dict[Any, Callable[..., Any]] = {
    np.sum: _sum,
    np.where: _where,
    np.reshape: lambda x, shape: x.reshape(shape),
    np.equal: operator.eq,
    np.true_divide: operator.truediv,
}
# Functions whose result's shape does not depend on the values.
_SHAPED_ALIKE = {np.any, np.cumsum, np.flip, np.matrix_transpose, np.max, np.zeros_like, *_QUICKER}


class Noted(NDArrayOperatorsMixin):
    """An array that knows which call made it, and shows Python only its shape and dtype."""

    def __init__(self, value: Array, step: _Step | None = None) -> None:
        self._value, self._step, self.shape, self.dtype = value, step, value.shape, value.dtype

    def __array_ufunc__(self, ufunc: Any, method: str, *arguments: Any, **options: Any) -> Noted:
        return _call(ufunc if method == "__call__" else getattr(ufunc, method), arguments, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Noted:
        if function in (np.stack, np.concatenate):
            return _call(lambda *parts: function(parts, **options), tuple(arguments[0]), {})
        if function not in _SHAPED_ALIKE:
            raise _NeedsValuesError
        return _call(function, arguments, options)

    def __getitem__(self, index: Any) -> Noted:
        if isinstance(index, Noted):  # even the shape would depend on the values
            raise _NeedsValuesError
        return _call(operator.getitem, (self, index), {})

    def __pow__(self, exponent: Any) -> Noted:
        # `**` takes a square root where it can, and `np.power` may round the last bit otherwise.
        return _call(operator.pow, (self, exponent), {})

    def astype(self, dtype: Any, copy: bool = True) -> Noted:
        return _call(lambda x: x.astype(dtype, copy=copy), (self,), {})

    def _refuse(self, *arguments: Any, **options: Any) -> Any:
        raise _NeedsValuesError

    __array__ = __bool__ = __float__ = __index__ = __iter__ = _refuse


def _call(function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Noted:
    nested = [*options.values(), *(y for x in arguments if type(x) in (list, tuple) for y in x)]
    if "out" in options or any(isinstance(x, Noted) for x in nested):
        raise _NeedsValuesError
    function = _QUICKER.get(function, function)
    value = function(*[x._value if isinstance(x, Noted) else x for x in arguments], **options)
    return Noted(value, (function, arguments, options))


def replay_of(function: Callable[[Any], Array], example: HostArray) -> Replay | None:
    """`function`, for other arrays of this shape and dtype; None if it looks at their values."""
    try:
        result = function(start := Noted(example))
    except (_NeedsValuesError, AttributeError, TypeError):
        return None
    known: list[Any] = [None]  # the input, each constant, and a place for each step's result
    places, steps = {id(start): 0}, list[Any]()

    def place_of(x: Any) -> int:
        if not isinstance(x, Noted):
            known.append(x)
            return len(known) - 1
        if id(x) not in places and x._step is not None:
            call, arguments, options = x._step
            first, *others = map(place_of, arguments)
            getter = operator.itemgetter(first, *others) if others else lambda x: (x[first],)
            places[id(x)] = place_of(None)
            call = functools.partial(call, **options) if options else call
            steps.append((call, getter, places[id(x)]))
        return places[id(x)]

    last = place_of(result)

    def replay(array: HostArray) -> Array:
        values = known.copy()
        values[0] = array
        for call, getter, place in steps:
            values[place] = call(*getter(values))
        return values[last][()]

    return replay
