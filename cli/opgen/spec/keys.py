"""Every key of a spec. The loader and the JSON Schema both read these tables."""

from typing import Literal, NamedTuple

# `words` is a list or a comma-separated string; `texts` is a list or one string.
Shape = Literal["text", "flag", "words", "texts", "dtypes", "renames", "mapping", "backends"]


class Key(NamedTuple):
    shape: Shape
    doc: str
    added: bool = False  # by opgen, so Paddle's generators must not see it
    keys: "dict[str, Key] | None" = None


# These spell out the registration of a kernel whose C++ lives elsewhere, as `opgen import` writes them.
VARIANT_KEYS = {
    "func": Key("text", "Which alternative of `kernel.func` this registers. Default: the first."),
    "function": Key("text", "The C++ function, such as `phi::DropoutRawKernel`."),
    "parameters": Key("text", "Its C++ parameters after the context, where the entry implies other types."),
    "register_as": Key("text", "The backend that the macro names: `GPUDNN`, `KPS`, `OneDNN`, `ALL_BACKEND`."),
    "layout": Key("text", "The layout that the macro names. Default: `ALL_LAYOUT`."),
    "when": Key("text", "The condition of an `#if` around the registration."),
    "body": Key("text", "The C++ statements between the registration's braces."),
    "all_dtypes": Key("flag", "The function is not a template on the dtype, and serves them all."),
}

BACKEND_KEYS = {
    "dtypes": Key("dtypes", "This backend's dtypes, in place of `kernel.dtypes`. `[]` drops the backend."),
    "source": Key("text", "A C++ file beside the spec with this backend's kernel."),
    "any_backend": Key("words", "Inputs that the kernel takes from any device, with no copy."),
    "unfinished": Key("texts", "What `opgen migrate` left to do for this backend."),
    **VARIANT_KEYS,
}

KERNEL_KEYS = {
    "func": Key("text", "The name in the kernel registry, or several with tags: `f {dense -> dense}`."),
    "param": Key("words", "The arguments that the kernel takes. Default: all of them."),
    "data_type": Key("text", "What selects the kernel's dtype: `x`, `dtype > x` or `DataType::FLOAT32`."),
    "backend": Key("text", "What selects the kernel's device: `x` or `place > x`."),
    "layout": Key("text", "The argument that selects the kernel's layout."),
    "force_backend": Key("text", "A bool attribute that forces the kernel onto the CPU."),
    "dtypes": Key("dtypes", "The dtypes that the kernel is registered for.", True),
    "backends": Key(
        "backends",
        "Where the kernel runs: a list of `cpu`, `gpu`, `xpu` and custom devices, or a mapping in which "
        "each states how it differs. Default: `[cpu]`.",
        True,
        BACKEND_KEYS,
    ),
    "source": Key("text", "A C++ file beside the spec with the kernel, for backends that name none.", True),
}

INFER_META_KEYS = {
    "func": Key("text", "The C++ function that infers output shapes and dtypes. Default: `XxxInferMeta`."),
    "param": Key("words", "The arguments that the function takes. Default: all of them."),
    "spmd_rule": Key("text", "The C++ function that infers sharding."),
    "local_shape": Key("words", "What holds a shape that is local to one shard."),
    "global_shape": Key("words", "The output whose shape is global."),
    "require": Key("texts", "Conditions on shapes and attributes, such as `epsilon > 0`.", True),
    "source": Key("text", "A C++ file beside the spec with the function.", True),
}

DATA_TRANSFORM_KEYS = {
    "skip_transform": Key("words", "Inputs that reach the kernel as they are."),
    "support_trans_dtype": Key("words", "Inputs that may be cast to the kernel's dtype."),
}

ENTRY_KEYS = {
    "op": Key("text", "The operator's name. A trailing `_` means that it only works in place."),
    "backward_op": Key("text", "The name of a gradient operator."),
    "doc": Key("text", "What the operator does. It becomes the docstring.", True),
    "forward": Key("text", "The operator that this is the gradient of: `name (args) -> outputs`."),
    "args": Key("text", "`(Type name [= default], ...)`, tensors first."),
    "output": Key("text", "`Tensor(name), Tensor[](name){size}, ...`. A bare `Tensor` is named `out`."),
    "optional": Key("words", "Inputs and outputs that may be absent."),
    "intermediate": Key("words", "Outputs that the public function hides."),
    "inplace": Key("text", "`(input -> output), ...`: outputs that may overwrite an input."),
    "view": Key("text", "`(input -> output), ...`: outputs that share an input's memory."),
    "no_need_buffer": Key("words", "Inputs of which only the shape and dtype are read."),
    "infer_meta": Key("mapping", "How output shapes and dtypes are inferred.", keys=INFER_META_KEYS),
    "kernel": Key("mapping", "The kernel, its dtypes and its backends.", keys=KERNEL_KEYS),
    "compute": Key("text", "The operator's math, in a subset of Python. It assigns each output.", True),
    "backward": Key("text", "`auto` to derive the gradient, or the name of a `backward_op` entry."),
    "invoke": Key("text", "A call of another API, in place of a kernel."),
    "composite": Key("text", "A call of the rule that decomposes this operator."),
    "data_transform": Key("mapping", "How inputs are prepared for the kernel.", keys=DATA_TRANSFORM_KEYS),
    "interfaces": Key("words", "The operator's PIR interfaces."),
    "traits": Key("words", "The operator's PIR traits."),
    "support_dygraph_mode": Key("flag", "Whether a fused operator gets a C++ API."),
    "support_tensor": Key("words", "Attributes that may be given as tensors."),
    "legacy_name": Key("text", "The operator's name before it was migrated.", True),
    "legacy_names": Key("renames", "The old name of each argument and output.", True),
    "unfinished": Key(
        "texts", "What `opgen migrate` left to do. `opgen check` fails until it is empty.", True
    ),
}
