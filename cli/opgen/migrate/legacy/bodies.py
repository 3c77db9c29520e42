"""An entry's kernels and InferMeta, from the classes that are registered for it."""

from opgen.cxx.classes import Class
from opgen.cxx.declarations import Declaration, parameter_name, split_declarations
from opgen.cxx.edits import Tokens, code, spaced, substitute, text_at, texts
from opgen.cxx.tokens import CxxError, Token, closing, split_arguments, string_literal
from opgen.migrate.legacy.closure import Body, convert_body
from opgen.migrate.legacy.dtypes import KernelClass
from opgen.migrate.legacy.makers import is_value_of
from opgen.migrate.legacy.methods import Flattener
from opgen.migrate.legacy.model import LIBRARY_SWITCHES, Entry, Slot
from opgen.migrate.legacy.output_dtypes import OutputDtype
from opgen.migrate.spec_text import cpp_literal
from opgen.spec.dtypes import DTYPES

_BOUNDS = {"GreaterThan": ("GT", "greater than"), "LargerThan": ("GT", "greater than")}
_BOUNDS["EqualGreaterThan"] = ("GE", "at least")


def _method(cls: Class, name: str) -> Declaration:
    method = next((member for _, member in cls.lookup(name) if member.parameters), None)
    if method is None:
        raise CxxError(cls.declaration.at.span, f"`{cls.name}::{name}` is not in the sources")
    return method


def _with_statements(function: Declaration, first: Tokens, last: Tokens) -> Declaration:
    tokens, brace = function.tokens, function.body or 0
    return split_declarations(
        tokens[: brace + 1] + first + tokens[brace + 1 : -1] + last + tokens[-1:], function.namespace
    )[0]


def _convert(root: Declaration, flattener: Flattener, entry: Entry, cls: Class, backend: str) -> Body:
    """Converts once to learn which computed attributes are read, and again with their definitions."""
    body = convert_body(root, flattener.functions, entry, cls.scope, backend)
    needs = body.root.pieces[0].needs
    definitions = [t for slot in entry.computed if slot.mark("parameter") in needs for t in slot.definition]
    if not definitions:
        return body
    return convert_body(
        _with_statements(root, definitions, []), flattener.functions, entry, cls.scope, backend
    )


def kernel_body(entry: Entry, classes: list[KernelClass], backend: str) -> Body:
    flattener = Flattener(entry.legacy_name, is_kernel=True)
    first = classes[0]
    method = _method(first.cls, first.method)
    if len(classes) == 1:
        return _convert(flattener.function(first.cls, method, "Kernel"), flattener, entry, first.cls, backend)
    branches = []
    for cls, name, dtypes in classes:
        _method(cls, name)
        test = " || ".join(f"std::is_same_v<T, {DTYPES[dtype].cpp}>" for dtype in dtypes)
        branches.append(f"if constexpr ({test}) {{\n{flattener.called(cls, cls, name)}<T, Context>(ctx);\n}}")
    head = "template <typename T, typename Context> void Kernel(const framework::ExecutionContext& ctx)"
    [root] = split_declarations(
        code(f"{head} {{\n{' else '.join(branches)}\n}}", method.at), method.namespace
    )
    return _convert(root, flattener, entry, first.cls, backend)


def meta_body(entry: Entry, operator: Class, dtypes: dict[Slot, OutputDtype]) -> Body:
    """InferShape, after the maker's checks of attributes, and with the dtypes that InferShape never set."""
    flattener = Flattener(entry.legacy_name, is_kernel=False)
    name = "operator()" if "InferShapeBase" in operator.outside_bases else "InferShape"
    root = flattener.function(operator, _method(operator, name), "InferMeta")
    checked = [slot for slot in entry.having("attr") if not entry.is_backward and not slot.extra]
    checks = [t for slot in checked if slot.legacy_name not in LIBRARY_SWITCHES for t in _checks(slot)]
    setters = [t for slot in entry.having("output") for t in _set_dtype(slot, dtypes[slot], root.at)]
    block = root.block
    returns = [index for index, text in enumerate(texts(block)) if text == "return"]
    if len(returns) == 1 and returns[0] == 1:  # `return Helper(ctx);`
        del root.tokens[(root.body or 0) + 1]
        returns = []
    first, last = (checks + setters, []) if returns else (checks, setters)
    return _convert(_with_statements(root, first, last), flattener, entry, operator, "meta")


def _set_dtype(output: Slot, dtype: OutputDtype, at: Token) -> Tokens:
    comment = (
        f"\n// Check this: the kernel's code does not show the dtype of `{output.name}`." * dtype.is_assumed
    )
    if output.is_list:
        return code(
            f"{comment}\nfor (auto* item : {output.mark()}) {{\nif (item) item->set_dtype({dtype.cpp});\n}}",
            at,
        )
    return code(f"{comment}\nif ({output.mark('given')}) {{\n{output.mark()}.set_dtype({dtype.cpp});\n}}", at)


def _checks(attribute: Slot) -> Tokens:
    """The maker's conditions on an attribute, as statements."""
    statements: Tokens = []
    mark = attribute.mark("number" if attribute.type == "DataType" else "value")
    kind = attribute.type.replace("DataType", "int")
    for check in attribute.checks:
        value = check.arguments[0] if check.arguments else None
        if check.name == "AddCustomChecker" and check.written:
            statements += _custom_check(check.written[0], mark)
            continue
        if check.name == "InEnum" and is_value_of(value, f"{kind}[]") and isinstance(value, list):
            choices = [cpp_literal(choice, kind) for choice in value]
            test = f"EQ({' || '.join(f'{mark} == {choice}' for choice in choices) or 'false'}, true"
            wanted = f"one of {', '.join(choices)}"
        elif check.name in _BOUNDS and isinstance(value, int | float):
            test = f"{_BOUNDS[check.name][0]}({mark}, {cpp_literal(value, kind)}"
            wanted = f"{_BOUNDS[check.name][1]} {value}"
        else:
            raise CxxError(check.at.span, f"cannot tell what this `{check.name}` allows")
        message = string_literal(f"{attribute.name} must be {wanted.replace('%', '%%')}, but received %s.")
        statements += code(
            f"\nPADDLE_ENFORCE_{test}, platform::errors::InvalidArgument({message}, {mark}));", check.at
        )
    return statements


def _custom_check(checker: Tokens, mark: str) -> Tokens:
    """A lambda's statements stand in its place, unless they return."""
    at = checker[0]
    bracket = closing(checker, 0) + 1 if at.text == "[" else 0
    if text_at(checker, bracket) != "(" or "return" in texts(checker) or "{" not in texts(checker):
        return code(f"\n_0({mark});", at, checker)
    parameters = split_arguments(checker[bracket + 1 : closing(checker, bracket)])
    block = substitute(
        checker[texts(checker).index("{") :], {parameter_name(p): code(mark, at) for p in parameters}
    )
    return spaced(block if "=" in texts(block) else block[1:-1], "\n")
