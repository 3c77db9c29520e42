"""The C++ that lets Python call an op: on DLPack tensors, and through Paddle's kernel registry."""

from opgen.emit import infermeta
from opgen.emit.signature import (
    core_args,
    core_function,
    infer_meta_args,
    kernel_args,
    kernel_name,
    output_type,
    phi_type,
    value_type,
)
from opgen.emit.text import cpp_name, cpp_string, signature, template
from opgen.graph.analyse import Entry
from opgen.graph.program import meta_type
from opgen.spec.model import Arg, Op, camel_case

_READ_AS = {"float": "float", "double": "double", "int": "int", "int32_t": "int"}
_META_TYPES = {
    "int": "int64_t",
    "bool": "bool",
    "str": "opgen::String",
    "dtype": "DType",
    "strs": "opgen::Strings",
}


def key_arguments(op: Op) -> tuple[Arg | None, Arg | None, str]:
    """The attribute and the tensor whose dtype selects the kernel, and words for that dtype."""
    spelled = op.kernel.data_type if op.kernel and op.kernel.data_type else ""
    named = [
        arg
        for arg in op.args
        if arg.name in map(str.strip, spelled.replace("complex(", "").strip(")").split(">"))
    ]
    if not spelled:
        named = [
            *(arg for arg in op.inputs if not arg.optional),
            *(arg for arg in op.args if arg.type == "DataType"),
        ][:1]
    attribute = next((arg for arg in named if not arg.is_tensor), None)
    tensor = next((arg for arg in named if arg.is_tensor), None)
    words = [
        *([f"`{attribute.name}`"] if attribute else []),
        *([f"the dtype of `{tensor.name}`"] if tensor else []),
    ]
    return attribute, tensor, ", or else ".join(words) + "," * (len(words) > 1) or "the dtype"


def _dlpack_body(op: Op) -> str:
    names = {arg.name: "frame_" if arg.name == "frame" else cpp_name(arg.name) for arg in op.args}
    lines = []
    for arg in op.args:
        if arg.is_tensor:
            read = f"Input{'s' * arg.is_list}({cpp_string(arg.name)}{', /*optional=*/true' * arg.optional})"
        elif arg.type != "Place":
            type = meta_type(arg) or ""
            spelled = (
                "opgen::Number"
                if arg.base_type == "Scalar"
                else _READ_AS.get(arg.type) or _META_TYPES.get(type)
            )
            read = f"Attr<{spelled or f'opgen::{type.capitalize()}'}>({cpp_string(arg.name)})"
        if arg.type != "Place":
            lines.append(f"{f'const auto {names[arg.name]} = ' * (arg in core_args(op))}frame.{read};")
    attribute, tensor, words = key_arguments(op)
    dtypes = [
        names[arg.name] + ("[0].dtype" if arg.is_list else ".dtype" * arg.is_tensor)
        for arg in (attribute, tensor)
        if arg
    ]
    if dtypes:
        key = (
            dtypes[0] if len(dtypes) == 1 else f"{dtypes[0]} != DType::kUndefined ? {dtypes[0]} : {dtypes[1]}"
        )
        guard = f"if ({names[tensor.name]}.size > 0) " if tensor and tensor.is_list else ""
        known = {
            b.name: ", ".join(f"DType::k{dtype.capitalize()}" for dtype in b.dtypes) for b in op.backends
        }
        cpu, gpu = (
            f"{guard}frame.Require({key}, {cpp_string(words)}, {{{known.get(d, '')}}});"
            for d in ("cpu", "gpu")
        )
        both = cpu != gpu and {"cpu", "gpu"} <= known.keys()
        lines += (
            ["#if defined(OPGEN_GPU)", gpu, "#else", cpu, "#endif"]
            if both
            else [cpu if "cpu" in known else gpu]
        )
    numbers = {output.name: number for number, output in enumerate(op.outputs) if not output.is_list}
    lines += [
        f"frame.Overwrite({numbers[o]}, {names[i]});"
        for i, o in op.inplace
        if o in numbers and not op.forward
    ]
    passed = ", ".join(["&frame", *(names[arg.name] for arg in core_args(op))])
    lines.append(f"opgen::OPGEN_DEVICE::{core_function(op)}({passed});")
    return "\n".join(line if line.startswith("#") else f"  {line}" for line in lines)


