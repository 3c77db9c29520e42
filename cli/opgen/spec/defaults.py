"""The values of C++ defaults. Nothing is executed: what this small grammar cannot read is an error."""

import ast
import math
import operator
import re
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from opgen.spec.dtypes import DTYPES
from opgen.spec.model import Arg

MAX_EXPRESSION = 200

_FLT_MAX, _FLT_MIN = (2 - 2.0**-23) * 2.0**127, 2.0**-126
_LIMITS: dict[str, dict[str, float]] = {
    "int": {"max": 2**31 - 1, "min": -(2**31), "lowest": -(2**31)},
    "int64_t": {"max": 2**63 - 1, "min": -(2**63), "lowest": -(2**63)},
    "size_t": {"max": 2**64 - 1, "min": 0, "lowest": 0},
    "float": {"max": _FLT_MAX, "min": _FLT_MIN, "lowest": -_FLT_MAX, "infinity": math.inf},
    "double": {
        "max": sys.float_info.max,
        "min": sys.float_info.min,
        "lowest": -sys.float_info.max,
        "infinity": math.inf,
    },
}
_LIMITS |= {"int32_t": _LIMITS["int"], "long": _LIMITS["int64_t"]}
_MACRO_TYPES = {
    "INT": "int",
    "INT32": "int",
    "INT64": "int64_t",
    "LLONG": "long",
    "FLT": "float",
    "DBL": "double",
}
_CONSTANTS: dict[str, float] = {
    "true": True,
    "false": False,
    "INFINITY": math.inf,
    "NAN": math.nan,
    "M_PI": math.pi,
    **{
        f"{macro}_{end.upper()}": _LIMITS[kind][end]
        for macro, kind in _MACRO_TYPES.items()
        for end in ("max", "min")
    },
    **{
        f"std::numeric_limits<{kind}>::{end}()": value
        for kind, ends in _LIMITS.items()
        for end, value in ends.items()
    },
}
_TOKEN = re.compile(
    r"(?P<real>(?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+)[fFlL]?"
    r"|(?P<whole>0[xX][\da-fA-F]+|\d+)[uUlL]{0,3}"
    r"|(?P<name>std::numeric_limits<\w+>::\w+\(\)|\w+)"
    r"|(?P<sign><<|>>|[-+*/()])|(?P<other>\S)",
    re.A,
)
_STRING = re.compile(r'"((?:[^"\\\x00-\x1f]|\\[\\"\'?nrt])*)"')
_ITEM = re.compile(r'((?:"(?:[^"\\]|\\.)*"|[^,"])*)(?:,|$)')
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_ENUM = re.compile(r"(?:(?:phi|paddle|common)::)?(\w+)::(\w+)", re.A)
_PLACE = re.compile(r"(?:(?:phi|paddle)::)?(CPU|GPU|XPU|)Place\(\)")


def _divide(left: Any, right: Any) -> Any:
    if isinstance(left, float) or isinstance(right, float):
        return left / right
    return abs(left) // abs(right) * (-1 if (left < 0) != (right < 0) else 1)  # C++ rounds toward zero


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide,
    ast.LShift: lambda left, right: left << min(right, 128),
    ast.RShift: operator.rshift,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


def _number(text: str) -> Any:
    if len(text) > MAX_EXPRESSION:
        raise ValueError(f"it is longer than {MAX_EXPRESSION} characters")
    values: dict[str, Any] = {}
    words: list[str] = []
    for token in _TOKEN.finditer(text):
        word = f"v{len(words)}"
        if token["real"]:
            values[word] = float(token["real"])
        elif digits := token["whole"]:
            values[word] = int(digits, 16 if "x" in digits.lower() else 8 if digits[0] == "0" else 10)
        elif token["name"] in _CONSTANTS:
            values[word] = _CONSTANTS[token["name"]]
        elif token["sign"]:
            word = token["sign"]
        else:
            raise ValueError("expected a number, `true` or `false`")
        words.append(word)

    def evaluate(node: ast.expr) -> Any:
        if isinstance(node, ast.Name):
            return values[node.id]
        if isinstance(node, ast.BinOp):
            return _OPERATORS[type(node.op)](evaluate(node.left), evaluate(node.right))
        if isinstance(node, ast.UnaryOp):
            return _OPERATORS[type(node.op)](evaluate(node.operand))
        raise TypeError

    try:
        return evaluate(ast.parse(" ".join(words), mode="eval").body)
    except (SyntaxError, TypeError, ArithmeticError, MemoryError):
        raise ValueError("expected a number or plain arithmetic") from None


def _string(text: str) -> str:
    if not (match := _STRING.fullmatch(text)):
        raise ValueError("expected text in double quotes")
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), match[1])


def _named(kind: str, text: str) -> str | None:
    if text == "{}":
        return None
    if kind == "Place":
        if not (place := _PLACE.fullmatch(text)):
            raise ValueError("expected `{}` or `CPUPlace()`")
        return place[1].lower() or None
    enum = _ENUM.fullmatch(text)
    if enum and enum[1] == kind:
        if enum[2] == "UNDEFINED":
            return None
        if kind == "DataLayout":
            return enum[2]
        if enum[2].isupper() and enum[2].lower() in DTYPES:
            return enum[2].lower()
    raise ValueError(f"expected a value such as `{kind}::{'FLOAT32' if kind == 'DataType' else 'NCHW'}`")


@lru_cache(maxsize=4096)
def _read(kind: str, text: str) -> tuple[Any, bool]:
    """The value, and whether it is of the declared type rather than one that C++ would convert."""
    if kind.endswith("[]") or kind == "IntArray":
        inner = "int64_t" if kind == "IntArray" else kind[:-2]
        if kind == "IntArray" and not text.startswith("{"):
            text = f"{{{text}}}"
        if text[0] != "{" or text[-1] != "}":
            raise ValueError("expected a list in braces, such as `{1, 1}`")
        body, position, items = text[1:-1].strip(), 0, []
        while position < len(body):
            if not (item := _ITEM.match(body, position)) or not item[1].strip():
                raise ValueError("expected items between commas")
            items.append(_read(inner, item[1].strip()))
            position = item.end()
        return tuple(value for value, _ in items), all(fits for _, fits in items)
    if kind == "str":
        return _string(text), True
    if kind in ("DataType", "DataLayout", "Place"):
        return _named(kind, text), True
    if kind.startswith("Scalar"):
        return _string(text) if text.startswith('"') else _number(text), True
    value = _number(text)
    try:
        if kind == "bool":
            return bool(value), isinstance(value, int) and value in (0, 1)
        if kind in ("float", "double"):
            return float(value), not isinstance(value, bool)
        if _LIMITS[kind]["min"] <= value <= _LIMITS[kind]["max"]:
            return int(value), not isinstance(value, bool) and value == int(value)
    except OverflowError:
        pass
    raise ValueError(f"it is out of the range of `{kind}`")


def default_value(arg: Arg) -> Any:
    """None where there is no default or it means "not set". Raises ValueError if it cannot be read."""
    if arg.default is None or arg.is_tensor:
        return None
    value = _read(arg.type, arg.default)[0]
    return list(value) if isinstance(value, tuple) else value


def default_fits(arg: Arg) -> bool:
    """False for a default such as `int seed = true`. Raises ValueError as `default_value` does."""
    if arg.is_tensor and arg.default is not None:
        raise ValueError("a tensor has no default; list it under `optional`")
    return arg.default is None or _read(arg.type, arg.default)[1]
