"""Evaluates a program with NumPy, one operation at a time, to test the compiled code against."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from opgen.graph import bounds, meta, philox
from opgen.graph.bounds import Array, Bounded, exact
from opgen.graph.node import Node
from opgen.graph.primitives import PRIMITIVES
from opgen.graph.program import Check, Program
from opgen.runtime.meta import FLOATS, wide

Variables = Mapping[Node, Any]


class Evaluation:
    """`args` maps names to attribute values and to arrays, or to anything with a shape and a dtype's name."""

    def __init__(self, program: Program, args: Mapping[str, Any], key: tuple[int, int] = (0, 0)) -> None:
        self.program, self.args, self.key = program, args, key
        self.rounding = True  # without it, every float is a float64, as finite differences need
        self.given: dict[Any, Any] = {}  # values that stand in for those of some nodes
        self.shifts: dict[tuple[str, int | None], Array] = {}  # added to inputs
        self.values: dict[Any, Any] = {}

    def failed_check(self) -> Check | None:
        return next(
            (check for check in self.program.checks if self(check.guard) and not self(check.condition)), None
        )

    def results(self) -> list[Any]:
        """Each output: a Bounded, a list of them, or None."""
        return [self(result.node) if self(result.present) else None for result in self.program.results]

    def __call__(self, root: Node, variables: Variables | None = None) -> Any:
        variables = variables or {}

        def slot(node: Node) -> Any:
            return (node, *(variables[v] for v in sorted(node.free, key=id))) if node.free else node

        pending = [root]
        with np.errstate(all="ignore"):
            while pending:
                node = pending[-1]
                if slot(node) in self.values:
                    pending.pop()
                    continue
                needed = list(node.args[:1] if node.op in ("map", "fold", "select") else node.args)
                if node.op == "select" and slot(node.args[0]) in self.values:
                    needed = [node.args[1 if self.values[slot(node.args[0])] else 2]]
                if missing := [arg for arg in needed if slot(arg) not in self.values]:
                    pending += missing
                elif slot(node) in self.given:
                    self.values[slot(node)] = self.given[slot(node)]
                else:
                    args = [self.values[slot(arg)] for arg in needed]
                    evaluate = self._meta if node.is_meta else self._tensor
                    self.values[slot(node)] = (
                        args[0] if node.op == "select" else evaluate(node, args, variables)
                    )
        return self.values[slot(root)]

    def _argument(self, name: str, index: list[int]) -> Any:
        value = self.args[name]
        return (
            value if not index or value is None else value[index[0]] if 0 <= index[0] < len(value) else None
        )

    def _meta(self, node: Node, args: list[Any], variables: Variables) -> Any:
        match node.op:
            case "const":
                return node.value
            case "var":
                return variables[node]
            case "attr":
                value = self.args[node.value]
                return tuple(value) if isinstance(value, list) else value
            case "shape_of":
                return tuple(getattr(self._argument(node.value, args), "shape", ()))
            case "dtype_of":
                return None if (x := self._argument(node.value, args)) is None else str(x.dtype)
            case "present":
                return self.args[node.value] is not None
            case "count":
                return len(self.args[node.value] or ())
            case "generator_seed" | "generator_offset":
                return self.key[node.op == "generator_offset"]
            case "fold":
                _, index, states, first, step = meta.fold_parts(node)
                values = [self(start, variables) for start in first]
                for position in range(args[0]):
                    inner = {**variables, index: position, **dict(zip(states, values, strict=True))}
                    values = [self(value, inner) for value in step]
                return values
            case "folded":
                return args[0][node.value]
        return meta.compute(node.op, node.type, args)

    def _tensor(self, node: Node, args: list[Any], variables: Variables) -> Any:
        if node.op == "list":
            return args
        if node.op == "map":
            return [self(node.args[2], {**variables, node.args[1]: position}) for position in range(args[0])]
        named = self(node.dtype, variables)
        dtype = "float64" if named in FLOATS and not self.rounding else named
        if node.op in PRIMITIVES:
            return self._primitive(node, args, wide(dtype), variables)
        x = args[0]
        match node.op:
            case "input":
                shift = self.shifts.get((node.value, args[2] if args[2:] else None))
                found = exact(self._argument(node.value, args[2:]))
                return found if shift is None else exact(found.value + shift)
            case "splat":
                return exact(bounds.rounded(np.asarray(x), wide(dtype)))
            case "iota":
                return exact(np.arange(math.prod(x)).reshape(x))
            case "draw":
                seed, offset = int(args[2].value), int(args[3].value) + 2 * node.value
                return exact(philox.draws(seed, offset, math.prod(x), named).reshape(x))
            case "convert" if x.value.dtype.kind == "f" and dtype in FLOATS:
                narrows = FLOATS[wide(dtype)][0] < FLOATS[wide(self(node.args[0].dtype, variables))][0]
                return bounds.with_rounding(x, wide(dtype), 0.5) if narrows else x
            case "cast" | "convert":
                return bounds.through(
                    partial(bounds.rounded, dtype=dtype if node.op == "cast" else wide(dtype)), [x]
                )
            case "sum_to":
                lead = x.value.ndim - len(args[1])
                axes = (*range(lead), *(lead + axis for axis, extent in enumerate(args[1]) if extent == 1))
                return bounds.summed(x, axes, wide(dtype)).moved(lambda part: part.reshape(args[1]))
            case "sum" | "mean" | "prod" | "max" | "min" | "argmax" | "argmin":
                return _reduced(node.op, x, _axes(x, args[1]), wide(dtype))
            case "add_n":
                items = [item.moved(lambda part: np.broadcast_to(part, args[1])) for item in x]
                stacked = (
                    Bounded(*map(np.stack, zip(*items, strict=True)))
                    if items
                    else exact(np.zeros((0, *args[1])))
                )
                return bounds.summed(stacked, (0,), wide(dtype)).moved(lambda part: part[0])
            case "concat":
                return Bounded(*(np.concatenate(parts, args[1]) for parts in zip(*x, strict=True)))
            case "scatter":
                scatter = partial(_scattered, args[1], args[2], args[3])
                spread, size = x.moved(scatter), scatter(np.abs(x.value))
                return bounds.with_rounding(spread, wide(dtype), x.value.shape[args[3]] / 2, size)
        return x.moved(partial(_moved, node.op, args[1:]))

    def _primitive(self, node: Node, args: list[Bounded], dtype: str, variables: Variables) -> Bounded:
        primitive = PRIMITIVES[node.op]
        x, y = args[0], args[-1]
        if node.op == "where":
            sure = Bounded(*(np.where(x.value, a, b) for a, b in zip(args[1], y, strict=True)))
            doubt = bounds.distance(args[1].value, y.value) + np.maximum(args[1].error, y.error)
            return Bounded(sure.value, np.where(x.error > 0, doubt, sure.error))
        result = bounds.through(partial(primitive.reference, np), args)
        doubt = np.False_
        if node.op == "equal" and node.args[1].op in ("max", "min") and node.args[1].args[0] is node.args[0]:
            axes = _axes(x, self(node.args[1].args[1], variables))
            return Bounded(result.value, bounds.contenders(x, y.value, axes) * 1.0)
        if node.op in ("equal", "not_equal"):
            # The ends of two ranges may differ though their middles meet.
            meet = (bounds.distance(x.value, y.value) <= x.error + y.error) & (x.error + y.error > 0)
            return Bounded(result.value, np.maximum(result.error, meet))
        if node.op in ("divide", "gated_divide", "remainder", "floor_divide"):
            doubt = (y.error > 0) & (2 * y.error >= np.abs(y.value))
        elif node.op in ("sin", "cos", "pow"):
            doubt = x.error > (np.abs(x.value) / 2 if node.op == "pow" else 0.5)
        result = Bounded(result.value, np.where(doubt, np.inf, result.error))
        if node.op.startswith("gated"):
            result = Bounded(result.value, np.where((x.value == 0) & (x.error == 0), 0, result.error))
            rounded = bounds.with_rounding(result, dtype, primitive.ulps)
            # A gate that may have been rounded to zero may hide anything.
            hidden = (x.error > 0) & (np.abs(x.value) <= x.error) & ~np.isfinite(result.value)
            error = np.where(hidden, np.inf, rounded.error)
            return Bounded(result.value, np.where((x.value == 0) & (x.error == 0), 0, error))
        rounded = bounds.with_rounding(result, dtype, primitive.ulps)
        if node.op in ("add", "subtract", "multiply") and dtype in FLOATS:
            # IEEE arithmetic on exact operands is exact wherever its result can be held.
            held = (
                (result.error == 0)
                & (bounds.rounded(result.value, "float32") == result.value)
                & (result.value != 0)
            )
            held &= (dtype == "float64") | (
                np.abs(result.value) < 2.0**20 * np.minimum(np.abs(x.value), np.abs(y.value))
            )
            zero = (
                (result.error == 0)
                & (result.value == 0)
                & ((node.op != "multiply") | (x.value == 0) | (y.value == 0))
            )
            return Bounded(result.value, np.where(held | zero, 0, rounded.error))
        return rounded


