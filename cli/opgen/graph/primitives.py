"""The elementwise primitives. Each states its dtype rule, spellings, reference value and derivative here."""

from collections.abc import Callable
from math import pi, sqrt
from typing import Any, Literal, NamedTuple

# A rule takes the result's gradient, the result and the operands, and gives one operand's gradient.
# It puts the gradient on the left of each `*` and `/`, where a zero in it wins over an infinity.
Rule = Callable[..., Any]


class Primitive(NamedTuple):
    # real: ints become float32. numeric: bools become int64. same: no change. test: gives a bool.
    dtypes: Literal["real", "numeric", "same", "test"]
    cpp: str  # in a loop: an operator, or a function of the runtime
    composite: str  # in a composite rule: an operator, or a Paddle primitive
    reference: Rule  # takes NumPy, then the operands
    gradients: tuple[Rule | None, ...]
    cost: int  # roughly, in additions
    ulps: float  # the bound on its error, in float32 and float64 alike


def _erf(np: Any, x: Any) -> Any:
    from math import erf

    return np.vectorize(erf, otypes=[float])(x)


def _power(np: Any, x: Any, y: Any) -> Any:
    if x.dtype.kind == "f":
        return np.power(x, y)
    return np.where((y >= 0) | (np.abs(x) == 1), np.power(x, np.where(y >= 0, y, y & 1)), 0)


def _extreme(wins: Rule) -> tuple[Rule, Rule]:
    """A tie gives each side a half, so that smooth formulas such as max(x, 0) - |x| / 2 come out right."""

    def share(g: Any, mine: Any, other: Any) -> Any:
        return g.unless(wins(other, mine)) * mine.call("equal", other).call("where", mine.like(0.5), 1)

    return (lambda g, out, x, y: share(g, x, y), lambda g, out, x, y: share(g, y, x))


def _function(name: str, reference: Rule, gradient: Rule, cost: int, ulps: float) -> Primitive:
    return Primitive("real", name.capitalize(), name, reference, (gradient,), cost, ulps)


def _step(name: str, reference: Rule) -> Primitive:
    return Primitive("numeric", name.capitalize(), name, reference, (None,), 1, 0)


def _test(cpp: str, composite: str, reference: Rule, operands: int = 2) -> Primitive:
    return Primitive("test", cpp, composite, reference, (None,) * operands, 1, 0)


def _bitwise(sign: str, composite: str, reference: Rule, operands: int = 2) -> Primitive:
    return Primitive("same", sign, composite, reference, (None,) * operands, 1, 0)


_PRODUCT = (lambda g, out, x, y: g * y, lambda g, out, x, y: g * x)
_QUOTIENT = (lambda g, out, x, y: g / y, lambda g, out, x, y: -(g * out) / y)

