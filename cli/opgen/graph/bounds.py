"""Arrays in float64 or int64, each with a bound on how far a correct kernel may be from it.

The bounds follow every rounding through the formula, so a test needs no tolerance of its own: it is tight
where the formula is well conditioned, and loose just where it is not. An infinite bound allows any value.
"""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from opgen.runtime.meta import FLOATS, INTS, wide

Array = Any


class Bounded(NamedTuple):
    value: Array
    error: Array  # for a bool, 1 where it may be either

    def moved(self, move: Callable[[Array], Array]) -> "Bounded":
        return Bounded(move(self.value), move(self.error))


def numpy_dtype(name: str) -> Any:
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def widest(x: Array) -> Array:
    x = np.asarray(x)
    return x if x.dtype == bool else x.astype(np.int64 if x.dtype.kind in "iu" else np.float64)


def exact(x: Array) -> Bounded:
    return Bounded(widest(x), np.zeros(np.shape(x)))


def rounded(x: Array, dtype: str) -> Array:
    """`x` as a cast to `dtype` leaves it: a float past an integer's range saturates, and NaN is 0."""
    x = np.asarray(x)
    if dtype in INTS and x.dtype.kind == "f":
        low, high = INTS[wide(dtype)]
        inside = np.where((x > low) & (x < high + 1), x, 0).astype(np.int64)
        x = np.where(x <= low, low, np.where(x >= high + 1, high, inside))
    return widest(x.astype(numpy_dtype(dtype)))


def distance(a: Array, b: Array) -> Array:
    gap = np.abs(np.asarray(a, np.float64) - np.asarray(b, np.float64))
    differs = (a != b) & ((a == a) | (b == b))
    return np.where(
        differs,
        np.where(gap == gap, gap if np.asarray(a).dtype.kind == "f" else np.maximum(gap, 1), np.inf),
        0.0,
    )


def _ends(x: Bounded) -> list[Array]:
    if not x.error.any():
        return [x.value]
    if x.value.dtype == bool:
        return [x.value | (x.error > 0), x.value & (x.error == 0)]
    error = np.where(np.isfinite(x.error), x.error, 0)
    error = error if x.value.dtype.kind == "f" else np.minimum(error, 2.0**62).astype(np.int64)
    return [x.value + error, x.value - error]


def through(function: Callable[..., Array], args: Sequence[Bounded]) -> Bounded:
    """A function's value, and how far it moves as its arguments do within their bounds."""
    value = np.asarray(function(*(arg.value for arg in args)))
    error = np.zeros(value.shape)
    if any(arg.error.any() for arg in args):
        for corner in product(*map(_ends, args)):
            error = np.maximum(error, distance(function(*corner), value))
        for arg in args:
            error = np.where(np.isinf(arg.error), 1 if value.dtype == bool else np.inf, error)
    return Bounded(value, error)


def with_rounding(x: Bounded, dtype: str, ulps: float, scale: Array = None) -> Bounded:
    """Adds the error of computing in `dtype`, relative to `scale` if that is not the value itself."""
    if dtype not in FLOATS:
        return Bounded(rounded(x.value, dtype), x.error)
    bits, least, most = FLOATS[dtype]
    size = np.abs(x.value) if scale is None else scale
    finite = np.isfinite(x.value)
    # In float64 the reference errs as much as the kernel.
    own = (
        ulps
        * (1 + (bits == 53))
        * (np.where(finite, size, 0) * 2.0 ** (1 - bits) + 2.0 ** (least + 1 - bits))
    )
    error = x.error + np.where(finite, own, 0)
    overflows = finite & ~(size + error <= math.ldexp(2 - 2.0 ** (1 - bits), most))
    return Bounded(x.value, np.where(overflows | (error != error), np.inf, error))


def summed(x: Bounded, axes: tuple[int, ...], dtype: str, divisor: float = 1) -> Bounded:
    terms = x if divisor == 1 else x.moved(lambda part: part / divisor)
    total = terms.moved(lambda part: np.sum(part, axes, keepdims=True))
    if dtype not in FLOATS:
        return total
    count = math.prod(x.value.shape[axis] for axis in axes)
    size = np.sum(np.where(np.isfinite(terms.value), np.abs(terms.value), 0), axes, keepdims=True)
    ulps = min(count - 1, 2 + math.sqrt(min(count, 1024))) / 2 + (divisor != 1) * 1.5 if count else 0
    total = with_rounding(total, dtype, ulps, size)
    # A scaled term may be subnormal, and an infinite total may meet an overflow of the other sign.
    tiny = (divisor != 1) * count * 2.0 ** (FLOATS[dtype][1] + 1 - FLOATS[dtype][0])
    return Bounded(total.value, np.where(size < 2.0 ** FLOATS[dtype][2], total.error + tiny, np.inf))


def multiplied(x: Bounded, axes: tuple[int, ...], dtype: str) -> Bounded:
    value = np.prod(x.value, axes, keepdims=True)
    size = np.abs(x.value.astype(np.float64))
    error = distance(np.prod(size + x.error, axes, keepdims=True), np.prod(size, axes, keepdims=True))
    if dtype not in FLOATS:
        return Bounded(value, error)
    # In some order of the factors, a partial product may leave the dtype's range.
    logs = np.where(np.isfinite(size) & (size > 0), np.log2(size), 0)
    swing = np.maximum(*(np.sum(np.maximum(side, 0), axes, keepdims=True) for side in (logs, -logs)))
    count = math.prod(x.value.shape[axis] for axis in axes)
    return with_rounding(Bounded(value, np.where(swing < -FLOATS[dtype][1], error, np.inf)), dtype, count / 2)


def contenders(x: Bounded, top: Array, axes: tuple[int, ...]) -> Array:
    """The elements that may or may not be the extreme, which is `top`."""
    worst = np.max(x.error, axes, keepdims=True, initial=0)
    near = (distance(x.value, top) <= x.error + worst) & (worst > 0)
    return near & ((np.sum(near, axes, keepdims=True) > 1) | np.isinf(worst))


def outside(found: Array, wanted: Bounded, dtype: str, slack: float = 1) -> Array:
    """Where `found` is no rounding to `dtype` of a value within the bounds."""
    found, (value, error) = widest(found), wanted
    if value.dtype.kind != "f":
        return distance(found, rounded(value, dtype) if found.dtype.kind != "f" else value) > error
    reach = np.where(np.isfinite(value), error * slack + np.abs(value) * 2.0**-24 * (wide(dtype) != dtype), 0)
    within = (rounded(value - reach, dtype) <= found) & (found <= rounded(value + reach, dtype))
    return ~(within | np.isinf(error) | (np.isnan(found) & np.isnan(value)))
