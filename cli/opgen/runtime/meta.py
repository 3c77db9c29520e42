"""Shapes, axes and dtypes. `meta.h` has the same functions for C++.

Every function is total: for a bad argument it returns something harmless, and a separate check reports it.
An extent is an int or, in a static program, a 0-D tensor; hence the arithmetic in place of branches.
"""

import math
from collections.abc import Sequence
from typing import Any

Extent = Any
Shape = Sequence[Extent]

MAX_RANK = 9
MAX_LIST = 1 << 20

# Mantissa bits, and the least and greatest exponent.
FLOATS = {
    "float16": (11, -14, 15),
    "bfloat16": (8, -126, 127),
    "float32": (24, -126, 127),
    "float64": (53, -1022, 1023),
}
INTS = {
    "uint8": (0, 2**8 - 1),
    "int8": (-(2**7), 2**7 - 1),
    "int16": (-(2**15), 2**15 - 1),
    "int32": (-(2**31), 2**31 - 1),
    "int64": (-(2**63), 2**63 - 1),
}


def _known(*values: Extent) -> bool:
    return all(isinstance(value, int | float) for value in values)


def choose(condition: Any, a: Extent, b: Extent) -> Extent:
    if _known(condition):
        return a if condition else b
    return b + (a - b) * condition.astype("int64")


def smaller(a: Extent, b: Extent) -> Extent:
    return choose(b < a, b, a)


def larger(a: Extent, b: Extent) -> Extent:
    return choose(a < b, b, a)


def divide(a: Any, b: Any) -> Any:
    if not _known(a, b) or b:
        return a / b
    return a * math.copysign(math.inf, b)


def quotient(a: Extent, b: Extent) -> Extent:
    return 0 if _known(b) and not b else a // b


def modulo(a: Extent, b: Extent) -> Extent:
    return 0 if _known(b) and not b else a % b


def int_power(a: int, b: int) -> int:
    return (pow(a, max(b, 0), 2**64) + 2**63) % 2**64 - 2**63


def to_float(value: Extent) -> Any:
    return float(value) if _known(value) else value.astype("float64")


def to_int(value: Any) -> Extent:
    if not _known(value):
        return value.astype("int64")
    return 0 if value != value else int(min(max(value, -(2**63)), 2**63 - 1))


def real_function(name: str, *args: float) -> float:
    import numpy as np

    with np.errstate(all="ignore"):
        return float(math.erf(*args) if name == "erf" else getattr(np, name)(*map(np.float64, args)))


def at(items: Sequence[Any], index: int, default: Any = 0) -> Any:
    return items[index] if -len(items) <= index < len(items) else default


def with_item(items: Sequence[Any], index: int, value: Any) -> list[Any]:
    result = list(items)
    if -len(items) <= index < len(items):
        result[index] = value
    return result


def sublist(items: Sequence[Any], start: int, stop: int, step: int) -> list[Any]:
    return list(items[start:stop:step]) if step else []


