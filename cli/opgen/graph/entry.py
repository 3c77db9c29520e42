"""An entry's signature, `require` and `compute` as one program."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from opgen.diagnostics import Diagnostic, SpecError, suggest
from opgen.graph import logic, meta, tensors
from opgen.graph.formula import Reader, Reported, as_output, bind, parse, python_name
from opgen.graph.meta import apply
from opgen.graph.node import TENSORS, Graph, Node, walk
from opgen.graph.program import Check, Program, Result, meta_type
from opgen.graph.values import SOURCE_HINT, FormulaError, Maybe, Scope, Value
from opgen.spec.defaults import default_value
from opgen.spec.dtypes import COMPUTE_DTYPES, DTYPES
from opgen.spec.model import Arg, Op, Text

T = TypeVar("T")


def kernel_dtypes(op: Op) -> tuple[str, ...]:
    named = {dtype for backend in op.backends for dtype in backend.dtypes}
    return tuple(dtype for dtype in COMPUTE_DTYPES if dtype in named) or COMPUTE_DTYPES


def leaf(graph: Graph, op: str, arg: Arg, *index: Node) -> Node:
    type = {"shape_of": "ints", "dtype_of": "dtype", "present": "bool", "count": "int"}.get(op)
    if op == "dtype_of" and arg.is_list and not index:
        index = (graph.const(0),)
    return graph.node(op, type or meta_type(arg) or "place", index, arg.name)


def input_node(graph: Graph, arg: Arg, shape: Node | None, dtype: Node) -> Node:
    if not arg.is_list:
        return tensors.input_tensor(graph, arg.name, shape, dtype)
    index = graph.var()
    return tensors.make(
        "map", leaf(graph, "count", arg), index, tensors.input_tensor(graph, arg.name, None, dtype, index)
    )


def presence(graph: Graph, arg: Arg) -> Node:
    return leaf(graph, "present", arg) if arg.optional else graph.const(True)


def _dtypes_by_use(op: Op, trees: list[ast.AST]) -> dict[str, tuple[str, ...]]:
    """The inputs that need not have the kernel's dtype, with those that they may have. () is any."""
    names = {python_name(arg.name): arg.name for arg in op.inputs}
    only_floats = all(DTYPES[dtype].kind == "float" for dtype in kernel_dtypes(op))
    found: dict[str, tuple[str, ...]] = {}
    casts: set[ast.AST] = set()

    def note(tree: ast.AST, dtypes: tuple[str, ...]) -> None:
        if isinstance(tree, ast.Name) and tree.id in names:
            found.setdefault(names[tree.id], dtypes)
        elif isinstance(tree, ast.IfExp):
            note(tree.body, dtypes)
            note(tree.orelse, dtypes)
        elif isinstance(tree, ast.Subscript):
            note(tree.value, dtypes)
        elif isinstance(tree, ast.Call) and getattr(tree.func, "id", "") in _KEEP_DTYPE and tree.args:
            note(tree.args[0], dtypes)

    for tree in trees[1:]:
        for part in ast.walk(tree):
            if (
                isinstance(part, ast.Compare)
                and isinstance(part.left, ast.Attribute)
                and part.left.attr == "dtype"
            ):
                note(part.left.value, ())
    for part in ast.walk(trees[0]):
        match part:
            case ast.Call(ast.Name("where"), [condition, *_]):
                note(condition, ("bool",))
            case ast.Call(ast.Name("take_along_axis"), args, keywords):
                for index in [*args[1:2], *(k.value for k in keywords if k.arg == "indices")]:
                    note(index, ("int32", "int64"))
            case ast.Call(ast.Name("uniform"), args, keywords):
                for seed in [*args[4:], *(k.value for k in keywords if k.arg == "seed")]:
                    note(seed, ("int32", "int64"))
            case ast.BinOp(a, ast.BitAnd() | ast.BitOr() | ast.BitXor(), b) if only_floats:
                note(a, ("bool",))
                note(b, ("bool",))
            case ast.UnaryOp(ast.Invert(), a) if only_floats:
                note(a, ("bool",))
            case ast.Call(ast.Name("cast"), [ast.Name() as source, *_]):
                casts.add(source)
            case ast.Compare(ast.Name() as source, [ast.Is() | ast.IsNot()]):
                casts.add(source)
    uncast = {part.id for part in ast.walk(trees[0]) if isinstance(part, ast.Name) and part not in casts}
    for name in list(names)[1:]:
        if name not in uncast:
            note(ast.Name(name), ())
    return found


