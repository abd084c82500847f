"""Wide counters from JAX's 32-bit arrays.

An unweighted count is high * 2^31 + low, in two uint32 words; the low word's top bit catches the
carry. A weighted count is high + low, in two floats, where low keeps what high rounded off.
"""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cmcore._core.arrays import Array
from cmcore_backends.spread import Spread

Words = tuple[Array, ...]
LOW_BITS = 31
LOW_MASK = np.uint32(2**LOW_BITS - 1)
_HIGHEST = np.uint32(2**32 - 1)
MAX_BATCH = 2**30


def split(counts: Array, float_dtype: Any) -> Words:
    if counts.dtype.kind == "f":
        high = counts.astype(float_dtype)
        return (counts - high).astype(float_dtype), high
    return (counts & int(LOW_MASK)).astype(np.uint32), (counts >> LOW_BITS).astype(np.uint32)


def join(low: Array, high: Array) -> Array:
    """The exact counts, from NumPy words or with x64 on."""
    if low.dtype.kind == "f":
        return high.astype(np.float64) + low
    return (high.astype(np.int64) << LOW_BITS) + low


def rounded(low: Array, high: Array) -> Array:
    if low.dtype.kind == "f":
        return high + low
    return high.astype(jnp.float32) * 2.0**LOW_BITS + low.astype(jnp.float32)


def add_words(a: Words, b: Words) -> Words:
    (a_low, a_high), (b_low, b_high) = a, b
    if a_low.dtype.kind == "f":
        high, error = _two_sum(a_high, b_high)
        high, low = _two_sum(high, a_low + b_low + error)
        return low, high
    low = a_low + b_low
    high = a_high + b_high + (low >> LOW_BITS)
    # A count that would wrap round to zero stays at 2^63, which a read refuses.
    wraps = high < jnp.maximum(a_high, b_high)
    return jnp.where(wraps, ~LOW_MASK, low & LOW_MASK), jnp.where(wraps, _HIGHEST, high)


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    # The barrier keeps XLA from cancelling the terms when one of them is a constant.
    total = jax.lax.optimization_barrier(a + b)
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def add_to_all(words: Words, index: Array, amounts: Array | None, spread: Spread | None) -> Words:
    """Adds at `index`, dropping indices past the end. Sharded indices stay where they are."""
    zeros = jnp.zeros_like(words[0])

    def plainly(index: Array, length: int = zeros.size) -> Array:
        if amounts is not None:
            return _totals(index, amounts.astype(zeros.dtype), length)
        # No index is negative, and allowing for one would cost a copy of them all.
        table = jnp.zeros(length, zeros.dtype)
        return table.at[index].add(1, mode="drop", wrap_negative_indices=False)

    def by_copies(index: Array) -> Array:
        assert spread is not None
        position = jnp.arange(index.size, dtype=index.dtype).reshape(index.shape)
        return spread.totals(jnp, plainly(spread.place(jnp, index, position), spread.length))

    if spread is None:
        totals = plainly(index)
    else:
        totals = jax.lax.platform_dependent(index, cuda=by_copies, default=plainly)
    return add_words(words, (totals, zeros) if amounts is None else (zeros, totals))


def add_to_some(words: Words, index: Array, amounts: Array | None) -> Words:
    """As `add_to_all`, but only the counters at `index` are read or written."""
    low, high = words
    if amounts is None:
        # Reading the low word before the scatter would make XLA copy it.
        low = low.at[index].add(1, mode="drop")
        added = (jnp.zeros(index.shape, low.dtype),) * 2
    else:
        index, amounts = index.ravel(), amounts.astype(low.dtype).ravel()
        slot = jnp.searchsorted(jnp.sort(index), index)
        totals = _totals(slot, amounts, index.size)[slot]
        added = jnp.zeros_like(totals), totals
    new_low, new_high = add_words((low[index], high[index]), added)
    return low.at[index].set(new_low, mode="drop"), high.at[index].set(new_high, mode="drop")


def _totals(index: Array, amounts: Array, length: int) -> Array:
    """Sums by index, to float32's precision however many there are.

    A float32 scatter of 10^6 weights errs by 1%. So each weight is scaled to its bin's largest
    and cut into integer digits, whose sums are exact.
    """
    zeros = jnp.zeros(length, amounts.dtype)
    if amounts.dtype == jnp.float64:
        return zeros.at[index].add(amounts, mode="drop")
    size_bits = index.size.bit_length()
    digit_bits = min(32 - size_bits, 24)
    exponent = jnp.frexp(zeros.at[index].max(amounts, mode="drop"))[1]
    scale = jnp.ldexp(jnp.float32(1), jnp.clip(exponent, -125, 126))
    rest, sums = amounts / scale[index], []
    for _ in range(math.ceil((26 + size_bits) / digit_bits)):
        rest = rest * 2.0**digit_bits
        digit = jnp.floor(rest)
        rest = rest - digit
        sums.append(
            jnp.zeros(length, jnp.uint32).at[index].add(digit.astype(jnp.uint32), mode="drop")
        )
    total = zeros
    for digit_sum in reversed(sums):
        total = (total + digit_sum.astype(jnp.float32)) * 2.0**-digit_bits
    return total * scale


def psum(words: Words, axis_name: Any) -> Words:
    """The sum over up to 65,536 devices. Whole words would lose their carries."""
    low, high = words
    if low.dtype.kind == "f":
        # Rounded to a grid that all devices share, the leading parts add up exactly.
        exponent = jnp.frexp(jax.lax.psum(high, axis_name))[1] + 1 - jnp.finfo(high.dtype).nmant
        grid = jnp.ldexp(jnp.ones((), high.dtype), jnp.maximum(exponent, -125))
        leading = jnp.floor(high / grid) * grid
        return _two_sum(*jax.lax.psum((leading, high - leading + low), axis_name))[::-1]
    bottom, middle, high = jax.lax.psum((low & 0xFFFF, low >> 16, high), axis_name)
    middle = middle + (bottom >> 16)
    return ((middle << 16) & LOW_MASK) | (bottom & 0xFFFF), high + (middle >> (LOW_BITS - 16))