def repeat(items: Sequence[Any], times: int) -> list[Any]:
    return list(items) * min(times, MAX_LIST // max(len(items), 1))


def int_range(start: int, stop: int, step: int) -> list[int]:
    return list(range(start, stop, step)[:MAX_LIST]) if step else []


def index_of(items: Sequence[Any], value: Any) -> int:
    return items.index(value) if value in items else -1


def wrap_axis(axis: int, rank: int) -> int:
    return axis + max(rank, 1) if axis < 0 else axis


def wrap_axes(axes: Sequence[int], rank: int) -> list[int]:
    return [wrap_axis(axis, rank) for axis in axes]


def valid_axes(axes: Sequence[int], rank: int) -> bool:
    """A 0-D tensor takes the axes 0 and -1, as in Paddle."""
    wrapped = wrap_axes(axes, rank)
    return len(set(wrapped)) == len(axes) and all(0 <= axis < max(rank, 1) for axis in wrapped)


def valid_shape(shape: Shape) -> bool:
    return len(shape) <= MAX_RANK and min(shape, default=0) >= 0 and math.prod(filter(None, shape)) < 2**60


def _aligned(a: Shape, b: Shape) -> list[tuple[Extent, Extent]]:
    return list(zip([1] * (len(b) - len(a)) + list(a), [1] * (len(a) - len(b)) + list(b), strict=True))


def broadcast(a: Shape, b: Shape) -> list[Extent]:
    return [q if _known(q) and q != 1 else choose(p == 1, q, p) for p, q in _aligned(a, b)]


def broadcastable(a: Shape, b: Shape) -> bool:
    return all(p == q or 1 in (p, q) for p, q in _aligned(a, b))


def expandable(shape: Shape, target: Shape) -> bool:
    return len(shape) <= len(target) and all(p in (1, q) for p, q in _aligned(shape, target))


def expanded(shape: Shape, target: Shape) -> list[Extent]:
    """`target` with each -1 replaced by the extent that lines up with it."""
    lead = len(target) - len(shape)
    return [shape[i - lead] if i >= lead and _known(n) and n == -1 else n for i, n in enumerate(target)]


def reshaped(shape: Shape, target: Shape) -> list[Extent]:
    """`target` with its first -1 replaced by what is left of the elements."""
    for index, extent in enumerate(target):
        if _known(extent) and extent == -1:
            rest = math.prod(with_item(target, index, 1))
            return with_item(target, index, quotient(math.prod(shape), larger(rest, 1)))
    return list(target)


def reduced(shape: Shape, axes: Sequence[int]) -> list[Extent]:
    wrapped = wrap_axes(axes, len(shape))
    return [1 if axis in wrapped else extent for axis, extent in enumerate(shape)]


def dropped(shape: Shape, axes: Sequence[int]) -> list[Extent]:
    wrapped = wrap_axes(axes, len(shape))
    return [extent for axis, extent in enumerate(shape) if axis not in wrapped]


def along(shape: Shape, axes: Sequence[int]) -> list[Extent]:
    """The extents of `axes` in their places, and 1 elsewhere."""
    wrapped = wrap_axes(axes, len(shape))
    return [extent if axis in wrapped else 1 for axis, extent in enumerate(shape)]


def squeezed(shape: Shape, axes: Sequence[int]) -> list[Extent]:
    wrapped = wrap_axes(axes, len(shape))
    return [extent for axis, extent in enumerate(shape) if axis not in wrapped or extent != 1]


def unsqueezed(shape: Shape, axes: Sequence[int]) -> list[Extent]:
    """Inserts the axes one after another, as Paddle does."""
    result = list(shape)
    for axis in axes:
        result.insert(min(max(wrap_axis(axis, len(result) + 1), 0), len(result)), 1)
    return result


def valid_new_axes(axes: Sequence[int], rank: int) -> bool:
    return all(-(rank + count) <= axis < rank + count for count, axis in enumerate(axes, 1))


def permuted(shape: Shape, order: Sequence[int]) -> list[Extent]:
    return [at(shape, axis) for axis in order]


def inverse_order(order: Sequence[int]) -> list[int]:
    wrapped = wrap_axes(order, len(order))
    return [index_of(wrapped, axis) for axis in range(len(order))]


def mean_scale(count: int) -> float:
    """A power of two near 1 / count. Scaling by it is exact, and keeps a sum from overflowing."""
    return 2.0 ** -max(count - 1, 0).bit_length()


def is_float(dtype: str | None) -> bool:
    return dtype in FLOATS


def promote(a: str, b: str) -> str:
    if a == b or b == "bool" or (a in FLOATS and b not in FLOATS):
        return a
    if a == "bool" or (b in FLOATS and a not in FLOATS):
        return b
    if a in FLOATS:
        return "float64" if "float64" in (a, b) else "float32"
    if a not in INTS or b not in INTS:
        return a
    low, high = min(INTS[a][0], INTS[b][0]), max(INTS[a][1], INTS[b][1])
    return next(name for name, (least, most) in INTS.items() if least <= low and high <= most)


def real(dtype: str) -> str:
    """The dtype of a quotient or a root."""
    return dtype if dtype in FLOATS else "float32"


def numeric(dtype: str) -> str:
    """The dtype of a sum or a product of two elements."""
    return "int64" if dtype == "bool" else dtype


def summed(dtype: str) -> str:
    """The dtype of a sum or a product along an axis."""
    return dtype if dtype in FLOATS else "int64"


def wide(dtype: str) -> str:
    """The dtype that arithmetic is done in."""
    if dtype in ("float16", "bfloat16"):
        return "float32"
    return "int32" if dtype in ("uint8", "int8", "int16") else dtype


def fits(value: float, dtype: str) -> bool:
    """Whether the whole part of `value` is in range. Floats take anything, and overflow to infinity."""
    return dtype not in INTS or (math.isfinite(value) and INTS[dtype][0] <= int(value) <= INTS[dtype][1])


def is_exact(value: float, dtype: str) -> bool:
    return dtype not in INTS or (fits(value, dtype) and value == int(value))


def _spacing(value: float, dtype: str) -> float:
    bits, least, _ = FLOATS[real(dtype)]
    return math.ldexp(1, (max(math.frexp(value)[1] - 1, least) if value else least) - bits + 1)


def least_from(value: float, dtype: str) -> float:
    """The least finite number of this dtype that is at least `value`, or else infinity."""
    if not math.isfinite(value):
        return value
    bits, _, most = FLOATS[real(dtype)]
    largest = math.ldexp(2 - 2.0 ** (1 - bits), most)
    step = _spacing(value, dtype)
    return math.inf if value > largest else max(math.ceil(value / step) * step, -largest)


def greatest_below(value: float, dtype: str) -> float:
    return -least_from(math.nextafter(-value, math.inf), dtype)
