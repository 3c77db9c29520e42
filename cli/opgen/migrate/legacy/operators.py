"""One legacy operator, from its registrations to its spec and sources."""

from opgen.cxx.classes import Class
from opgen.cxx.edits import Tokens
from opgen.cxx.tokens import CxxError, spell, string_value
from opgen.migrate.legacy.bodies import kernel_body, meta_body
from opgen.migrate.legacy.context import fold_gradient_names
from opgen.migrate.legacy.dtypes import find_selector, give_dtype_type, kernel_classes
from opgen.migrate.legacy.gradients import GRAD_MAKER_BASES, backward_entry, has_gradient
from opgen.migrate.legacy.makers import MAKER_BASE, name_slots, run_maker
from opgen.migrate.legacy.model import Entry
from opgen.migrate.legacy.output_dtypes import output_dtypes
from opgen.migrate.legacy.registry import Registered, Registry
from opgen.migrate.legacy.specs import Conversion, attempt
from opgen.migrate.names import Renames
from opgen.migrate.report import Problem


def read_interface(
    name: str, legacy_name: str, registered: Registered, renames: Renames | None
) -> Entry | None:
    """None for an op without a maker, which is some other op's gradient."""
    if registered.operator is None:
        return None
    entry = Entry(name, legacy_name, registered.operator.at)
    with attempt(entry.problems, entry.at.span):
        maker = registered.deriving(MAKER_BASE)
        if maker:
            run_maker(maker, entry)
        elif unknown := [n for n in registered.written_names[1:2] if "Maker" in n and "Grad" not in n]:
            entry.problems.append(Problem(entry.at.span, f"the maker `{unknown[0]}` is not in the sources"))
        else:
            return None
    name_slots(entry, renames)
    for slot in entry.having("output"):
        if slot.is_list:
            reason = f"the caller chose the length of `{slot.name}`; state it as its `{{size}}`"
            entry.problems.append(Problem(slot.at.span, reason))
    return entry


def convert_operator(forward: Entry, registry: Registry, interfaces: dict[str, Entry]) -> list[Conversion]:
    """The op, and its gradient if it has one."""
    registered = registry.ops[forward.legacy_name]
    conversions = [Conversion(forward)]
    with attempt(forward.problems, forward.at.span):
        if has_gradient(registered):
            conversions.append(Conversion(backward_entry(forward, registered, interfaces)))
    for conversion in conversions:
        with attempt(conversion.entry.problems, conversion.entry.at.span):
            served_by = registry.ops[conversion.entry.legacy_name]
            conversion.selector = find_selector(conversion.entry, _operator_class(served_by))
            if conversion.selector.attribute:
                give_dtype_type(conversion.selector.attribute)
    for conversion in conversions:
        with attempt(conversion.entry.problems, conversion.entry.at.span):
            _convert_entry(conversion, registry.ops[conversion.entry.legacy_name])
    return conversions


def _operator_class(registered: Registered) -> Class | None:
    return registered.deriving("OperatorWithKernel", "OperatorBase")


def _convert_entry(conversion: Conversion, registered: Registered) -> None:
    entry = conversion.entry
    at = registered.operator.at if registered.operator else entry.at
    if registered.operator is None:
        raise CxxError(at.span, f"`{entry.legacy_name}` is not registered in the sources")
    for backend, kernels in sorted(registered.kernels.items()):
        with attempt(conversion.backend_problems.setdefault(backend, []), kernels[0][0].at.span):
            classes = kernel_classes(kernels)
            conversion.dtypes[backend] = [dtype for group in classes for dtype in group.dtypes]
            conversion.add_kernel(kernel_body(entry, classes, backend))
    conversion.notes += [
        f"the {library} kernel is left out" for library in sorted(registered.other_libraries)
    ]
    if entry.is_backward and entry.legacy_name.endswith("_grad") and registered.deriving(*GRAD_MAKER_BASES):
        conversion.notes.append("the second-order gradient is left out")
    _read_inferers(conversion, registered)
    operator = _operator_class(registered)
    if not registered.kernels:
        runs_itself = operator and "OperatorBase" in operator.outside_bases
        why = "it runs on the old executor's scope" if runs_itself else "it may be a phi kernel already"
        raise CxxError(at.span, f"`{entry.legacy_name}` has no CPU, CUDA or XPU kernel here: {why}")
    with attempt(conversion.meta_problems, entry.at.span):
        if functor := _declared_by_macro(registered, "DECLARE_INFER_SHAPE_FUNCTOR", 1):
            function = spell(functor[2][2:-1])
            raise CxxError(at.span, f"its shapes come from `{function}`; give that as `infer_meta.func`")
        if operator is None:
            raise CxxError(
                at.span, f"the operator class `{registered.written_names[0]}` is not in the sources"
            )
        kernel = next(iter(conversion.kernels.values()), None)
        inference = registered.deriving("VarTypeInference", "StaticGraphVarTypeInference")
        dtypes = output_dtypes(entry, conversion.selector, kernel, inference)
        conversion.add_meta(meta_body(entry, registered.deriving("InferShapeBase") or operator, dtypes))
        if assumed := ", ".join(slot.name for slot, dtype in dtypes.items() if dtype.is_assumed):
            conversion.notes.append(f"check the InferMeta, which gives the kernel's dtype to {assumed}")


def _declared_by_macro(registered: Registered, macro: str, position: int = 0) -> list[Tokens]:
    """The arguments of the macro call that declares one of the operator's classes."""
    units = registered.operator.scope.units if registered.operator else []
    for call in (
        d for unit in units for d in unit.declarations if d.kind == "macro call" and d.name == macro
    ):
        arguments = call.parameters
        if len(arguments) > position + 1 and spell(arguments[position]) in registered.written_names:
            return arguments
    return []


def _read_inferers(conversion: Conversion, registered: Registered) -> None:
    bound = conversion.entry.bound

    def names(macro: str) -> list[list[str]]:
        arguments = [list(argument) for argument in _declared_by_macro(registered, macro)[1:]]
        for argument in arguments:
            fold_gradient_names(argument)
        return [[string_value(token) for token in argument if token.is_string] for argument in arguments]

    for pair in names("DECLARE_INPLACE_OP_INFERER"):
        if len(pair) == 2 and ("input", pair[0]) in bound and ("output", pair[1]) in bound:
            conversion.inplace.append((bound["input", pair[0]], bound["output", pair[1]]))
    unread = names("DECLARE_NO_NEED_BUFFER_VARS_INFERER") + names("DECLARE_NO_NEED_BUFFER_VARS_INFERENCE")
    conversion.no_need_buffer = [
        bound["input", n] for found in unread for n in found if ("input", n) in bound
    ]
