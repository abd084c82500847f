"""The array protocol: all that the input rules and the algebra may ask of an array library."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = Any  # of whichever framework holds the counts
Device: TypeAlias = Any
HostArray: TypeAlias = NDArray[Any]  # counts are int64, or float64 if weighted
_Function: TypeAlias = Callable[..., Array]


class Namespace(Protocol):
    """The part of the array API standard that cmcore uses, besides operators and indexing."""

    bool: Any
    float32: Any
    float64: Any
    int64: Any
    uint8: Any

    any: _Function
    arange: _Function
    argmax: _Function
    asarray: _Function
    astype: _Function
    broadcast_to: _Function
    clip: _Function
    concat: _Function
    cumulative_sum: _Function
    exp: _Function
    expand_dims: _Function
    flip: _Function
    floor: _Function
    full_like: _Function
    isdtype: _Function
    isnan: _Function
    log: _Function
    log1p: _Function
    matrix_transpose: _Function
    max: _Function
    maximum: _Function
    moveaxis: _Function
    reshape: _Function
    searchsorted: _Function
    sqrt: _Function
    squeeze: _Function
    stack: _Function
    sum: _Function
    where: _Function
    zeros_like: _Function


class ArrayOps:
    """A namespace, with the choices that the standard leaves open: dtypes and placement."""

    def __init__(self, xp: Any) -> None:
        self.xp: Namespace = xp

    def cast(self, x: Array, dtype: Any) -> Array:
        """`x` in `dtype`, which may be `x` itself."""
        return self.xp.astype(x, dtype, copy=False)

    def float_dtype(self, like: Array) -> Any:
        """The widest float that the device of `like` computes in."""
        return self.xp.float64

    def constant(self, values: Sequence[Any], dtype: Any, like: Array) -> Array:
        """`values` as an array on the device of `like`."""
        return self.xp.asarray(values, dtype=dtype, device=like.device)

    def positions(self, length: int, like: Array) -> Array:
        """0..length-1 on the device of `like`."""
        return self.xp.arange(length, device=like.device)

    def sum(self, x: Array, axis: int = -1, keepdims: bool = False) -> Array:
        return self.xp.sum(x, axis=axis, keepdims=keepdims)

    def is_integer(self, x: Array) -> bool:
        return bool(self.xp.isdtype(x.dtype, "integral"))

    def filled(self, x: Array, where: Array, value: float) -> Array:
        return self.xp.where(where, value, x)

    def quotient(self, numerator: Array, denominator: Array, over_zero: float) -> Array:
        is_zero = denominator == 0
        return self.filled(numerator / self.filled(denominator, is_zero, 1.0), is_zero, over_zero)

    def mean_where(self, x: Array, where: Array, of_none: float) -> Array:
        """Of finite values, along the last axis."""
        weight = self.as_float(where)
        return self.quotient(self.sum(x * weight), self.sum(weight), of_none)

    def diagonal(self, matrix: Array) -> Array:
        """The diagonal of the last two axes."""
        size = matrix.shape[-1]
        return self.xp.reshape(matrix, (*matrix.shape[:-2], size * size))[..., :: size + 1]

    def running_sums(self, x: Array) -> Array:
        """Along the last axis."""
        return self.xp.cumulative_sum(x, axis=-1)

    def as_float(self, x: Array) -> Array:
        return self.cast(x, self.float_dtype(x))


class HostOps(ArrayOps):
    """NumPy 2.0 has no `cumulative_sum`, and its scalars lack parts of the standard.

    For a small matrix, its functions' Python wrappers would also take longer than the arithmetic.
    """

    def sum(self, x: Array, axis: int = -1, keepdims: bool = False) -> Array:
        return np.add.reduce(x, axis, keepdims=keepdims)  # type: ignore[call-overload]

    def is_integer(self, x: Array) -> bool:
        return x.dtype.kind in "iu"

    def as_float(self, x: Array) -> Array:
        return x.astype(np.float64, copy=False)

    def quotient(self, numerator: Array, denominator: Array, over_zero: float) -> Array:
        if np.count_nonzero(denominator) == np.size(denominator):
            return numerator / denominator
        return super().quotient(numerator, denominator, over_zero)

    def diagonal(self, matrix: Array) -> Array:
        return matrix.diagonal(0, -2, -1)

    def cast(self, x: Array, dtype: Any) -> Array:
        return x.astype(dtype, copy=False)

    def constant(self, values: Sequence[Any], dtype: Any, like: Array) -> Array:
        return np.asarray(values, dtype)

    def positions(self, length: int, like: Array) -> Array:
        return np.arange(length)

    def running_sums(self, x: Array) -> Array:
        return np.cumsum(x, axis=-1)


HOST_OPS = HostOps(np)
