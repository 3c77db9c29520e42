"""Checks the attributes of a call, and gives each as a plain bool, int, float, str or list."""

import operator
import struct
from collections.abc import Callable
from typing import Any

from .signature import REQUIRED, Param

# In the order of phi::DataType.
DTYPES = (
    *(
        None,
        "bool",
        "uint8",
        "int8",
        "uint16",
        "int16",
        "uint32",
        "int32",
        "uint64",
        "int64",
        "float32",
        "float64",
    ),
    *("complex64", "complex128", "pstring", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"),
)
_DTYPE_NUMBERS: dict[Any, int] = {name: number for number, name in enumerate(DTYPES)}
_DTYPE_NUMBERS |= {"undefined": 0, "fp16": 15, "bf16": 16, "fp32": 10, "fp64": 11}


def _item(value: Any) -> Any:
    """A NumPy number, or a tensor of one element, as a Python number."""
    if type(value) in (bool, int, float):
        return value
    if getattr(value, "requires_grad", False) or not getattr(value, "stop_gradient", True):
        raise TypeError
    found = value.item() if hasattr(value, "item") else value
    if not isinstance(found, int | float):
        raise TypeError
    return found


def _int(bits: int) -> Callable[[Any], int]:
    def convert(value: Any) -> int:
        number = operator.index(_item(value))
        if not -(1 << bits - 1) <= number < 1 << bits - 1:
            raise OverflowError(f"fit in {bits} bits")
        return int(number)

    return convert


_int32, _int64 = _int(32), _int(64)


def _bool(value: Any) -> bool:
    if isinstance(found := _item(value), float) or found not in (0, 1):
        raise TypeError
    return bool(found)


def _float32(value: Any) -> float:
    try:
        return float(struct.unpack("f", struct.pack("f", _item(value)))[0])
    except OverflowError:
        return float(_item(value)) * float("inf")


def _scalar(value: Any) -> float:
    return float(found) if isinstance(found := _item(value), float) else _int64(found)


def _str(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    if "\0" in value:
        raise OverflowError("have no NUL character")
    value.encode()
    return str(value)


def dtype_number(value: Any) -> int:
    """Takes a name, or a dtype of NumPy, PyTorch, CuPy or Paddle."""
    if (number := _DTYPE_NUMBERS.get(value)) is not None:
        return number
    if isinstance(value, type):
        import numpy

        name = numpy.dtype(value).name
    else:
        name = str(value).rpartition(".")[2].lower()
    if name not in _DTYPE_NUMBERS or (isinstance(value, int | float) and "." not in str(value)):
        raise TypeError
    return _DTYPE_NUMBERS[name]


def _list(convert: Callable[[Any], Any], lone: bool = False) -> Callable[[Any], list[Any]]:
    def each(values: Any) -> list[Any]:
        if lone and (values is None or isinstance(values, int)):
            values = [] if values is None else [values]
        if isinstance(values, str | bytes | dict | set):
            raise TypeError
        return [convert(value) for value in values]

    return each


_ELEMENTS: dict[str, tuple[Callable[[Any], Any], str]] = {
    **dict.fromkeys(("int", "int32_t"), (_int32, "int")),
    **dict.fromkeys(("int64_t", "long", "size_t"), (_int64, "int")),
    "bool": (_bool, "bool"),
    "float": (_float32, "float"),
    "double": (lambda value: float(_item(value)), "float"),
    "Scalar": (_scalar, "number"),
    "str": (_str, "str"),
    "DataLayout": (_str, "str"),
    "DataType": (dtype_number, "dtype"),
    "Place": (lambda value: value, "place"),
}
_CONVERTERS = {
    **{
        type: (convert, f"{'an' if noun == 'int' else 'a'} {noun}")
        for type, (convert, noun) in _ELEMENTS.items()
    },
    **{
        f"{type}[]": (_list(convert, noun == "int"), f"a list of {noun}s")
        for type, (convert, noun) in _ELEMENTS.items()
    },
    "IntArray": (_list(_int64, lone=True), "a list of ints"),
}


def refuse(op: str, param: Param, wanted: str, value: Any) -> TypeError:
    if value is REQUIRED:
        return TypeError(f"{op}: the argument `{param.name}` is missing.")
    shown = (
        repr(value)
        if isinstance(value, int | float | str | None) and len(str(type(value))) < 20
        else type(value).__name__
    )
    return TypeError(f"{op}: `{param.name}` must be {wanted}, but received {shown[:60]}.")


def convert(op: str, param: Param, value: Any) -> Any:
    converter, wanted = _CONVERTERS[param.type]
    try:
        if value is not REQUIRED:
            return converter(value)
    except OverflowError as error:
        need = str(error) if str(error).startswith(("fit", "have")) else "fit in a float"
        raise ValueError(f"{op}: `{param.name}` must {need}.") from None
    except (TypeError, ValueError, RuntimeError, AssertionError):
        pass
    raise refuse(op, param, wanted, value)
