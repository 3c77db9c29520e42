"""Rewrites the expressions of a composite rule in the words of the compute language."""

from collections.abc import Mapping, Sequence
from typing import cast

import libcst as cst
import libcst.matchers as m
from libcst.helpers import get_full_name_for_node

from opgen.migrate.legacy.spellings import LEGACY_DTYPES
from opgen.spec.dtypes import COMPUTE_DTYPES
from opgen.spec.model import Arg

# Paddle's function, with its parameters, and what it is in a formula.
_REWRITES = {
    "add(x, y)": "x + y",
    "subtract(x, y)": "x - y",
    "multiply(x, y)": "x * y",
    "divide(x, y)": "x / y",
    "equal(x, y)": "x == y",
    "not_equal(x, y)": "x != y",
    "greater_than(x, y)": "x > y",
    "greater_equal(x, y)": "x >= y",
    "less_than(x, y)": "x < y",
    "less_equal(x, y)": "x <= y",
    "logical_and(x, y)": "x & y",
    "logical_or(x, y)": "x | y",
    "logical_not(x)": "~x",
    "square(x)": "x * x",
    "reciprocal(x)": "1 / x",
    "assign(x)": "x",
    "convert_dtype(dtype)": "dtype",
    "ones(shape, dtype=float32)": "full(shape, 1, dtype)",
    "zeros(shape, dtype=float32)": "full(shape, 0, dtype)",
    "ones_like(x)": "full_like(x, 1)",
    "zeros_like(x)": "full_like(x, 0)",
    "fill_constant(shape, dtype, value)": "full(shape, value, dtype)",
    "broadcast_to(x, shape)": "expand(x, shape)",
    "dim(x)": "x.ndim",
    "numel(x)": "x.size",
    "set(items)": "list(items)",
    "gather(x, index, axis=0)": (
        "take_along_axis(x, reshape(index, [-1 if d == axis % x.ndim else 1 for d in range(x.ndim)]), axis)"
    ),
    # Paddle's seed 0 means the global generator.
    "uniform(shape, dtype=float32, min=-1.0, max=1.0, seed=0)": (
        "uniform(shape, dtype, min, max, seed or None)"
    ),
}
_MATH = {"math.sqrt(x)": "x**0.5", "np.sqrt(x)": "x**0.5", "math.prod(x)": "prod(x)", "np.prod(x)": "prod(x)"}

# Functions that take more than an expression. A formula gets the ones that it calls.
SUPPORT = {
    "tile": """\
def tile(x, repeat_times):
    shape = [1] * max(len(repeat_times) - x.ndim, 0) + x.shape
    times = [1] * max(x.ndim - len(repeat_times), 0) + list(repeat_times)
    spread = reshape(x, [extent for n in shape for extent in (1, n)])
    copies = expand(spread, [extent for n, k in zip(shape, times) for extent in (k, n)])
    return reshape(copies, [n * k for n, k in zip(shape, times)])
"""
}

_MODULES = ("paddle", "paddle.tensor", "primitives")
_DTYPE_NAMES = {name: name for name in COMPUTE_DTYPES} | {"uint16": "bfloat16"}  # NumPy has no bfloat16
_ENUM_NAMES = {old: name for old, (_, name) in LEGACY_DTYPES.items()} | {n.upper(): n for n in COMPUTE_DTYPES}
_CONSTANTS = {"math.pi": "pi", "np.pi": "pi", "math.inf": "inf", "np.inf": "inf"}
_ATOMS = (
    cst.Name,
    cst.Attribute,
    cst.Call,
    cst.Subscript,
    cst.BaseNumber,
    cst.BaseString,
    cst.List,
    cst.ListComp,
)
_OPERATIONS = (
    cst.BinaryOperation,
    cst.UnaryOperation,
    cst.Comparison,
    cst.BooleanOperation,
    cst.Attribute,
    cst.Subscript,
)


def _table() -> dict[str, tuple[cst.Call, cst.BaseExpression]]:
    calls = (
        (cst.ensure_type(cst.parse_expression(old), cst.Call), new)
        for old, new in (_REWRITES | _MATH).items()
    )
    return {get_full_name_for_node(call) or "": (call, cst.parse_expression(new)) for call, new in calls}


_TABLE = _table()


def _bracketed(value: cst.BaseExpression) -> cst.BaseExpression:
    if isinstance(value, _ATOMS) or value.lpar:
        return value
    return value.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])


