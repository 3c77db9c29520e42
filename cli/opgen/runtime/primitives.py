"""The primitives that Python composite rules call, eagerly or in a static program.

Each is one Paddle op, as in `primitives.h`. Dtypes are names, and an extent that a static program does not
know is a 0-D tensor.
"""

from collections.abc import Callable, Sequence
from typing import Any

import paddle
from paddle import _C_ops

from .attributes import DTYPES, dtype_number
from .meta import Shape

Tensor = Any

_SAME_AS_PADDLES = """abs bitwise_and bitwise_not bitwise_or bitwise_xor ceil cos elementwise_pow equal erf
    exp expm1 floor floor_divide greater_equal greater_than isinf isnan less_equal less_than log log1p
    maximum minimum not_equal remainder rsqrt sigmoid sign sin sqrt tanh where add_n concat gather
    take_along_axis transpose"""


def __getattr__(name: str) -> Callable[..., Tensor]:
    if name not in _SAME_AS_PADDLES.split():
        raise AttributeError(name)
    return getattr(_C_ops, name)  # type: ignore[no-any-return]


def _picked(x: Any, index: int | None) -> Tensor:
    return x if x is None or index is None else x[index] if 0 <= index < len(x) else None


def has(x: Any) -> bool:
    return x is not None


def count(items: Sequence[Tensor] | None) -> int:
    return len(items or ())


def shape_of(x: Any, index: int | None = None) -> list[Any]:
    if (one := _picked(x, index)) is None:
        return []
    return [n if n >= 0 else paddle.shape(one)[axis].astype("int64") for axis, n in enumerate(one.shape)]


def dtype_of(x: Any, index: int | None = None) -> str | None:
    return None if (one := _picked(x, index)) is None else DTYPES[dtype_number(one.dtype)]


def seed_of(x: Tensor) -> int:
    return int(x.item())


def _dtype(name: str) -> Any:
    return getattr(paddle, name)


def _is_static(values: Shape) -> bool:
    return all(isinstance(value, int | float) for value in values)


def round(x: Tensor) -> Tensor:
    return paddle.round(x)


def stop_gradient(x: Tensor) -> Tensor:
    result = _C_ops.assign(x)
    result.stop_gradient = True
    return result


def cast(x: Tensor, dtype: str) -> Tensor:
    return x if dtype_of(x) == dtype else _C_ops.cast(x, _dtype(dtype))


def full(shape: Shape, value: Any, dtype: str) -> Tensor:
    if not _is_static([value]):
        return expand(cast(value, dtype), shape)
    if not _is_static(shape):
        return expand(full([], value, dtype), shape)
    if dtype == "int64" and isinstance(value, int) and abs(value) > 2**53:
        # A static program would hold it as a double.
        high, low = divmod(value, 2**32)
        return full([], high, dtype) * full([], 2**32, dtype) + full(shape, low, dtype)
    return _C_ops.full(list(shape), value, _dtype(dtype), paddle.framework._current_expected_place())


def arange(start: Any, stop: Any, step: Any) -> Tensor:
    bounds = [full([1], bound, "int64") for bound in (start, stop, step)]
    return _C_ops.arange(*bounds, paddle.int64, paddle.framework._current_expected_place())


def uniform(shape: Shape, dtype: str, min: float, max: float, seed: int) -> Tensor:
    return paddle.uniform(list(shape), dtype, min, max, seed)


def sum(x: Tensor, axes: Sequence[int], keepdim: bool) -> Tensor:
    return _C_ops.sum(x, list(axes), x.dtype, keepdim)


def prod(x: Tensor, axes: Sequence[int], keepdim: bool) -> Tensor:
    return _C_ops.prod(x, list(axes), keepdim, False)


def max(x: Tensor, axes: Sequence[int], keepdim: bool) -> Tensor:
    return _C_ops.max(x, list(axes), keepdim)


def min(x: Tensor, axes: Sequence[int], keepdim: bool) -> Tensor:
    return _C_ops.min(x, list(axes), keepdim)


def reshape(x: Tensor, shape: Shape) -> Tensor:
    # To Paddle, a 0 in a new shape means the old extent.
    return full(shape, 0, dtype_of(x) or "") if 0 in x.shape else paddle.reshape(x, list(shape))


def expand(x: Tensor, shape: Shape) -> Tensor:
    if _is_static(shape) and (x.shape == list(shape) or 0 in shape):
        return x if x.shape == list(shape) else full(shape, 0, dtype_of(x) or "")
    return _C_ops.expand(
        x, list(shape) if _is_static(shape) else paddle.stack([full([], n, "int64") for n in shape])
    )


def slice(x: Tensor, axes: Sequence[int], starts: Shape, ends: Shape) -> Tensor:
    return paddle.slice(x, list(axes), list(starts), list(ends))
