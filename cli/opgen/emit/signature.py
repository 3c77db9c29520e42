"""An entry's parameters as phi and as the kernel cores spell them."""

from collections.abc import Sequence

from opgen.emit.text import cpp_name
from opgen.spec.model import Arg, KernelFunc, Op, Output, camel_case

_ATTRIBUTES = {"str": "std::string", "Scalar": "Scalar", "IntArray": "IntArray", "Place": "Place"}
_TENSORS = {"selected_rows": "SelectedRows", "sparse_coo": "SparseCooTensor", "sparse_csr": "SparseCsrTensor"}


def value_type(arg: Arg) -> str:
    base = arg.base_type.removesuffix("[]")
    element = _ATTRIBUTES.get(base, base)
    return f"std::vector<{element}>" if arg.is_list else element


def phi_type(arg: Arg, tensor: str = "DenseTensor") -> str:
    if not arg.is_tensor:
        by_value = not arg.is_list and arg.base_type not in _ATTRIBUTES
        return value_type(arg) if by_value else f"const {value_type(arg)}&"
    type = f"std::vector<const {tensor}*>" if arg.is_list else tensor
    optional = arg.optional and (arg.is_list or tensor != "MetaTensor")
    return f"const paddle::optional<{type}>&" if optional else f"const {type}&"


def output_type(output: Output, tensor: str = "DenseTensor") -> str:
    return f"std::vector<{tensor}*>" if output.is_list else f"{tensor}*"


def chosen(op: Op, param: Sequence[str] | None) -> list[Arg]:
    """The arguments that a `param` list picks. A literal in it stands as an attribute with that default."""
    if param is None:
        return [arg for arg in op.args if arg.type != "Place" or not op.compute]
    by_name = {arg.name: arg for arg in op.args}

    def literal(number: int, text: str) -> Arg:
        type = (
            "bool" if text.lower() in ("true", "false") else "int" if text.lstrip("-").isdigit() else "float"
        )
        return Arg(f"option{number}", type, op.span, default=text.lower())

    return [by_name.get(name) or literal(number, name) for number, name in enumerate(param)]


def kernel_args(op: Op) -> list[Arg]:
    return chosen(op, op.kernel.param if op.kernel else None)


def infer_meta_args(op: Op) -> list[Arg]:
    return chosen(op, op.infer_meta.param if op.infer_meta else None)


def core_args(op: Op) -> list[Arg]:
    return [arg for arg in kernel_args(op) if arg.type != "Place" and arg in op.args]


def kernel_name(op: Op) -> str:
    return op.kernel.func if op.kernel else op.name


def kernel_function(name: str) -> str:
    return f"{camel_case(name)}Kernel"


def core_function(op: Op) -> str:
    return f"{camel_case(op.name)}{'Inplace' * op.name.endswith('_')}Core"


def output_name(op: Op, output: Output) -> str:
    name = cpp_name(output.name.partition("@")[0])
    return f"{name}_out" if any(arg.name == output.name for arg in op.args) else name


def parameters(
    op: Op, args: Sequence[Arg], tensor: str = "DenseTensor", tags: KernelFunc | None = None
) -> list[str]:
    inputs, outputs = (iter(tags.inputs), iter(tags.outputs)) if tags else (iter(()), iter(()))
    found = [
        f"{phi_type(a, _TENSORS.get(next(inputs, ''), tensor) if a.is_tensor else tensor)} {cpp_name(a.name)}"
        for a in args
    ]
    return found + [
        f"{output_type(o, _TENSORS.get(next(outputs, ''), tensor))} {output_name(op, o)}" for o in op.outputs
    ]