class Renamer(cst.CSTTransformer):
    """Puts expressions in the place of variables, in brackets where an operator is next to them."""

    def __init__(self, values: Mapping[str, cst.BaseExpression]) -> None:
        self._values = values
        self._path: list[cst.CSTNode] = []

    def on_visit(self, node: cst.CSTNode) -> bool:
        self._path.append(node)
        return True

    def on_leave(self, original_node: cst.CSTNodeT, updated_node: cst.CSTNodeT) -> cst.CSTNodeT:
        self._path.pop()
        if not isinstance(original_node, cst.Name) or original_node.value not in self._values:
            return updated_node
        parent = self._path[-1] if self._path else None
        if any(getattr(parent, role, None) is original_node for role in ("attr", "keyword", "func")):
            return updated_node
        value = self._values[original_node.value]
        is_operand = isinstance(parent, (*_OPERATIONS, cst.ComparisonTarget))
        return _bracketed(value) if is_operand else value  # type: ignore[return-value]


def _bind(pattern: cst.Call, given: Sequence[cst.Arg]) -> dict[str, cst.BaseExpression] | None:
    names = [get_full_name_for_node(arg.keyword or arg.value) or "" for arg in pattern.args]
    values = {name: arg.value for name, arg in zip(names, pattern.args, strict=True) if arg.keyword}
    for position, arg in enumerate(given):
        name = arg.keyword.value if arg.keyword else names[position] if position < len(names) else ""
        if arg.star or name not in names:
            return None
        values[name] = arg.value
    return values if len(values) == len(names) else None


def _truth(node: cst.BaseExpression) -> bool | None:
    return {"True": True, "False": False}.get(node.value) if isinstance(node, cst.Name) else None