def dlpack(chain: list[Entry], core_header: str) -> str:
    functions = [
        {
            "name": link.op.name,
            "outputs": len(link.op.outputs),
            "body": _dlpack_body(link.op),
            "devices": [
                device for device in ("cpu", "gpu") if any(b.name == device for b in link.op.backends)
            ],
        }
        for link in chain
    ]
    return template("bindings/dlpack.cc", header=core_header, functions=functions)


def _fetched(op: Op, arg: Arg, kind: str) -> str:
    """How a binding gets one argument from its frame, as `kind` of tensor."""
    if arg not in op.args:
        return str(arg.default)
    number = op.args.index(arg)
    if not arg.is_tensor:
        return f"frame->Attr<{value_type(arg)}>({number})"
    optional = arg.optional and (arg.is_list or kind != "Meta")
    return f"frame->{'Optional' * optional}{kind}{'s' * arg.is_list}({number})"


def _paddle_entry(entry: Entry, function: infermeta.Function) -> dict[str, str]:
    op = entry.op
    outputs = [f"Output{'s' * output.is_list}({number})" for number, output in enumerate(op.outputs)]
    infer = [
        *(_fetched(op, arg, "Meta") for arg in infer_meta_args(op)),
        *(f"frame->Meta{o}" for o in outputs),
    ]
    launch = [*(_fetched(op, arg, "Input") for arg in kernel_args(op)), *(f"frame->{o}" for o in outputs)]
    types = ["const DeviceContext&", *map(phi_type, kernel_args(op)), *map(output_type, op.outputs)]
    attribute, tensor, words = key_arguments(op)
    fixed = (
        op.kernel.data_type if op.kernel and (op.kernel.data_type or "").startswith("DataType::") else None
    )
    select = [
        cpp_string(f"opgen_{kernel_name(op)}"),
        f"/*attribute=*/{op.args.index(attribute) if attribute else -1}",
        f"/*tensor=*/{op.args.index(tensor) if tensor else -1}",
        fixed
        or (
            "DataType::UNDEFINED" if attribute or tensor else f"DataType::{op.backends[0].dtypes[0].upper()}"
        ),
        cpp_string(words),
        f"{{{', '.join(str(op.args.index(arg)) for arg in kernel_args(op) if arg.is_tensor)}}}",
    ]
    return {
        "name": op.name,
        "title": camel_case(op.name),
        "infer": f"  {function.name}({', '.join(infer + ['frame->Config()'] * function.takes_config)});",
        "select": f"  frame->Select({', '.join(select)});",
        "function_type": signature("  using Function = void (*)", types, ";"),
        "launch": f"  frame->Launch<Function>({', '.join(launch)});",
    }


def paddle(chain: list[Entry], functions: list[infermeta.Function], folder: str) -> str:
    headers = {"opgen/runtime/paddle/binding.h"}
    for function in functions:
        own = function.source or function.definition
        headers.update([f"{folder}/infermeta/{function.file}.h"] if own else infermeta.PADDLES_OWN)
    return template(
        "bindings/paddle.cc", headers=sorted(headers), entries=list(map(_paddle_entry, chain, functions))
    )


def composite(op: Op, rule_header: str) -> str:
    passed = ", ".join(_fetched(op, arg, "ApiInput") for arg in op.args)
    call = f"  frame->Return(paddle::primitive::details::{op.name}_decomp<paddle::Tensor>({passed}));"
    return template("bindings/composite.cc", header=rule_header, name=op.name, call=call)