# fmt: off
PRIMITIVES = {
    "add": Primitive("numeric", "+", "+", lambda np, x, y: x + y, (lambda g, *_: g, lambda g, *_: g), 1, 0.5),
    "subtract": Primitive(
        "numeric", "-", "-", lambda np, x, y: x - y, (lambda g, *_: g, lambda g, *_: -g), 1, 0.5),
    "multiply": Primitive("numeric", "*", "*", lambda np, x, y: x * y, _PRODUCT, 1, 0.5),
    "divide": Primitive("real", "/", "/", lambda np, x, y: x / y, _QUOTIENT, 4, 0.5),
    "negative": Primitive("numeric", "-", "-", lambda np, x: -x, (lambda g, *_: -g,), 1, 0),
    "floor_divide": Primitive(
        "numeric", "FloorDivide", "floor_divide", lambda np, x, y: np.floor_divide(x, y),
        (None, None), 20, 1),
    "remainder": Primitive(
        "numeric", "Remainder", "remainder", lambda np, x, y: np.remainder(x, y),
        (lambda g, *_: g, lambda g, out, x, y: -(g * x.call("floor_divide", y))), 20, 1),
    "pow": Primitive(
        "numeric", "Pow", "elementwise_pow", _power,
        (lambda g, out, x, y: (g.gated() * y).gated() * x.call("pow", y - 1),
         lambda g, out, x, y: (g.gated() * out).gated() * x.call("log")), 30, 4),
    "maximum": Primitive(
        "same", "Maximum", "maximum", lambda np, x, y: np.maximum(x, y), _extreme(lambda a, b: a > b), 2, 0),
    "minimum": Primitive(
        "same", "Minimum", "minimum", lambda np, x, y: np.minimum(x, y), _extreme(lambda a, b: a < b), 2, 0),
    "clip": Primitive(
        "same", "Clip", "clip", lambda np, x, low, high: np.minimum(np.maximum(x, low), high),
        (lambda g, out, x, low, high: g.unless((x < low) | (x > high)),
         lambda g, out, x, low, high: g.only((x < low) & ~(low > high)),
         lambda g, out, x, low, high: g.only((x > high) | (low > high))), 4, 0),
    "where": Primitive(
        "same", "Where", "where", lambda np, c, x, y: np.where(c, x, y),
        (None, lambda g, out, c, x, y: g.only(c), lambda g, out, c, x, y: g.unless(c)), 1, 0),
    "abs": Primitive(
        "numeric", "Abs", "abs", lambda np, x: np.abs(x), (lambda g, out, x: g * x.call("sign"),), 1, 0),
    "exp": _function("exp", lambda np, x: np.exp(x), lambda g, out, x: g.gated() * out, 10, 4),
    "expm1": _function(
        "expm1", lambda np, x: np.expm1(x), lambda g, out, x: g.gated() * x.call("exp"), 14, 4),
    "log": _function("log", lambda np, x: np.log(x), lambda g, out, x: g / x, 14, 4),
    "log1p": _function("log1p", lambda np, x: np.log1p(x), lambda g, out, x: g / (x + 1), 18, 4),
    "sqrt": _function("sqrt", lambda np, x: np.sqrt(x), lambda g, out, x: g * 0.5 / out, 6, 0.5),
    "rsqrt": _function(
        "rsqrt", lambda np, x: 1 / np.sqrt(x), lambda g, out, x: g * -0.5 * out * out * out, 10, 2),
    "tanh": _function("tanh", lambda np, x: np.tanh(x), lambda g, out, x: g * ((1 - out) * (1 + out)), 16, 4),
    "sigmoid": _function(
        "sigmoid", lambda np, x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x))),
        lambda g, out, x: g * (out * (1 - out)), 15, 6),
    "erf": _function("erf", _erf, lambda g, out, x: g * ((-(x * x)).call("exp") * (2 / sqrt(pi))), 16, 7),
    "sin": _function("sin", lambda np, x: np.sin(x), lambda g, out, x: g * x.call("cos"), 20, 4),
    "cos": _function("cos", lambda np, x: np.cos(x), lambda g, out, x: -(g * x.call("sin")), 20, 4),
    "floor": _step("floor", lambda np, x: np.floor(x) if x.dtype.kind == "f" else x),
    "ceil": _step("ceil", lambda np, x: np.ceil(x) if x.dtype.kind == "f" else x),
    "round": _step("round", lambda np, x: np.rint(x) if x.dtype.kind == "f" else x),
    "sign": _step("sign", lambda np, x: np.sign(x)),
    "isnan": _test("IsNan", "isnan", lambda np, x: np.isnan(x), 1),
    "isinf": _test("IsInf", "isinf", lambda np, x: np.isinf(x), 1),
    "equal": _test("==", "equal", lambda np, x, y: x == y),
    "not_equal": _test("!=", "not_equal", lambda np, x, y: x != y),
    "less_than": _test("<", "less_than", lambda np, x, y: x < y),
    "less_equal": _test("<=", "less_equal", lambda np, x, y: x <= y),
    "greater_than": _test(">", "greater_than", lambda np, x, y: x > y),
    "greater_equal": _test(">=", "greater_equal", lambda np, x, y: x >= y),
    "bitwise_and": _bitwise("&", "bitwise_and", lambda np, x, y: x & y),
    "bitwise_or": _bitwise("|", "bitwise_or", lambda np, x, y: x | y),
    "bitwise_xor": _bitwise("^", "bitwise_xor", lambda np, x, y: x ^ y),
    "bitwise_not": _bitwise("~", "bitwise_not", lambda np, x: ~x, 1),
    "stop_gradient": Primitive("same", "", "stop_gradient", lambda np, x: x, (None,), 0, 0),
    # Gradients alone use these two: a zero on the left gives zero, whatever is on the right.
    "gated_multiply": Primitive(
        "numeric", "GatedMultiply", "", lambda np, x, y: np.where(x == 0, 0, x * y),
        (lambda g, out, x, y: g.gated() * y, lambda g, out, x, y: g.only(x.call("not_equal", 0)) * x),
        2, 0.5),
    "gated_divide": Primitive(
        "real", "GatedDivide", "", lambda np, x, y: np.where(x == 0, 0, x / y),
        (lambda g, out, x, y: g.gated() / y,
         lambda g, out, x, y: -(g.only(x.call("not_equal", 0)) * out) / y), 5, 0.5),
}
# fmt: on

# Operations that read and write each element in place, besides the primitives.
POINTWISE = frozenset((*PRIMITIVES, "cast", "convert", "expand", "select", "splat", "iota", "draw"))
REDUCTIONS = frozenset(("sum", "mean", "max", "min", "prod", "argmax", "argmin", "sum_to"))
VIEWS = frozenset(("reshape", "transpose", "slice"))


def cost(op: str) -> int:
    if op in PRIMITIVES:
        return PRIMITIVES[op].cost
    return 30 if op == "draw" else 4 if op in REDUCTIONS else 1 if op == "cast" else 0