class Translator(cst.CSTTransformer):
    """`arguments` are the op's, by their names in the code. `own` are the file's own functions."""

    def __init__(self, arguments: Mapping[str, Arg], own: set[str]) -> None:
        self._arguments, self._own = arguments, own
        self._path: list[cst.CSTNode] = []

    def on_visit(self, node: cst.CSTNode) -> bool:
        self._path.append(node)
        return True

    def on_leave(self, original_node, updated_node):  # type: ignore[no-untyped-def]
        self._path.pop()
        return super().on_leave(original_node, updated_node)

    def _in_place_of(self, old: cst.BaseExpression, new: cst.BaseExpression) -> cst.BaseExpression:
        if old.lpar:
            return new.with_changes(lpar=old.lpar, rpar=old.rpar)
        is_operand = bool(self._path) and isinstance(self._path[-1], (*_OPERATIONS, cst.ComparisonTarget))
        return _bracketed(new) if is_operand or _spans_lines(new) else new

    def leave_Call(self, original_node: cst.Call, updated_node: cst.Call) -> cst.BaseExpression:
        call = updated_node
        full_name = get_full_name_for_node(call.func) or ""
        module, _, name = full_name.rpartition(".")
        arguments = list(call.args)
        if module in _MODULES:
            call = call.with_changes(func=cst.Name(name))
        elif isinstance(call.func, cst.Attribute) and full_name not in _TABLE:
            arguments.insert(0, cst.Arg(call.func.value))
        if full_name in self._own:
            return call
        if (
            full_name == "isinstance"
            and (known := self._is_instance(*(arg.value for arg in call.args))) is not None
        ):
            return cst.Name(str(known))
        if (
            name == "reduce"
            and len(call.args) == 2
            and get_full_name_for_node(call.args[0].value) == "operator.mul"
        ):
            return cst.Call(cst.Name("prod"), [cst.Arg(call.args[1].value)])
        pattern, replacement = _TABLE.get(full_name) or _TABLE.get(name) or (None, None)
        values = _bind(pattern, arguments) if pattern else None
        if values is None or replacement is None:
            return call
        return self._in_place_of(call, cast(cst.BaseExpression, replacement.visit(Renamer(values))))

    def _is_instance(self, *operands: cst.BaseExpression) -> bool | None:
        """An argument has the one type that the signature gives it."""
        if (
            len(operands) != 2
            or not isinstance(operands[0], cst.Name)
            or operands[0].value not in self._arguments
        ):
            return None
        arg = self._arguments[operands[0].value]
        asked = {cst.ensure_type(name, cst.Name).value for name in m.findall(operands[1], m.Name())}
        if arg.is_list or arg.type == "IntArray":
            kinds = {"list", "tuple"}
        elif arg.is_tensor:
            kinds = {"Variable", "Tensor", "Value", "OpResult"}
        else:
            kinds = {"Scalar": {"int", "float"}, "int64_t": {"int"}, "double": {"float"}}.get(
                arg.base_type, {arg.type}
            )
        if arg.optional or (arg.base_type == "Scalar" and len(kinds & asked) == 1):
            return None
        return not kinds.isdisjoint(asked)

    def leave_Attribute(
        self, original_node: cst.Attribute, updated_node: cst.Attribute
    ) -> cst.BaseExpression:
        full_name = get_full_name_for_node(updated_node) or ""
        owner, _, name = full_name.rpartition(".")
        if owner.endswith(("VarType", "DataType")) and name in _ENUM_NAMES:
            return cst.Name(_ENUM_NAMES[name])
        if owner == "paddle" and name in COMPUTE_DTYPES:
            return cst.Name(name)
        return cst.Name(_CONSTANTS[full_name]) if full_name in _CONSTANTS else updated_node

    def leave_SimpleString(
        self, original_node: cst.SimpleString, updated_node: cst.SimpleString
    ) -> cst.BaseExpression:
        compared = next((n.left for n in reversed(self._path) if isinstance(n, cst.Comparison)), None)
        is_text = (
            isinstance(compared, cst.Name)
            and getattr(self._arguments.get(compared.value), "type", "") == "str"
        )
        name = None if is_text else _DTYPE_NAMES.get(updated_node.raw_value)
        return cst.Name(name) if name else updated_node

    def leave_Subscript(
        self, original_node: cst.Subscript, updated_node: cst.Subscript
    ) -> cst.BaseExpression:
        """Under PIR an attribute arrived as a constant tensor: `axis.get_defining_op().attrs()["value"]`."""
        defining = m.Call(m.Attribute(m.SaveMatchedNode(m.DoNotCare(), "value"), m.Name("get_defining_op")))
        found = m.extract(updated_node.value, m.Call(m.Attribute(defining, m.Name("attrs"))))
        is_value = m.findall(updated_node.slice[0], m.SimpleString(m.MatchRegex("['\"]value['\"]")))
        return cast(cst.BaseExpression, found["value"]) if found and is_value else updated_node

    def leave_SetComp(self, original_node: cst.SetComp, updated_node: cst.SetComp) -> cst.BaseExpression:
        return cst.ListComp(updated_node.elt, updated_node.for_in)

    def leave_Comparison(
        self, original_node: cst.Comparison, updated_node: cst.Comparison
    ) -> cst.BaseExpression:
        nothing = m.Element(m.Name("None") | m.List([]) | m.Tuple([]))
        choices = m.Tuple([nothing, nothing]) | m.List([nothing, nothing])
        if m.matches(updated_node, m.Comparison(comparisons=[m.ComparisonTarget(m.In(), choices)])):
            return self._in_place_of(
                updated_node, cst.UnaryOperation(cst.Not(), _bracketed(updated_node.left))
            )
        return updated_node

    def _test(self, test: cst.BaseExpression) -> cst.BaseExpression:
        """A tensor that is given counts as true."""
        if isinstance(test, cst.Name) and getattr(self._arguments.get(test.value), "type", "") == "Tensor":
            return cst.Comparison(test, [cst.ComparisonTarget(cst.IsNot(), cst.Name("None"))])
        return test

    def leave_IfExp(self, original_node: cst.IfExp, updated_node: cst.IfExp) -> cst.BaseExpression:
        if (known := _truth(updated_node.test)) is not None:
            return self._in_place_of(updated_node, updated_node.body if known else updated_node.orelse)
        return updated_node.with_changes(test=self._test(updated_node.test))

    def leave_If(
        self, original_node: cst.If, updated_node: cst.If
    ) -> cst.If | cst.FlattenSentinel[cst.BaseStatement]:
        is_elif = getattr(self._path[-1], "orelse", None) is original_node
        if _truth(updated_node.test) and isinstance(updated_node.body, cst.IndentedBlock) and not is_elif:
            return cst.FlattenSentinel(updated_node.body.body)
        return updated_node.with_changes(test=self._test(updated_node.test))

    def leave_Assign(self, original_node: cst.Assign, updated_node: cst.Assign) -> cst.BaseSmallStatement:
        target = updated_node.targets[0].target
        if m.matches(target, m.Attribute(m.Name(), m.Name("stop_gradient"))) and _truth(updated_node.value):
            tensor = cst.ensure_type(cst.ensure_type(target, cst.Attribute).value, cst.Name)
            return cst.Assign(
                [cst.AssignTarget(tensor)], cst.Call(cst.Name("stop_gradient"), [cst.Arg(tensor)])
            )
        return updated_node


def _spans_lines(value: cst.BaseExpression) -> bool:
    return not isinstance(value, _ATOMS) and "\n" in cst.Module([]).code_for_node(value)
