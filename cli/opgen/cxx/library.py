"""What the interpreter knows of the C++ library."""

import math
import re
import sys
from collections.abc import Callable
from typing import Any

from opgen.cxx.edits import Name, name_at

_FLT_MAX = 3.4028234663852886e38
_FLOATS = {
    "float": {"max": _FLT_MAX, "lowest": -_FLT_MAX, "min": 2.0**-126, "epsilon": 2.0**-23},
    "double": {
        "max": sys.float_info.max,
        "lowest": -sys.float_info.max,
        "min": 2.0**-1022,
        "epsilon": 2.0**-52,
    },
}
_INTEGER_BITS = {"int": 32, "int32_t": 32, "int64_t": 64, "long": 64}

CONSTANTS: dict[str, Any] = {
    "FLT_MAX": _FLT_MAX,
    "FLT_MIN": 2.0**-126,
    "INT_MAX": 2**31 - 1,
    "INT_MIN": -(2**31),
    "INT64_MAX": 2**63 - 1,
    "INFINITY": math.inf,
    "M_PI": math.pi,
}


def numeric_limit(kind: str, which: str) -> float:
    if kind in _FLOATS:
        return math.inf if which == "infinity" else _FLOATS[kind][which]
    bound: int = 2 ** (_INTEGER_BITS[kind] - 1)
    return {"max": bound - 1, "min": -bound, "lowest": -bound}[which]


def convert(kind: Name, value: Any) -> Any:
    """The value as a variable of this type would hold it."""
    if kind.name == "vector" and isinstance(value, list) and kind.types:
        return [convert(name_at(kind.types[0]), item) for item in value]
    scalar = {"string": str, "char": str, "bool": bool, "float": float, "double": float}.get(kind.name)
    scalar = int if kind.name in (*_INTEGER_BITS, "size_t") else scalar
    if scalar and isinstance(value, list) and len(value) < 2:
        value = value[0] if value else scalar()
    return scalar(value) if scalar and scalar is not str and isinstance(value, int | float) else value


def _format(pattern: str, *values: Any) -> str:
    rest = iter(values)

    def fill(match: re.Match[str]) -> str:
        value = "%" if match[0] == "%%" else next(rest, "")
        return str(value) if isinstance(value, str | int | float) else "..."

    return re.sub(r"%[%sdf]", fill, pattern)


FUNCTIONS: dict[str, Callable[..., Any]] = {"Sprintf": _format, "to_string": "{:d}".format}


def call_method(receiver: Any, name: str, arguments: list[Any]) -> Any:
    """A method of a string or vector. Raises KeyError for one that is not known."""
    if name in ("push_back", "emplace_back") and isinstance(receiver, list):
        return receiver.extend(arguments[:1])
    methods: dict[str, Callable[[], Any]] = {
        "size": lambda: len(receiver),
        "empty": lambda: not len(receiver),
        "c_str": lambda: receiver,
        "front": lambda: receiver[0],
        "back": lambda: receiver[-1],
        "at": lambda: receiver[arguments[0]],
    }
    return methods[name]()
