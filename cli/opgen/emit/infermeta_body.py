"""The body of an InferMeta function: a program's checks, then each output's shape and dtype."""

from opgen.emit.code import Code, Dialect
from opgen.emit.core import message
from opgen.emit.signature import infer_meta_args, output_name
from opgen.emit.text import Names, cpp_name, cpp_string
from opgen.emit.unknown import Unknowns
from opgen.graph import logic, meta
from opgen.graph.node import TENSORS, Node, walk
from opgen.graph.program import Check, Program
from opgen.spec.model import Op

_AS_THEY_ARE = ("int", "int32_t", "int64_t", "float", "double", "bool", "str")


def phi_dialect(op: Op) -> Dialect:
    """For functions whose parameters are phi's."""
    types = {arg.name: arg.type for arg in op.args}

    def leaf(node: Node, args: list[str]) -> str:
        if node.op == "unknown":
            return "opgen::kUnknown"
        if node.op in ("known", "either", "compatible"):
            return f"opgen::{node.op.capitalize()}({', '.join(args)})"
        name = cpp_name(node.value)
        if node.op != "attr":
            function = {"shape_of": "ShapeOf", "dtype_of": "DTypeOf", "present": "Has", "count": "Count"}
            return f"opgen::{function.get(node.op, 'SeedOf')}({', '.join([name, *args])})"
        if types[node.value] in _AS_THEY_ARE:
            widened = {"float": "double", "int": "int64_t", "int32_t": "int64_t"}.get(types[node.value])
            return f"{widened}{{{name}}}" if widened else name
        return f"opgen::ToInt(opgen::FromPhi({name}))" if node.type == "int" else f"opgen::FromPhi({name})"

    return Dialect(leaf, prefix="opgen::")


def _enforce(code: Code, op: Op, check: Check, condition: Node) -> None:
    text, shown = message(op, check)
    values = [f"opgen::ToText({code(leaf)})" for leaf in shown]
    arguments = (
        [cpp_string(text), *values]
        if values or "%" not in text
        else ['"%s"', cpp_string(text.replace("%%", "%"))]
    )
    error = f"common::errors::{check.kind}({', '.join(arguments)})"

    def argument(node: Node) -> str:
        # A macro would split a braced list at its commas.
        braced = any(
            part.op == "list" or (part.is_const and isinstance(part.value, tuple)) for part in walk([node])
        )
        return f"({code(node)})" if braced else code(node)

    if condition.is_const:
        code.statement(f"PADDLE_THROW({error})")
    elif condition.op in ("lt", "le", "gt", "ge", "eq") and condition.args[0].type in ("int", "float"):
        code.statement(
            f"PADDLE_ENFORCE_{condition.op.upper()}({', '.join(map(argument, condition.args))}, {error})"
        )
    else:
        code.statement(f"PADDLE_ENFORCE_EQ({argument(condition)}, true, {error})")


def body(program: Program, delegate: str) -> str:
    """`delegate` is a call that sets the outputs, where a function written by hand does that."""
    op = program.op
    code = Code(
        phi_dialect(op),
        Names([*(cpp_name(a.name) for a in op.args), *(output_name(op, o) for o in op.outputs)]),
    )
    given = {arg.name for arg in infer_meta_args(op)}
    checks = [c for c in program.checks if all(n.value in given for n in walk(c[:2]) if n.op in meta.LEAVES)]
    results = [] if delegate else program.results
    pieces = [result.node.args[2] if result.node.type == TENSORS else result.node for result in results]
    roots = [node for check in checks for node in (check.guard, check.condition)]
    roots += [node for piece in pieces for node in (piece.shape, piece.dtype)]
    unknowns = Unknowns([*roots, *(result.present for result in results)])
    for check in checks:
        condition = unknowns[check.condition]
        decided = unknowns.known(check.condition)
        if condition.op == "eq" and condition.args[0].type == "ints":
            condition, decided = (
                program.graph.node("compatible", "bool", condition.args),
                program.graph.const(True),
            )
        with code.when(meta.all_of(unknowns.known(check.guard), unknowns[check.guard], decided)):
            _enforce(code, op, check, condition)
    if delegate:
        code.statement(delegate)
    for output, result, piece in zip(op.outputs, results, pieces, strict=False):
        name = output_name(op, output)
        shape, dtype = code(unknowns[piece.shape]), code(unknowns[piece.dtype])
        if output.is_list:
            index = result.node.args[1]
            with code.loop(program.graph.node("count", "int", value=name), index):
                _set(code, f"{name}[{code(index)}]", "", shape, dtype)
            continue
        present = logic.expression(result.present, program.facts)
        like = next(
            (
                n
                for n, x in program.inputs.items()
                if x.type != TENSORS and x.shape is piece.shape and n in given
            ),
            None,
        )
        optional = like is not None and next(arg.optional for arg in op.inputs if arg.name == like)
        test = "" if present.is_const and present.value else f" && ({code(unknowns[present])})"
        _set(code, name, test, shape, dtype, like if like and not optional else None)
    return code.render()


def _set(code: Code, output: str, test: str, shape: str, dtype: str, like: str | None = None) -> None:
    with code.block(f"if ({output} != nullptr{test})"):
        code.statement(f"{output}->set_dims(opgen::ToDDim({shape}))")
        code.statement(f"{output}->set_dtype(opgen::ToPhi({dtype}))")
        if like:
            code.statement(f"{output}->share_lod({cpp_name(like)})")