_KEEP_DTYPE = ("reshape", "expand", "squeeze", "unsqueeze", "transpose")


class EntryReader:
    """Reads one entry. A backward entry starts from what its forward knows about their shared tensors."""

    def __init__(self, op: Op, ops: Mapping[str, Op], graph: Graph | None = None) -> None:
        self.op, self.ops = op, ops
        self.graph = graph or Graph(kernel_dtypes(op))
        self.scope = Scope(self.graph)
        self.inputs: dict[str, Node] = {}
        self.problems: list[Diagnostic] = []

    def read(self, known: Mapping[str, Node] | None = None, key: Node | None = None) -> Program:
        op, graph = self.op, self.graph
        requires = op.infer_meta.require if op.infer_meta else ()
        body = op.compute and self._attempt(op.compute, lambda: parse(op.compute.value if op.compute else ""))
        conditions = [self._attempt(text, partial(parse, text.value.strip(), "eval")) for text in requires]
        if known is not None and key is not None:
            self.inputs.update(known)
        else:
            trees = [body or ast.Pass(), *filter(None, conditions)]
            key = self._declare(_dtypes_by_use(op, trees) if op.compute else None)
        for text, tree in zip(requires, conditions, strict=True):
            if isinstance(tree, ast.Expression):
                self._attempt(text, partial(self._require, self._reader(), text, tree, True))
        results = self._compute(op.compute, body) if op.compute and isinstance(body, ast.Module) else []
        if self.problems:
            raise SpecError(self.problems)
        dtypes = tuple(dtype for dtype in graph.kernel_dtypes if dtype in kernel_dtypes(op))
        return Program(
            self.op,
            graph,
            self.inputs,
            tuple(results),
            tuple(self.scope.checks),
            key,
            dtypes,
            self.scope.facts,
        )

    def _attempt(self, text: Text, action: Callable[[], T]) -> T | None:
        try:
            return action()
        except FormulaError as error:
            self._report(text, error)
            return None

    def _report(self, text: Text, error: FormulaError) -> None:
        line, column = error.position or (1, 0)
        lines = text.value.split("\n")[:line]
        offset = sum(len(row) + 1 for row in lines[:-1]) + len(
            lines[-1].encode(errors="replace")[:column].decode(errors="ignore")
        )
        problem = Diagnostic(
            error.code, text.at(min(offset, len(text.value))), error.message, error.help, self.op.name
        )
        if problem not in self.problems:
            self.problems.append(problem)

    def _refuse(self, arg: Arg | Op, message: str, help: str) -> SpecError:
        return SpecError(
            [*self.problems, Diagnostic("compute-unsupported", arg.span, message, help, self.op.name)]
        )

    def _declare(self, free: dict[str, tuple[str, ...]] | None) -> Node:
        """Makes the inputs. Those that `free` does not name must have the kernel's dtype."""
        op, graph, scope = self.op, self.graph, self.scope
        for arg in op.attrs:
            if op.compute and not meta_type(arg):
                raise self._refuse(
                    arg, f"a formula cannot take an attribute of type `{arg.type}`", SOURCE_HINT
                )
        if free is None:
            key, owner = graph.node("dtype_of", "dtype", value=""), None
        else:
            key, owner = self._key(free)
        graph.key = key
        for arg in op.inputs:
            own = leaf(graph, "dtype_of", arg)
            names = () if free is None or arg is owner else free.get(arg.name)
            options = (key,) if names is None else tuple(map(graph.dtype, names))
            with scope.under(presence(graph, arg)):
                if arg.is_list and arg is owner:
                    scope.check(apply("gt", leaf(graph, "count", arg), 0), f"`{arg.name}` must not be empty")
                if options:
                    like = (
                        f"the dtype of `{owner.name}`" if owner and own is not key else "the kernel's dtype"
                    )
                    wanted = f"be {' or '.join(names)}" if names else f"have {like}"
                    allowed = meta.any_of(*(apply("eq", own, option) for option in options))
                    empty = apply("eq", leaf(graph, "count", arg), 0) if arg.is_list else graph.const(False)
                    scope.check(meta.any_of(empty, allowed), f"`{arg.name}` must {wanted}", "InvalidType")
                if arg.is_list and free is not None:
                    index = graph.var()
                    alike = meta.for_all(
                        leaf(graph, "count", arg),
                        index,
                        apply("eq", leaf(graph, "dtype_of", arg, index), own),
                    )
                    scope.check(alike, f"the tensors in `{arg.name}` must have one dtype", "InvalidType")
            self.inputs[arg.name] = input_node(graph, arg, None, self._narrowed(own, options))
        return key

    def _narrowed(self, dtype: Node, options: tuple[Node, ...]) -> Node:
        if len(options) > 1:
            self.graph.dtype_options[dtype] = options
            for key in [key for key in self.graph.memo if key[0] == "possible"]:
                del self.graph.memo[key]
        return options[0] if len(options) == 1 else dtype

    def _key(self, free: dict[str, tuple[str, ...]]) -> tuple[Node, Arg | None]:
        """The dtype that selects the kernel, and the input that it comes from."""
        op, graph = self.op, self.graph
        assert op.kernel is not None
        required = [arg for arg in op.inputs if not arg.optional]
        attrs = [arg for arg in op.attrs if arg.type == "DataType"]
        candidates = [*(arg for arg in required if arg.name not in free), *required, *attrs]
        only = DTYPES[graph.kernel_dtypes[0]].enum if len(graph.kernel_dtypes) == 1 else ""
        spelled = op.kernel.data_type or (candidates[0].name if candidates else only)
        self.op = replace(op, kernel=replace(op.kernel, data_type=spelled))
        if spelled == only != "":
            return graph.dtype(graph.kernel_dtypes[0]), None
        by_name = {arg.name: arg for arg in (*required, *attrs)}
        chosen = [by_name.get(part.strip()) for part in spelled.split(">")]
        nodes = [leaf(graph, "dtype_of" if arg.is_tensor else "attr", arg) for arg in chosen if arg]
        if len(nodes) < len(chosen) or len(nodes) > 2:
            help = "set `kernel.data_type` to a required input, a DataType attribute or `attribute > input`"
            raise self._refuse(op, "nothing says which dtype selects this op's kernel", help)
        owner = chosen[-1] if chosen[-1] in required else None
        return (nodes[0] if len(nodes) == 1 else self.scope.dtype(nodes[0], nodes[1])), owner

    def _reader(self) -> Reader:
        names: dict[str, Value] = {}
        for arg in self.op.args:
            value = self.inputs[arg.name] if arg.is_tensor else leaf(self.graph, "attr", arg)
            names[python_name(arg.name)] = Maybe(presence(self.graph, arg), value) if arg.optional else value
        reader = Reader(self.scope, names, self._call_op, self.ops.keys())
        reader.stack = (self.op.name,)
        return reader

    def _require(self, reader: Reader, text: Text, tree: ast.Expression, own: bool = False) -> None:
        scope = self.scope
        scope.assumed = []
        try:
            condition = scope.where_given(reader.condition(tree.body))
        finally:
            scope.assumed = None
        if own and logic.never(scope.facts, condition):
            raise FormulaError("type", "no arguments can meet this requirement", "correct it or remove it")
        kind: Any = "InvalidType" if ".dtype" in text.value else "InvalidArgument"
        scope.check(condition, f"`{' '.join(text.value.split())}` must hold", kind)
        if own:
            self._learn(condition)

    def _learn(self, condition: Node) -> None:
        """Uses what a requirement says of an input's shape or dtype, which lets more loops fuse."""
        graph = self.graph
        equalities = [node for node in walk([condition]) if node.op == "eq"]
        for arg in reversed(self.op.inputs):
            x = self.inputs[arg.name]
            given = logic.both(self.scope.facts, condition, presence(graph, arg))
            shape = None if arg.is_list else x.shape
            for own in (leaf(graph, "shape_of", arg), leaf(graph, "dtype_of", arg)):
                atoms = [node for node in equalities if own in node.args]
                others = {atom: atom.args[atom.args[0] is own] for atom in atoms}
                others = {atom: other for atom, other in others.items() if own not in walk([other])}
                if own is shape:
                    certain = [atom for atom in others if logic.implies(given, atom)]
                    if certain:
                        equalities.remove(certain[0])
                        x = input_node(graph, arg, others[certain[0]], x.dtype)
                elif (
                    own is x.dtype is not graph.key and others and logic.implies(given, logic.either(*others))
                ):
                    dtype = self._narrowed(own, tuple(others.values()))
                    equalities = [atom for atom in equalities if atom not in others]
                    x = input_node(graph, arg, None if arg.is_list else x.shape, dtype)
            self.inputs[arg.name] = x

    def _compute(self, text: Text, body: ast.Module) -> list[Result]:
        reader = self._reader()
        reader.errors = []
        reader.run(body.body)
        for error in reader.errors:
            self._report(text, error)
        results = []
        for output in self.op.outputs:
            try:
                results.append(
                    self._result(reader, output.name, output.is_list, output.optional or output.intermediate)
                )
            except Reported:
                pass
            except FormulaError as error:
                if (place := reader.where.get(python_name(output.name))) is not None:
                    error.position = getattr(place, "lineno", 1), getattr(place, "col_offset", 0)
                    self._report(text, error)
                elif not reader.errors:
                    self.problems.append(
                        Diagnostic(error.code, output.span, error.message, error.help, self.op.name)
                    )
        if not self.problems and logic.never(self.scope.facts):
            self._report(
                text, FormulaError("type", "this formula refuses every argument", "correct its checks")
            )
        return results

    def _result(self, reader: Reader, name: str, is_list: bool, optional: bool) -> Result:
        scope = self.scope
        if python_name(name) not in reader.where:
            near = suggest(name, [n for n in reader.where if n.isidentifier()])
            help = (
                f"rename {near[13:-1]}, or assign `{name}`"
                if near.startswith("did")
                else f"add `{name} = ...`"
            )
            raise FormulaError("output", f"the formula never assigns the output `{name}`", help)
        value = reader.names.get(python_name(name))
        if isinstance(value, Exception):
            raise value
        maybe = scope.as_maybe(value)
        optional = optional or self.op.forward is not None
        if not optional and not scope.holds(maybe.present):
            help = "assign a tensor on every branch, rule the others out, or list the output under `optional`"
            raise FormulaError("output", f"the output `{name}` can be left without a value", help)
        if maybe.value is None:
            maybe = Maybe(maybe.present, tensors.zeros(self.graph.const(()), self.graph.dtype("float32")))
        present = logic.expression(maybe.present, scope.facts)
        return Result(name, as_output(scope, maybe.value, is_list), present)

    def _call_op(self, caller: Reader, name: str, args: list[Value], keywords: dict[str, Value]) -> Value:
        op = self.ops[name]
        if op.compute is None:
            raise Reported
        parameters = {python_name(arg.name): arg for arg in op.args}
        optional = [n for n, arg in parameters.items() if arg.optional or arg.default is not None]
        given = bind(name, list(parameters), optional, args, keywords)
        reader = caller.nested(name, {n: self._argument(arg, given, n) for n, arg in parameters.items()})
        try:
            for text in op.infer_meta.require if op.infer_meta else ():
                condition = parse(text.value.strip(), "eval")
                assert isinstance(condition, ast.Expression)
                self._require(reader, text, condition)
            body = parse(op.compute.value)
            assert isinstance(body, ast.Module)
            reader.run(body.body)
            public = [
                reader.names.get(python_name(output.name)) for output in op.outputs if not output.intermediate
            ]
            if (
                broken := next((value for value in public if isinstance(value, Exception)), None)
            ) is not None:
                raise broken
        except FormulaError as error:
            raise FormulaError(
                error.code.removeprefix("compute-"), f"in `{name}`: {error.message}", error.help
            ) from None
        values: list[Value] = [
            Maybe(v.present, v.value) if isinstance(v, Maybe) else v
            for v in public
            if not isinstance(v, Exception)
        ]
        return values[0] if len(values) == 1 else values

    def _argument(self, arg: Arg, given: dict[str, Value], name: str) -> Value:
        scope, graph, value = self.scope, self.graph, given.get(name)
        if arg.is_tensor:
            return (
                value if arg.optional else scope.node(value, TENSORS) if arg.is_list else scope.tensor(value)
            )
        type = meta_type(arg) or "place"
        if name not in given:
            default = default_value(arg)
            value = graph.const(tuple(default) if isinstance(default, list) else default, type)
        if type in ("dtype", "place"):
            return (
                graph.dtype(None)
                if value is None or type == "place"
                else scope.dtype(value, graph.dtype(None))
            )
        if type in ("int", "ints"):
            return scope.integer(value) if type == "int" else scope.ints([] if value is None else value)
        if type in ("float", "scalar"):
            return apply(f"to_{type}", scope.number(value))
        return scope.truth(value) if type == "bool" else scope.node(value, type)


def agreement_checks(op: Op, inputs: Mapping[str, Node]) -> list[Check]:
    """That a backward entry's tensors have the shapes which its formula takes them to have."""
    checks = []
    for arg in op.inputs:
        if not arg.is_list:
            x = inputs[arg.name]
            same = apply("eq", leaf(x.graph, "shape_of", arg), x.shape)
            if not same.is_const:
                message = f"`{arg.name}` does not have the shape that the forward pass gives it"
                checks.append(Check(presence(x.graph, arg), same, message))
    return checks