def _axes(x: Bounded, axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(sorted(axis % x.value.ndim for axis in axes)) if x.value.ndim else ()


def _reduced(op: str, x: Bounded, axes: tuple[int, ...], dtype: str) -> Bounded:
    shape = [1 if axis in axes else extent for axis, extent in enumerate(x.value.shape)]
    count = math.prod(x.value.shape[axis] for axis in axes)
    if op in ("sum", "mean"):
        total = bounds.summed(x, axes, dtype, count if op == "mean" and count else 1)
        return total if count or op == "sum" else exact(np.full(shape, np.nan))
    if op == "prod":
        return bounds.multiplied(x, axes, dtype)
    if x.value.size == 0:
        return exact(np.zeros(shape, np.int64 if op.startswith("arg") else x.value.dtype))
    top = getattr(np, op.removeprefix("arg"))(x.value, axes, keepdims=True)
    if op in ("max", "min"):
        return Bounded(np.asarray(top), np.asarray(np.max(x.error, axes, keepdims=True)))
    rows = np.moveaxis(x.value, axes, range(-len(axes), 0)).reshape(-1, count)
    doubt = np.any(bounds.contenders(x, top, axes), axes, keepdims=True)
    return Bounded(getattr(np, op)(rows, axis=1).reshape(shape), np.where(doubt, float(count), 0.0))


def _key(axis: int, start: int, stop: int, step: int) -> tuple[Any, ...]:
    return (*[slice(None)] * axis, np.arange(start, stop, step))


def _places(index: Bounded, extent: int) -> Array:
    if index.error.any():
        raise ArithmeticError("an index depends on a rounding")
    if ((index.value < -extent) | (index.value >= extent)).any():
        raise IndexError("an index is out of range")
    return np.where(index.value < 0, index.value + extent, index.value)


def _moved(op: str, args: list[Any], x: Array) -> Array:
    match op:
        case "expand":
            return np.broadcast_to(x, args[0])
        case "reshape":
            return np.reshape(x, args[0])
        case "transpose":
            return np.transpose(x, args[0])
        case "slice":
            return x[_key(*args)]
        case "pad":
            padded = np.zeros(args[0], x.dtype)
            padded[_key(*args[1:])] = x
            return padded
    index, axis = args
    others = list(x.shape)
    others[axis] = 1
    shape = np.broadcast_shapes(tuple(others), index.value.shape)
    if 0 in shape:
        return np.zeros(shape, x.dtype)
    return np.take_along_axis(x, _places(index, x.shape[axis]), axis)


def _scattered(index: Bounded, shape: tuple[int, ...], axis: int, x: Array) -> Array:
    total = np.zeros(shape)
    if x.size:
        places = list(np.indices(x.shape, sparse=True))
        places[axis] = _places(index, shape[axis])
        np.add.at(total, tuple(places), x)
    return total
